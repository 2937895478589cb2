package binlog

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/fence"
	"github.com/rebuilder/rebuilder/cdc/internal/reader"
	"github.com/rebuilder/rebuilder/cdc/internal/server"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// stream runs the stages that last as long as one binlog connection.
func (f *follower) stream(ctx context.Context, s *server.Server, source *fence.Source) error {
	t, err := f.open(ctx, s, source)
	if err != nil {
		return err
	}
	defer func() { f.sighting.begun, f.ended = t.out.begun(), reading{t.watch, time.Now(), f.sent.Mark} }()
	w := &witness{server: s, out: t.out, log: f.Logger, listed: len(f.Hosts) > 0, promotion: promotion{policy: f.OnFailover, sources: t.from.Sources}}
	if t.from.Unlogged {
		w.unloggedAt = time.Now()
	}
	if err := w.begin(ctx, t.from.Mark); err != nil {
		return err
	}
	t.onStart = func() {
		f.worked, f.former = true, nil
		f.outage.Answered()
		f.Logger.Info("reading the binlog", "server", s.ID, "from", describe(t.from), "fence", f.monitor.Status().Fence)
		f.monitor.Update(func(s *reader.Status) { s.Reading, s.Problem = true, "" })
	}
	stages, ctx := errgroup.WithContext(ctx)
	stages.Go(func() error { return t.run(ctx) })
	stages.Go(func() error { return outage.Every(ctx, markPeriod, func() error { return w.look(ctx) }) })
	stages.Go(func() error { return f.replicas.AwaitReturn(ctx, s) })
	stages.Go(func() error { return f.newFencer(s, source).run(ctx, t.out) })
	return stages.Wait()
}

// open decides where reading starts, and queues a gap if there is one.
func (f *follower) open(ctx context.Context, s *server.Server, source *fence.Source) (*translator, error) {
	if err := f.checkSetup(ctx, s); err != nil {
		return nil, err
	}
	from, gap, err := f.startingPoint(ctx, s)
	if err != nil {
		return nil, err
	}
	t, err := newTranslator(ctx, f.Options, s, source, from, f.sent != nil && gap == "")
	if err != nil {
		return nil, err
	}
	t.out.spares = f.spares
	if t.claims = &f.claims; f.Rewatch != nil && f.ended.watch != nil {
		if err := t.leave(ctx, f.ended, t.watch); err != nil {
			return nil, err
		}
	}
	if err := t.learn(ctx); err != nil {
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
	return t, nil
}

// checkSetup refuses, at the start, a replica that logs nothing of its source. Later that is only a doubt.
func (f *follower) checkSetup(ctx context.Context, s *server.Server) error {
	if f.worked {
		return nil
	}
	err := s.CheckReplication(ctx)
	if errors.Is(err, server.ErrUnloggedReplica) && f.sent != nil && f.sent.Server == s.ID {
		f.saver.begin(f.sent.unlogged())
	}
	return err
}

// startingPoint returns the position to read from, and why that leaves a gap, if it does.
func (f *follower) startingPoint(ctx context.Context, s *server.Server) (from *position, gap string, err error) {
	if f.sent != nil {
		if from, gap, err = resume(ctx, s, f.sent); err != nil {
			return nil, "", err
		}
		if gap = cmp.Or(gap, f.lost); gap == "" {
			if gap, err = f.lostInFailover(ctx, s); gap == "" {
				return from, "", err
			}
		}
	}
	if from, err = present(ctx, s); err != nil || f.sent == nil {
		return from, gap, err
	}
	from.Mark = cmp.Or(f.sent.Mark, from.Mark)
	if f.lost != errUnlogged.Error() && f.sent.Server == s.ID {
		// A restore may begin with a reset of the binlog. The present then already has the GTIDs that it announces.
		var sessions []string
		sessions, _, err = s.UnloggedSessions(ctx)
		from.Unlogged = f.sent.Unlogged || len(sessions) > 0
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
	out.startAfter(end, now, f.reportGap(s, gap, now))
	return nil
}

// reportGap tells the operator of a gap, and returns the changes that tell the sink.
func (f *follower) reportGap(s *server.Server, gap string, now time.Time) []cdc.Change {
	f.monitor.Metrics.Gaps.Inc()
	f.Logger.Warn("changes were lost, so anything may be stale; going on from the present",
		"reason", gap, "lost_after", describe(f.sent), "lost_since", f.sent.Mark)
	return andSchema([]cdc.Change{{Op: cdc.OpUnknown, Reason: gap, Origin: cdc.Origin{Server: s.ID, Time: now}}})
}

func describe(p *position) string {
	if gtids, ok := p.gtids(); ok && p.File == "" {
		return "GTIDs " + gtids
	}
	return p.coordinate().String()
}
