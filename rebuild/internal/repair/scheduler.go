package repair

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rebuilder/rebuilder/bloomsync"
	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/telemetry"
)

const (
	// pollInterval is how often the state of all rules is looked at. What this process asks for itself starts at once.
	pollInterval = 500 * time.Millisecond
	// bindPause is how long a rule that is still unsettled waits to be bound again.
	bindPause = 2 * time.Second
	// misfitPause is the same for tables that are hidden, or do not fit while others do. DDL has them bound at once, and a grant does not.
	misfitPause = 10 * time.Second
)

// Options configures a [Scheduler].
type Options struct {
	Servers
	// Replay delivers the changes of a server from a time to the present. Without it, what would be replayed is swept.
	Replay     func(ctx context.Context, server string, from time.Time, sink cdc.Sink) error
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
	// lastLook is a copy of canaries, which another goroutine may read.
	lastLook atomic.Pointer[canaries]
	// owner is Prepare's, and then that of a goroutine of Run.
	owner *owner
	// startedAt is when Prepare ran, by MySQL's clock. unregistered are the rules that it left, because a master was down.
	startedAt    time.Time
	unregistered []*scheduled
	// binding is the task that binds the unsettled rules again.
	binding task
	// doubted is when Redis last may have gone back in time. What was seen of the rules' state before that no longer counts.
	doubted time.Time
	// touched is when the rules' hashes were last marked as used.
	touched time.Time
	// down is the trouble with the masters that did not answer at the last look, or nil.
	down error

	running sync.WaitGroup
	// fail ends Run.
	fail context.CancelCauseFunc
}

// scheduled is a rule, and what the scheduler remembers of it.
type scheduled struct {
	*Jobs
	tasks map[string]*task
	// bound, refitted, revealed, synced, maintained and measured are when the periodic tasks were last begun.
	bound, refitted, revealed, synced, maintained, measured time.Time
	// obstacle is that of its last catch-up, which is not tried again while it stands.
	obstacle atomic.Pointer[obstacle]
	// unreplayableSince is set while the replays that it leads fail.
	unreplayableSince atomic.Pointer[time.Time]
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
		j.replays = o.Replay != nil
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

// poll returns the state of some rules as it was after a time. With an [outage.Trouble], some are unread.
func (s *Scheduler) poll(ctx context.Context, rules []*scheduled, after time.Time) ([]state.Status, error) {
	statuses, errs := s.State.Poll(ctx, storedOf(rules), after)
	var troubles outage.Troubles
	for _, err := range errs {
		if err := troubles.Pass(err); err != nil {
			return nil, err
		}
	}
	return statuses, troubles.First
}

// read is poll for all rules, now.
func (s *Scheduler) read(ctx context.Context) ([]state.Status, error) {
	return s.poll(ctx, s.rules, time.Now())
}

func storedOf(rules []*scheduled) []*state.Rule {
	return plan.Map(rules, func(r *scheduled) *state.Rule { return r.Stored })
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
		err := s.State.Outage.Retry(ctx, func() error {
			// Only a whole round is sure to ask Redis, and so to show that it is back.
			all = all || s.State.Outage.Down()
			return s.round(ctx, all)
		})
		if err != nil && !outage.IsTrouble(err) && ctx.Err() == nil {
			return err
		}
		if all {
			s.noteMasters(err)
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

// noteMasters logs when a master of a cluster goes, and when all are back.
func (s *Scheduler) noteMasters(down error) {
	if t, ok := errors.AsType[outage.Trouble](down); ok && s.down == nil {
		s.Log.Warn("part of Redis does not answer; work continues on the rest", "cause", t.Problem, "fix", t.Fix)
	} else if down == nil && s.down != nil {
		s.Log.Info("all of Redis is back")
	}
	s.down = down
}

// round looks at all rules, or at those that were woken. It goes on past an [outage.Trouble].
func (s *Scheduler) round(ctx context.Context, all bool) error {
	rules := slices.DeleteFunc(slices.Clone(s.rules), func(r *scheduled) bool { return !r.Stored.TakeWoken() && !all })
	// With many rules, the recording of their marks shows their state often enough.
	period := state.Period(len(s.rules))
	after := slices.MaxFunc([]time.Time{time.Now().Add(-period * 5 / 4), s.doubted}, time.Time.Compare)
	var troubles outage.Troubles
	statuses, err := s.poll(ctx, rules, after)
	if err = troubles.Pass(err); err == nil && all {
		err = troubles.Pass(s.watchCanaries(ctx, statuses))
	}
	if err != nil { // A demoted master answers the reads, and refuses only the canaries' write.
		s.canaries.noteSilence()
	}
	if err == nil && all && troubles.First == nil && len(s.unregistered) > 0 {
		err = s.registerRest(ctx, statuses)
	}
	if err != nil {
		s.doubted = time.Now()
		return err
	}
	if all && isDue(&s.touched, 5*period) {
		s.State.Touch(ctx, storedOf(rules))
	}
	s.rebind(ctx)
	behind := map[string][]*scheduled{}
	for i, r := range rules {
		status := statuses[i]
		if isUnread(status) {
			continue
		}
		if r.show(status); r.Stored.IsCurrent(status) {
			s.dispatch(ctx, r, status)
			if s.mayCatchUp(ctx, r, status) {
				behind[status.Jobs[state.Catchup].Reason] = append(behind[status.Jobs[state.Catchup].Reason], r)
			}
		} else if r.current != nil {
			r.supersede()
			r.current = nil
		}
	}
	// The rules that are behind for one reason share a replay. One that is slow then holds up only its like.
	for _, reason := range slices.Sorted(maps.Keys(behind)) {
		s.startCatchUp(ctx, behind[reason])
	}
	return troubles.First
}
