package binlog

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog/internal/dump"
	"github.com/rebuilder/rebuilder/cdc/binlog/internal/fence"
	"github.com/rebuilder/rebuilder/cdc/binlog/internal/server"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/schema"
)

const markPeriod = 500 * time.Millisecond

// stream runs the stages that last as long as one binlog connection.
func (f *follower) stream(ctx context.Context, s *server.Server, source *fence.Source) error {
	t, err := f.open(ctx, s, source)
	if err != nil {
		return err
	}
	t.onStart = func() {
		f.worked = true
		f.outage.Answered()
		f.Logger.Info("reading the binlog", "server", s.ID, "from", describe(t.from), "fence", f.monitor.snapshot().Fence)
		f.monitor.update(func(s *Status) { s.Reading, s.Problem = true, "" })
	}
	stages, ctx := errgroup.WithContext(ctx)
	stages.Go(func() error { return t.run(ctx) })
	stages.Go(func() error { return sampleEnds(ctx, s, t.out) })
	stages.Go(func() error { return f.replicas.awaitReturn(ctx, s) })
	stages.Go(func() error { return f.newFencer(s, source).run(ctx, t.out) })
	return stages.Wait()
}

// open decides where reading starts, and queues the first batch: a mark, after a gap if there is one.
func (f *follower) open(ctx context.Context, s *server.Server, source *fence.Source) (*translator, error) {
	from, gap, err := f.startingPoint(ctx, s)
	if err != nil {
		return nil, err
	}
	t, err := newTranslator(ctx, f.Options, s, source, from, f.sent != nil && gap == "")
	if err != nil {
		return nil, err
	}
	if f.sent == nil || gap != "" {
		if err := f.skipToPresent(ctx, s, t.out, gap); err != nil {
			return nil, err
		}
	}
	if f.sent == nil {
		f.sent = from
		f.saver.begin(from)
	}
	t.out.markAt(from.Mark)
	return t, nil
}

// startingPoint returns the position to read from, and why that leaves a gap, if it does.
func (f *follower) startingPoint(ctx context.Context, s *server.Server) (from *position, gap string, err error) {
	if f.sent != nil {
		if from, gap, err = resume(ctx, s, f.sent); err != nil {
			return nil, "", err
		}
		if gap = cmp.Or(gap, f.lost); gap == "" {
			return from, "", nil
		}
	}
	if from, err = present(ctx, s); err == nil && f.sent != nil && !f.sent.Mark.IsZero() {
		from.Mark = f.sent.Mark
	}
	return from, gap, err
}

// skipToPresent has the first batch wait for what is left unread, and report the gap if there is one.
func (f *follower) skipToPresent(ctx context.Context, s *server.Server, out *batcher, gap string) error {
	end, err := s.End(ctx)
	if err != nil {
		return err
	}
	now, err := schema.Now(ctx, s.DB)
	if err != nil {
		return err
	}
	if gap == "" {
		out.startAfter(end, now, nil)
		return nil
	}
	f.monitor.metrics.gaps.Inc()
	f.Logger.Warn("changes were lost, so anything may be stale; going on from the present",
		"reason", gap, "lost_after", describe(f.sent), "lost_since", f.sent.Mark)
	out.startAfter(end, now, andSchema([]cdc.Change{{Op: cdc.OpUnknown, Reason: gap, Origin: cdc.Origin{Server: s.ID, Time: now}}}))
	return nil
}

// sampleEnds notes the time and then the binlog's end, twice a second. Whatever
// was committed before that time lies before that end.
func sampleEnds(ctx context.Context, s *server.Server, out *batcher) error {
	return outage.Poll(ctx, markPeriod, func() (bool, error) {
		read := out.readTo()
		now, err := schema.Now(ctx, s.DB)
		if err != nil {
			return true, err
		}
		end, err := s.End(ctx)
		if err != nil {
			return true, err
		}
		if end.Before(read) { // after a reset the server may go on sending heartbeats for a file that is gone
			return true, &dump.RefusedError{Message: "it was reset, and now ends at " + end.String()}
		}
		out.addSample(sample{time: now, end: end})
		return false, nil
	})
}

func describe(p *position) string {
	if gtids, ok := p.gtids(); ok && p.File == "" {
		return "GTIDs " + gtids
	}
	return p.coordinate().String()
}
