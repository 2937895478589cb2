package repair

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/lease"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/scope"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/telemetry"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

const (
	// catchUpMargin allows for commits that are logged a while after their timestamp.
	catchUpMargin = 10 * time.Second
	// catchUpLimit is the longest time that is replayed, except for a rule that was set aside. Past it a sweep is likely to be less work.
	catchUpLimit = time.Hour
	// replayPatience is how long a replay may keep failing while the servers answer, as for want of a connection.
	replayPatience = time.Minute
)

// mayCatchUp reports whether a rule's catch-up is to begin now. If its last one met trouble, it first finds out whether that is over.
func (s *Scheduler) mayCatchUp(ctx context.Context, r *scheduled, status state.Status) bool {
	job, rule := status.Jobs[state.Catchup], r.rule()
	if !job.Pending() {
		r.obstacle.Store(nil)
		return false
	}
	t, o := r.task(string(state.Catchup)), r.obstacle.Load()
	switch {
	case t.running.Load(), rule.Trouble != plan.Trouble{}, s.down != nil && (o != nil || t.hasFailed()):
		return false
	case o == nil:
		return status.ReadAt.Sub(job.DoneAt) >= min(job.Pause, failurePause)
	}
	s.start(ctx, r, string(state.Catchup), func() error {
		if o.stands(ctx, r.Writer) {
			return outage.Sleep(ctx, failurePause/2)
		}
		r.obstacle.Store(nil)
		return nil
	})
	return false
}

// startCatchUp runs one as the task of each of some rules.
func (s *Scheduler) startCatchUp(ctx context.Context, rules []*scheduled) {
	name := string(state.Catchup)
	others := plan.Map(rules[1:], func(r *scheduled) *task { return r.task(name) })
	for _, t := range others {
		t.running.Store(true)
	}
	s.start(ctx, rules[0], name, func() error {
		defer func() {
			for _, t := range others {
				t.running.Store(false)
			}
		}()
		return lease.Exclusive(ctx, s.Redis, rules[0].Stored.JobName(state.Catchup), func(ctx context.Context) error { return s.catchUp(ctx, rules) })
	})
}

// catchUp answers the requests of some rules with one replay. A rule that meets trouble drops out, and its request stays.
func (s *Scheduler) catchUp(ctx context.Context, behind []*scheduled) error {
	statuses, err := s.poll(ctx, behind, time.Now())
	if err != nil {
		return err
	}
	// This process may have seen none of the changes, and so know nothing of the trouble that another has met.
	bound := s.DB.Rebind(ctx, plan.Map(behind, (*scheduled).rule)...)
	var rules []*Replayed
	for i, r := range behind {
		_, aside := statuses[i].Aside()
		if aside && !bound {
			return write.ErrDown
		}
		if !r.Stored.IsCurrent(statuses[i]) || !statuses[i].Jobs[state.Catchup].Pending() || r.rule().Trouble != (plan.Trouble{}) {
			continue
		}
		job, err := r.begin(ctx, state.Catchup)
		if err != nil {
			return err
		}
		if job != nil {
			rules = append(rules, r.catchUpOf(job, statuses[i]))
		}
	}
	if err := s.replayLost(ctx, rules); err != nil {
		return err
	}
	return write.InParallel(ctx, rules, -1, func(ctx context.Context, r *Replayed) error {
		defer r.Jobs.Stored.Wake()
		if r.obstacle != nil {
			s.rules[r.Jobs.Index].obstacle.Store(r.obstacle)
			return r.Jobs.Stored.AskOnce(ctx, state.Request{Kind: state.Catchup, From: r.job.From, Trouble: r.obstacle.trouble})
		}
		if err := r.handOver(ctx); err != nil {
			return err
		}
		return r.Jobs.finish(ctx, r.job)
	})
}

// catchUpFrom returns where a job's replay of a server begins, and whether that is known and recent enough. Born is when its changes began to flow.
func catchUpFrom(job *state.Job, recheck time.Duration, born time.Time, s state.Status) (from time.Time, replayable bool) {
	from = job.From.Add(-catchUpMargin - recheck)
	// born is rounded down, and a replay from just before the stream began would report that part as gone.
	if first := born.Add(time.Millisecond); from.Before(first) {
		from = first
	}
	_, aside := s.Aside()
	return from, !job.From.IsZero() && (s.ReadAt.Sub(from) <= catchUpLimit || aside)
}

