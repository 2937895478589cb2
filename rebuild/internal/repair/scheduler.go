package repair

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rebuilder/rebuilder/bloomsync"
	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/lease"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/telemetry"
)

// pollInterval is how often the state of all rules is read. What this process asks for itself starts at once.
const pollInterval = 500 * time.Millisecond

// Options configures a [Scheduler].
type Options struct {
	Servers
	// Replay delivers the changes from a time to the present. Without it, what would be replayed is swept.
	Replay     func(ctx context.Context, from time.Time, sink cdc.Sink) error
	FirstStart state.FirstStart
	Metrics    *telemetry.Metrics
	Log        *slog.Logger
}

// Scheduler reads the rules' state and starts the jobs that it asks for. Any worker may run any job, one at a time.
// Only the goroutine in Prepare or Run changes it.
type Scheduler struct {
	Options
	rules    []*scheduled
	canaries canaries
	// owner is Prepare's, and then that of a goroutine of Run.
	owner *owner

	running sync.WaitGroup
	// fail ends Run.
	fail context.CancelCauseFunc
}

// scheduled is a rule, and what the scheduler remembers of it.
type scheduled struct {
	*Jobs
	tasks map[string]*task
	// bound, maintained and measured are when the periodic tasks were last begun.
	bound, maintained, measured time.Time
	// answering is what the filter last said of itself.
	answering atomic.Bool
	// current is the context of the jobs that write. It ends when another version of the rule takes over.
	current   context.Context
	supersede context.CancelFunc
}

// NewScheduler returns the scheduler for the jobs of each rule, in the plan's order.
func NewScheduler(o Options, jobs []*Jobs) *Scheduler {
	s := &Scheduler{Options: o}
	for _, j := range jobs {
		s.rules = append(s.rules, &scheduled{Jobs: j, tasks: map[string]*task{}})
		j.Telemetry.Counter(s.Metrics.Jobs, string(state.Sweep))
		j.Telemetry.Gauge(s.Metrics.Watermark)
	}
	s.owner = s.newOwner()
	return s
}

// isFatal reports whether this worker cannot go on with what Redis holds.
func isFatal(err error) bool {
	return errors.Is(err, state.ErrNewerFormat) || errors.Is(err, bloomsync.ErrFormat) || errors.Is(err, cdc.ErrInUse)
}

func (s *Scheduler) poll(ctx context.Context, rules []*scheduled) ([]state.Status, error) {
	return s.State.Poll(ctx, plan.Map(rules, func(r *scheduled) *state.Rule { return r.Stored }))
}

// Run starts jobs until ctx ends, Redis holds a newer format or another deployment has taken over, and then waits for them. It follows Prepare.
func (s *Scheduler) Run(ctx context.Context) error {
	ctx, s.fail = context.WithCancelCause(ctx)
	defer s.running.Wait()
	defer s.fail(nil)
	// What fails stays recorded for the next round, and the loop below reports the outage.
	defer outage.Tick(ctx, pollInterval, func(ctx context.Context) { _ = s.Collect(ctx) })()
	defer outage.Tick(ctx, announcePeriod, s.keepOwning)()
	for next := time.Now(); ctx.Err() == nil; {
		all := !time.Now().Before(next)
		if all {
			next = time.Now().Add(pollInterval)
		}
		if err := s.State.Outage.Retry(ctx, func() error { return s.round(ctx, all) }); err != nil && ctx.Err() == nil {
			return err
		}
		if wait := time.Until(next); wait > 0 {
			select {
			case <-time.After(wait):
			case <-s.State.Woken():
			case <-ctx.Done():
			}
		}
	}
	return context.Cause(ctx)
}

// Collect frees the bigkeys that have been set aside or have expired.
func (s *Scheduler) Collect(ctx context.Context) error {
	return s.Store.Collect(ctx, func(members int) { s.Metrics.Drained.Add(float64(members)) })
}

// round looks at all rules, or at those that were woken.
func (s *Scheduler) round(ctx context.Context, all bool) error {
	rules := slices.DeleteFunc(slices.Clone(s.rules), func(r *scheduled) bool { return !r.Stored.TakeWoken() && !all })
	statuses, err := s.poll(ctx, rules)
	if err == nil && all {
		err = s.watchCanaries(ctx, statuses)
	}
	if err != nil {
		return err
	}
	for i, r := range rules {
		r.show(statuses[i])
		if r.Stored.IsCurrent(statuses[i]) {
			s.dispatch(ctx, r, statuses[i])
		} else if r.current != nil {
			r.supersede()
			r.current = nil
		}
	}
	return nil
}

func (s *Scheduler) dispatch(ctx context.Context, r *scheduled, status state.Status) {
	rule := r.rule()
	if rule.Broken != status.Broken || (rule.Broken != "" || s.DB.Stale(rule)) && isDue(&r.bound, 2*time.Second) {
		s.start(ctx, r, "binding", func() error { return r.syncBroken(ctx, status) })
	}
	if r.current == nil {
		r.current, r.supersede = context.WithCancel(ctx)
	}
	for _, kind := range state.Kinds() {
		switch current := r.current; {
		case !status.Jobs[kind].Pending():
		case kind == state.Catchup:
			// One replay serves every rule.
			s.start(ctx, s.rules[0], string(kind), func() error { return lease.Exclusive(ctx, s.Redis, s.State.JobName(kind), s.catchUp) })
		case rule.Broken != "" && !kind.HoldsWatermark():
		default:
			s.start(current, r, string(kind), func() error { return errors.Join(r.Run(current, kind, status), r.sweepIfSuperseded(ctx)) })
		}
	}
	if renewalIsDue(rule.Spec, status) {
		s.start(ctx, r, "renewal", func() error { return r.askFill(ctx, state.Renewal) })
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
	if status.ActiveSince.IsZero() || rule.Broken != "" || status.Jobs[state.Refill].Pending() || status.Jobs[state.Sweep].Asked {
		r.maintained = time.Time{}
	} else if isDue(&r.maintained, 2*time.Second) {
		s.start(ctx, r, "filter", func() error { return r.Filter.Maintain(ctx, s.DB.FilterKeys(rule)) })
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
