package binlog

import (
	"context"
	"fmt"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

const (
	// rewatchPeriod is a little less than the time between the heartbeats of an idle log.
	rewatchPeriod = 900 * time.Millisecond
	// filterPeriod is how often to look for a new table that matches a pattern, in a database that the server does not log.
	filterPeriod = 5 * time.Second
)

func (t *translator) setWatch(ctx context.Context, watch cdc.Watch) error {
	otherPatterns, err := t.list.Set(watch)
	if err != nil {
		return err
	}
	t.watch = watch
	t.decoder.WatchChanged()
	t.classifier.WatchChanged(otherPatterns)
	t.out.setWatch(watch)
	t.xa.kept, t.xa.bytes = nil, 0 // they are read again at their commit, under this watch
	return t.classifier.List(ctx, t.server.End)
}

func (t *translator) checkLogged(ctx context.Context) error {
	t.checked = time.Now()
	return t.server.CheckLogged(ctx, t.watch)
}

// ask calls Rewatch if there is one, and otherwise Watch. It reports whether the answer is a new one.
func (t *translator) ask(ctx context.Context, changed []cdc.Table) (watch cdc.Watch, differs bool, err error) {
	if t.rewatch != nil {
		watch, err = t.rewatch(ctx, changed)
	} else {
		watch, err = t.askWatch(ctx)
	}
	if err != nil {
		return nil, false, fmt.Errorf("finding the tables to watch: %w", err)
	}
	return watch, !watch.Covers(t.watch) || !t.watch.Covers(watch), nil
}

// watchAfter brings the watch and the definitions up to date after DDL on some tables.
func (t *translator) watchAfter(ctx context.Context, changed []cdc.Table) error {
	if err := t.pollWatch(ctx); err != nil { // so that what joined earlier is not put down to the DDL
		return err
	}
	watch, differs, err := t.ask(ctx, changed)
	if err != nil {
		return err
	}
	if differs {
		if err := t.setWatch(ctx, watch); err != nil {
			return err
		}
	}
	return t.learn(ctx)
}

// tend does the same about once a second, between transactions.
func (t *translator) tend(ctx context.Context) error {
	if t.tx.open || time.Since(t.tended) < rewatchPeriod {
		return nil
	}
	t.tended = time.Now()
	if err := t.pollWatch(ctx); err != nil {
		return err
	}
	if t.list.HasPatterns() && time.Since(t.checked) > filterPeriod {
		if err := t.checkLogged(ctx); err != nil {
			return err
		}
	}
	if err := t.classifier.List(ctx, t.server.End); err != nil {
		return err
	}
	return t.learn(ctx)
}

// pollWatch takes up a change of the watch that no DDL brought about. A replay keeps to its watch.
func (t *translator) pollWatch(ctx context.Context) error {
	if t.rewatch == nil || t.window != nil {
		return nil
	}
	watch, differs, err := t.ask(ctx, nil)
	if err != nil || !differs {
		return err
	}
	if err := t.leave(ctx, reading{watch: t.watch, stopped: time.Now()}, watch); err != nil {
		return err
	}
	if err := t.setWatch(ctx, watch); err != nil {
		return err
	}
	return t.checkLogged(ctx)
}

// reading is a stretch of the log that was read under one watch.
type reading struct {
	watch   cdc.Watch
	stopped time.Time // by this process's clock
	mark    time.Time // the last that was sent
}

// end is when the reading stopped, by a server's clock that showed serverNow some time after now.
// That clock may be behind the one that gave the last mark, as after a failover.
func (r reading) end(now, serverNow time.Time) time.Time {
	if end := serverNow.Add(-now.Sub(r.stopped)); end.After(r.mark) {
		return end
	}
	return r.mark
}

// leave keeps marks from claiming more than the former watch for what was read under it.
// Another reader may have read on since.
func (t *translator) leave(ctx context.Context, former reading, next cdc.Watch) error {
	if former.watch.Covers(next) {
		return nil
	}
	now := time.Now()
	serverNow, err := schema.Now(ctx, t.server.DB)
	if err == nil {
		t.claims.Limit(former.watch, former.end(now, serverNow))
	}
	return err
}

// learn takes the snapshots of definitions that are due. A replay lies before the horizon of any.
func (t *translator) learn(ctx context.Context) error {
	if t.window != nil {
		return nil
	}
	learnt, err := t.classifier.Learn(ctx, t.server.End)
	t.decoder.Offer(learnt.Likenesses, learnt.From, learnt.Horizon)
	return err
}