// catchUpOf returns the rule's part in a catch-up.
func (j *Jobs) catchUpOf(job *state.Job, s state.Status) *Replayed {
	r, rule := &Replayed{Jobs: j, job: job, swept: s.Swept(), from: map[string]time.Time{}}, j.rule()
	for _, server := range rule.Servers {
		born := s.ActiveOn(server.ID)
		if born.IsZero() && len(rule.Servers) > 1 { // Nothing is promised about its changes yet.
			continue
		}
		var replayable bool
		if r.from[server.Name], replayable = catchUpFrom(job, rule.Recheck, born, s); !replayable || !j.replays {
			r.sweepFor(job.Reason, scope.Whole)
		}
	}
	return r
}

// replayLost replays what the rules have missed, on all servers side by side. Where that fails, they are left to a sweep.
func (s *Scheduler) replayLost(ctx context.Context, rules []*Replayed) error {
	from := earliestStarts(rules)
	if len(from) == 0 {
		return nil
	}
	s.Log.Info("catch-up begins", "from", slices.MinFunc(slices.Collect(maps.Values(from)), time.Time.Compare), "rules", len(rules))
	var (
		changes   telemetry.Progress
		replaying sync.WaitGroup
	)
	servers, sink := slices.Sorted(maps.Keys(from)), &replayer{db: s.DB, rules: rules, changes: &changes}
	errs := make([]error, len(servers))
	for i, server := range servers {
		replaying.Go(func() { errs[i] = s.Replay(ctx, server, from[server], cdc.Named(server, sink)) })
	}
	if replaying.Wait(); ctx.Err() != nil {
		return ctx.Err()
	}
	switch mend, err := s.mayMend(ctx, rules, errs), errors.Join(errs...); {
	case errors.Is(err, errAllTroubled):
		return nil
	case mend:
		return err
	case err == nil:
		s.Log.Info("catch-up is done", "changes", changes.Handled())
	}
	for i, err := range errs {
		if err != nil {
			s.Log.Warn("the missed changes cannot be replayed, so their rules are swept", "error", err)
		}
		for _, r := range rules {
			if err != nil && r.Jobs.rule().IsOn(servers[i]) {
				r.sweepFor("missed changes could not be replayed", scope.Whole)
			}
		}
	}
	return nil
}

// earliestStarts returns where the replay of each server begins, for the rules that are not swept anyway.
func earliestStarts(rules []*Replayed) map[string]time.Time {
	earliest := map[string]time.Time{}
	for _, r := range rules {
		for server, from := range r.from {
			if have, ok := earliest[server]; r.Sweep == "" && (!ok || from.Before(have)) {
				earliest[server] = from
			}
		}
	}
	return earliest
}

// mayMend reports whether a replay has failed, and is to be tried again before its rules are swept. That is
// for rules that were set aside, whose keys are no more stale for the wait than they have been.
func (s *Scheduler) mayMend(ctx context.Context, rules []*Replayed, errs []error) bool {
	since := &s.rules[rules[0].Jobs.Index].unreplayableSince
	failed := slices.ContainsFunc(errs, func(err error) bool {
		return err != nil && !errors.Is(err, errAllTroubled) && !errors.As(err, new(*cdc.GoneError))
	})
	if !failed || slices.ContainsFunc(rules, func(r *Replayed) bool { return !r.job.Bounded }) {
		since.Store(nil)
		return false
	}
	if since.Load() == nil || !s.serversAnswer(ctx) {
		since.Store(new(time.Now()))
	}
	if time.Since(*since.Load()) < replayPatience {
		return true
	}
	since.Store(nil)
	return false
}

// handOver stores the requests for the scans that a catch-up has left.
func (r *Replayed) handOver(ctx context.Context) error {
	if r.Sweep != "" {
		err := r.Jobs.Stored.Ask(ctx, state.Request{Kind: state.Sweep, Reason: r.Sweep, Scope: r.scope, Unbounded: true})
		if err != nil || r.scope == scope.Whole {
			return err
		}
	}
	if r.cleanup {
		if err := r.Jobs.Stored.Ask(ctx, state.Request{Kind: state.Cleanup, Reason: "missed changes were replayed", Unbounded: true}); err != nil {
			return err
		}
	}
	return r.removeGathered(ctx, write.Pass{})
}
