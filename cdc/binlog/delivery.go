package binlog

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/acks"
	"github.com/rebuilder/rebuilder/cdc/internal/reader"
)

// fencedBatch is a fenced batch on its way to the sink.
type fencedBatch struct {
	changes []cdc.Change
	mark    *cdc.Mark
	// position goes into tracker, to be saved once the batch is acknowledged.
	position *position
	tracker  *acks.Tracker[*position]
}

// delivery calls the sink from a goroutine of its own, so that the next batch is
// fenced meanwhile, and a sink that waits does not keep a connection from being remade.
type delivery struct {
	batches chan fencedBatch
	abort   context.CancelFunc
	// taken counts the batches that the sink is done with.
	taken atomic.Uint64
	done  chan struct{}
	err   error // the sink's; set before done is closed
}

// deliver starts a delivery, which outlasts ctx. It calls failed if the sink fails.
func deliver(ctx context.Context, sink cdc.Sink, m *reader.Monitor, done spares, failed func()) *delivery {
	ctx, abort := context.WithCancel(context.WithoutCancel(ctx))
	d := &delivery{batches: make(chan fencedBatch), abort: abort, done: make(chan struct{})}
	go func() {
		defer close(d.done)
		for p := range d.batches {
			if err := apply(ctx, sink, p, m); err != nil {
				if ctx.Err() == nil {
					d.err = err
				}
				failed()
				return
			}
			done.put(p.changes)
			d.taken.Add(1)
		}
	}()
	return d
}

func (d *delivery) send(ctx context.Context, p fencedBatch) error {
	select {
	case d.batches <- p:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// finish waits until everything in tracker is acknowledged or ctx ends, then ends
// the sink's context. It returns the sink's error.
func (d *delivery) finish(ctx context.Context, tracker *acks.Tracker[*position]) error {
	close(d.batches)
	stop := context.AfterFunc(ctx, d.abort)
	defer stop()
	defer d.abort()
	if <-d.done; d.err == nil {
		_ = tracker.Wait(ctx)
	}
	return d.err
}

func apply(ctx context.Context, sink cdc.Sink, p fencedBatch, m *reader.Monitor) error {
	ack := p.tracker.Open(p.position)
	if len(p.changes) == 0 && p.mark == nil {
		ack()
		return nil
	}
	m.Metrics.Count(p.changes)
	routine := !m.Status().Mark.IsZero()
	if err := sink.Apply(ctx, cdc.Batch{Changes: slices.Clip(p.changes), Mark: p.mark, Routine: routine, Ack: ack, Run: p.tracker.Run()}); err != nil {
		return err
	}
	if p.mark != nil {
		m.Update(func(s *reader.Status) { s.Mark, s.Doubts = p.mark.Time, p.mark.Doubts })
	}
	return nil
}
