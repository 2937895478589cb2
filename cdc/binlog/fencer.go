package binlog

import (
	"cmp"
	"context"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/fence"
	"github.com/rebuilder/rebuilder/cdc/internal/server"
)

// slowFence is how long a commit may stay unreadable before the operator is told.
const slowFence = 10 * time.Second

// fencer takes batches from a batcher, fences them and sends them on.
type fencer struct {
	*pipeline
	server *server.Server
	source *fence.Source
	passed *fence.Target
}

func (p *pipeline) newFencer(s *server.Server, source *fence.Source) *fencer {
	return &fencer{pipeline: p, server: s, source: source}
}

// run moves batches until something fails.
func (f *fencer) run(ctx context.Context, out *batcher) error {
	for {
		b, err := out.take(ctx)
		if err != nil {
			return err
		}
		if err := f.send(ctx, b); err != nil {
			return err
		}
	}
}

func (f *fencer) send(ctx context.Context, b batch) error {
	if err := f.fence(ctx, b.target); err != nil {
		return err
	}
	exact := f.source.IsExact(b.target)
	for i := range b.changes {
		b.changes[i].Origin.Exact = exact
	}
	if f.held != nil && b.position.Unlogged {
		f.held = f.held.unlogged()
	}
	p := fencedBatch{changes: b.changes, position: cmp.Or(f.held, b.position), tracker: f.saver.tracker.Load()}
	since := cmp.Or(f.sent.Mark, b.position.Mark)
	b.position.Mark = since
	earned, doubts := !b.mark.IsZero() && f.held == nil, append(f.replicas.Doubts(), b.doubts...)
	if earned {
		b.position.Mark = b.mark
	}
	if earned || b.looked && len(doubts) > 0 {
		p.mark = &cdc.Mark{Since: since, Time: b.position.Mark, Partitions: 1, Watch: f.claims.Of(b.watch, since), Doubts: doubts}
	}
	if err := f.delivery.send(ctx, p); err != nil {
		return err
	}
	f.sent, f.lost = b.position, ""
	return nil
}

func (f *fencer) fence(ctx context.Context, t fence.Target) error {
	if f.passed != nil && f.passed.At == t.At && f.passed.GTIDs == t.GTIDs && len(t.XIDs) == 0 {
		return nil
	}
	began := time.Now()
	warning := time.AfterFunc(slowFence, func() {
		f.Logger.Warn("changes are waiting for MySQL to finish a commit that it has logged", "position", t.At.String())
	})
	err := f.source.Wait(ctx, t)
	if warning.Stop(); err != nil {
		return err
	}
	if !f.replicas.Wait(ctx, f.server, t) && ctx.Err() == nil {
		f.held = cmp.Or(f.held, f.sent)
	}
	f.passed = &t
	f.monitor.Metrics.FenceWait.Observe(time.Since(began).Seconds())
	return ctx.Err()
}
