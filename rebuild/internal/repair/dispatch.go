package repair

import (
	"context"
	"errors"
	"time"

	"github.com/rebuilder/rebuilder/internal/scope"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// rebind checks the SQL of the rules whose tables have changed, and finds out when those that do not fit are mended.
func (s *Scheduler) rebind(ctx context.Context) {
	if s.binding.running.Load() {
		return
	}
	var due []*scheduled
	for _, r := range s.rules {
		unsettled := s.DB.Unsettled(r.rule())
		if !unsettled {
			r.bound = time.Time{}
		}
		if unsettled && isDue(&r.bound, bindPause) || len(r.rule().Misfits) > 0 && isDue(&r.refitted, misfitPause) {
			due = append(due, r)
		}
	}
	if len(due) == 0 {
		return
	}
	s.binding.running.Store(true)
	s.running.Go(func() {
		defer s.binding.running.Store(false)
		s.DB.Settle(ctx, plan.Map(due, (*scheduled).rule)...)
		for _, r := range due {
			r.Stored.Wake()
		}
	})
}

func (s *Scheduler) dispatch(ctx context.Context, r *scheduled, status state.Status) {
	rule := r.rule()
	if rule.Broken != status.Broken && isDue(&r.synced, pollInterval/2) {
		s.start(ctx, r, "binding", func() error {
			s.DB.Rebind(ctx, rule) // Another worker may know better.
			return r.syncBroken(ctx, status)
		})
	}
	if len(status.Hidden) > 0 && isDue(&r.revealed, misfitPause) {
		s.start(ctx, r, "hidden tables", func() error { return r.revealHidden(ctx, status.Hidden) })
	}
	if r.current == nil {
		r.current, r.supersede = context.WithCancel(ctx)
	}
	for _, kind := range state.Kinds() {
		switch job, current := status.Jobs[kind], r.current; {
		case !job.Pending(), kind == state.Catchup, !rule.HasTemplates():
		case !rule.Fits() && !kind.HoldsWatermark(), rule.Partial && kind == state.Cleanup:
		// It has been through the masters that answer. Doing that again and again would keep them empty.
		case s.down != nil && !job.Asked && kind.HoldsWatermark() && r.task(string(kind)).hasFailed():
		default:
			s.start(current, r, string(kind), func() error { return errors.Join(r.Run(current, kind, status), r.sweepIfSuperseded(ctx)) })
		}
	}
	if renewalIsDue(rule.Spec, status) {
		s.start(ctx, r, "renewal", func() error { return r.askFill(ctx, state.Renewal, scope.Whole) })
	}
	if rule.Bloom != nil {
		s.maintainFilter(ctx, r, status)
	}
}

// isDue reports whether an interval has passed since last, and if so begins the next.
func isDue(last *time.Time, interval time.Duration) bool {
	if time.Since(*last) < interval {
		return false
	}
	*last = time.Now()
	return true
}

// renewalIsDue reports whether an always rule must be loaded again before its shortest TTL ends.
func renewalIsDue(rule plan.Spec, s state.Status) bool {
	fill := s.Jobs[state.Fill]
	shortest := time.Duration(float64(rule.TTL) * (1 - rule.Jitter))
	return rule.Rebuild == plan.Always && rule.TTL > 0 && !fill.Pending() && !fill.BegunAt.IsZero() &&
		s.ReadAt.Sub(fill.BegunAt) > max(time.Minute, shortest*3/4)
}

// maintainFilter builds and repairs a filter, but only once every new key is reaching it.
func (s *Scheduler) maintainFilter(ctx context.Context, r *scheduled, status state.Status) {
	rule := r.rule()
	if status.ActiveSince.IsZero() || !rule.Fits() || len(status.Hidden) > 0 || status.Jobs[state.Refill].Pending() || status.Jobs[state.Sweep].Asked {
		r.maintained = time.Time{}
	} else if isDue(&r.maintained, 2*time.Second) {
		s.start(ctx, r, "filter", func() error { return r.Filter.Maintain(ctx, r.FilterKeys()) })
	}
	// Reading every shard is worth it often only while the filter is not answering.
	interval := 30 * time.Second
	if !r.answering.Load() || status.Watermark.IsZero() {
		interval = 2 * time.Second
	}
	if isDue(&r.measured, interval) {
		s.start(ctx, r, "filter status", func() error { return r.showFilter(ctx) })
	}
}
