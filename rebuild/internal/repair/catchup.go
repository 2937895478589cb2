package repair

import (
	"context"
	"time"

	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/telemetry"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

const (
	// catchUpMargin allows for commits that are logged a while after their timestamp.
	catchUpMargin = 10 * time.Second
	// catchUpLimit is the longest time that is replayed. Past it a sweep is likely to be less work.
	catchUpLimit = time.Hour
)

// catchUp answers every rule's request for a catch-up with one replay.
func (s *Scheduler) catchUp(ctx context.Context) error {
	statuses, err := s.poll(ctx, s.rules)
	if err != nil {
		return err
	}
	var (
		jobs  []*state.Job
		rules []*Replayed
	)
	for i, r := range s.rules {
		if !r.Stored.IsCurrent(statuses[i]) || !statuses[i].Jobs[state.Catchup].Pending() {
			continue
		}
		job, err := r.begin(ctx, state.Catchup)
		if err != nil {
			return err
		}
		if job != nil {
			replayed := &Replayed{Jobs: r.Jobs}
			var replayable bool
			if replayed.from, replayable = catchUpFrom(job, r.rule().Recheck, statuses[i]); !replayable || s.Replay == nil {
				replayed.Sweep = job.Reason
			}
			jobs, rules = append(jobs, job), append(rules, replayed)
		}
	}
	if err := s.replayLost(ctx, rules); err != nil {
		return err
	}
	for i, r := range rules {
		if err := r.handOver(ctx); err != nil {
			return err
		}
		if err := r.Jobs.finish(ctx, jobs[i]); err != nil {
			return err
		}
		r.Jobs.Stored.Wake()
	}
	return nil
}

// catchUpFrom returns where a job's replay begins, and whether that is known and recent enough.
func catchUpFrom(job *state.Job, recheck time.Duration, s state.Status) (from time.Time, replayable bool) {
	from = job.From.Add(-catchUpMargin - recheck)
	// ActiveSince is rounded down, and a replay from just before the stream began would report that part as gone.
	if first := s.ActiveSince.Add(time.Millisecond); from.Before(first) {
		from = first
	}
	return from, !job.From.IsZero() && s.ReadAt.Sub(from) <= catchUpLimit
}

// replayLost replays what the rules have missed. Where that fails, they are left to a sweep.
func (s *Scheduler) replayLost(ctx context.Context, rules []*Replayed) error {
	var from time.Time
	for _, r := range rules {
		if r.Sweep == "" && (from.IsZero() || r.from.Before(from)) {
			from = r.from
		}
	}
	if from.IsZero() {
		return nil
	}
	s.Log.Info("catch-up begins", "from", from, "rules", len(rules))
	var changes telemetry.Progress
	err := s.Replay(ctx, from, &replayer{db: s.DB, rules: rules, changes: &changes})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err == nil {
		s.Log.Info("catch-up is done", "changes", changes.Handled())
		return nil
	}
	s.Log.Warn("the missed changes cannot be replayed, so their rules are swept", "error", err)
	for _, r := range rules {
		r.Sweep = "missed changes could not be replayed"
	}
	return nil
}

// handOver stores the requests for the scans that a catch-up has left.
func (r *Replayed) handOver(ctx context.Context) error {
	if r.Sweep != "" {
		return r.Jobs.Stored.Ask(ctx, state.Request{Kind: state.Sweep, Reason: r.Sweep, Unbounded: true})
	}
	if r.cleanup {
		if err := r.Jobs.Stored.Ask(ctx, state.Request{Kind: state.Cleanup, Reason: "missed changes were replayed", Unbounded: true}); err != nil {
			return err
		}
	}
	return r.Jobs.removePrefixed(ctx, r.prefixes, write.Pass{})
}
