package binlog

import (
	"context"
	"sync/atomic"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/acks"
)

// parcel is a fenced batch on its way to the sink.
type parcel struct {
	changes []cdc.Change
	mark    *cdc.Mark
	// position goes into book, to be saved once the batch is acknowledged.
	position *position
	book     *acks.Tracker[*position]
}

// delivery calls the sink from a goroutine of its own, so that the next batch is
// fenced meanwhile, and a sink that waits does not keep a connection from being remade.
type delivery struct {
	parcels chan parcel
	abort   context.CancelFunc
	// taken counts the parcels that the sink is done with.
	taken atomic.Uint64
	done  chan struct{}
	err   error // the sink's; set before done is closed
}

// deliver starts a delivery, which outlasts ctx. It calls failed if the sink fails.
func deliver(ctx context.Context, sink cdc.Sink, b *board, failed func()) *delivery {
	ctx, abort := context.WithCancel(context.WithoutCancel(ctx))
	d := &delivery{parcels: make(chan parcel), abort: abort, done: make(chan struct{})}
	go func() {
		defer close(d.done)
		for p := range d.parcels {
			if err := apply(ctx, sink, p, b); err != nil {
				if ctx.Err() == nil {
					d.err = err
				}
				failed()
				return
			}
			d.taken.Add(1)
		}
	}()
	return d
}

func (d *delivery) send(ctx context.Context, p parcel) error {
	select {
	case d.parcels <- p:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// finish waits until everything in book is acknowledged or ctx ends, then ends
// the sink's context. It returns the sink's error.
func (d *delivery) finish(ctx context.Context, book *acks.Tracker[*position]) error {
	close(d.parcels)
	stop := context.AfterFunc(ctx, d.abort)
	defer stop()
	defer d.abort()
	if <-d.done; d.err == nil {
		_ = book.Wait(ctx)
	}
	return d.err
}

func apply(ctx context.Context, sink cdc.Sink, p parcel, b *board) error {
	ack := p.book.Open(p.position)
	if len(p.changes) == 0 && p.mark == nil {
		ack()
		return nil
	}
	b.metrics.count(p.changes)
	if err := sink.Apply(ctx, cdc.Batch{Changes: p.changes, Mark: p.mark, Ack: ack}); err != nil {
		return err
	}
	if p.mark != nil {
		b.post(func(s *Status) { s.Mark = p.mark.Time })
	}
	return nil
}
