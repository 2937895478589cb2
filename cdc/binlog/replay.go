package binlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog/internal/dump"
	"github.com/rebuilder/rebuilder/cdc/internal/fence"
	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
	"github.com/rebuilder/rebuilder/cdc/internal/reader"
	"github.com/rebuilder/rebuilder/cdc/internal/server"
	"github.com/rebuilder/rebuilder/cdc/internal/watchlist"
	"github.com/rebuilder/rebuilder/internal/outage"
)

var errReplayed = errors.New("the replay has reached its end")

// Replay passes on the changes committed between two points, both included, and
// returns once they are all acknowledged. A position is written FILE:OFFSET, and
// stands for the transaction that begins there, as in [cdc.Origin].
//
// It takes no lock, keeps no position and sends no marks. It fails if the server
// cannot be reached at the start, and waits out later outages. If part of the range
// is no longer kept, it passes on the rest and returns a [*cdc.GoneError].
func Replay(ctx context.Context, o Options, from, to cdc.Point, sink cdc.Sink) error {
	if err := o.complete(); err != nil {
		return err
	}
	w, err := newWindow(from, to)
	if err != nil {
		return err
	}
	s, err := server.Connect(ctx, o.MySQL)
	if err != nil {
		return fmt.Errorf("MySQL at %s: %w", o.MySQL.Addr, err)
	}
	defer s.Close()
	r := &replay{server: s, window: w, outage: outage.New("MySQL at "+o.MySQL.Addr, o.Logger)}
	start, missing, err := r.plan(ctx)
	if err != nil {
		return fmt.Errorf("MySQL at %s: %w", o.MySQL.Addr, err)
	}
	if err := r.run(ctx, o, start, sink); err != nil || missing == "" {
		return err
	}
	return &cdc.GoneError{Missing: missing}
}

type replay struct {
	*pipeline
	server *server.Server
	source *fence.Source
	window *window
	end    logpos.Coordinate
	outage *outage.Server
	// begun says that changes have been sent.
	begun bool
}

// plan returns where to start, and describes what is missing, if anything.
func (r *replay) plan(ctx context.Context) (start *position, missing string, err error) {
	if r.source, err = fence.NewSource(ctx, r.server); err != nil {
		return nil, "", err
	}
	if r.end, err = r.server.End(ctx); err != nil {
		return nil, "", err
	}
	if err := r.server.CheckReplication(ctx); err != nil {
		return nil, "", err
	}
	file, missing, err := r.window.locate(ctx, r.server)
	if err != nil {
		return nil, "", err
	}
	// From the start of a file, reading learns the GTIDs before it and the XA transactions prepared in it.
	start = &position{Server: r.server.ID, MariaDB: r.server.MariaDB, File: file, Offset: logpos.FirstOffset}
	start.Created, err = dump.Created(ctx, r.server, file)
	return start, missing, err
}

func (r *replay) run(ctx context.Context, o Options, start *position, sink cdc.Sink) error {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	o.Positions = nil
	r.pipeline = newPipeline(ctx, o, reader.NewMonitor(), sink, stop)
	defer r.replicas.Close()
	r.sent = start
	err := r.outage.Retry(reading, func() error { return r.attempt(reading) })
	if err = cmp.Or(r.delivery.finish(ctx, r.saver.tracker.Load()), ctx.Err(), err); err != nil {
		return err
	}
	return r.replicas.Missed()
}

func (r *replay) attempt(ctx context.Context) error {
	err := server.Explain(r.stream(ctx))
	_, isSetup := errors.AsType[*server.SetupError](err)
	refused, isRefused := errors.AsType[*dump.RefusedError](err)
	switch {
	case errors.Is(err, errReplayed):
		return nil
	case errors.Is(err, watchlist.ErrPattern):
		return outage.Permanent(err)
	case isRefused:
		return outage.Permanent(&cdc.GoneError{Missing: "everything after " + describe(r.sent) + ": " + refused.Error()})
	case isSetup || errors.Is(err, server.ErrMoved):
		return outage.Permanent(fmt.Errorf("MySQL at %s: %w", r.MySQL.Addr, err))
	}
	return err
}

// stream reads until the end, which the batcher announces by a mark.
func (r *replay) stream(ctx context.Context) error {
	t, err := newTranslator(ctx, r.Options, r.server, r.source, r.sent, r.begun)
	if err != nil {
		return err
	}
	t.onStart, t.window = r.outage.Answered, new(*r.window)
	t.window.begun = r.begun
	t.out.addSample(sample{time: time.Now(), end: r.end})
	stages, ctx := errgroup.WithContext(ctx)
	stages.Go(func() error {
		err := t.run(ctx)
		if err == nil {
			t.out.markAt(time.Now())
		}
		return err
	})
	stages.Go(func() error { return r.pass(ctx, t.out) })
	return stages.Wait()
}

func (r *replay) pass(ctx context.Context, out *batcher) error {
	for g := r.newFencer(r.server, r.source); ; {
		b, err := out.take(ctx)
		if err != nil {
			return err
		}
		last := !b.mark.IsZero()
		if b.mark = (time.Time{}); len(b.changes) > 0 {
			if err := g.send(ctx, b); err != nil {
				return err
			}
			r.begun = true
		}
		if last {
			return errReplayed
		}
	}
}
