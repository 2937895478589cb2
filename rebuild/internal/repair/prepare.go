package repair

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// Prepare makes the rules the deployment's current ones, and deals with what Redis has lost since a worker last
// looked. It waits for a server that is down. Nothing is written until check has passed the rules' statuses;
// an error of check is tried again, unless it is [plan.Problems]. Nor is anything written if another deployment is in the way.
//
// A deployment that has run before does not wait for one master of a cluster. Run registers the rules that need it when it is back.
func (s *Scheduler) Prepare(ctx context.Context, check func(context.Context, []state.Status) error) error {
	var (
		statuses []state.Status
		degraded bool
	)
	err := s.State.Outage.Insist(ctx, func() (err error) {
		statuses, degraded, err = s.firstLook(ctx)
		return err
	})
	if err == nil {
		err = s.refuseMisfits(statuses)
	}
	if err != nil {
		return err
	}
	err = outage.New("MySQL and Redis", s.Log).Insist(ctx, func() (err error) {
		// The rule may have passed the check long ago, as the master that is down would show.
		if err = check(ctx, statuses); errors.As(err, new(plan.Problems)) && !slices.ContainsFunc(statuses, isUnread) {
			return outage.Permanent(err)
		} else if err != nil {
			return err
		}
		if s.startedAt, err = s.DB.Earliest(ctx); err != nil {
			return err
		}
		return s.owner.identify(ctx)
	})
	if err != nil {
		return err
	}
	rivals, err := s.owner.claim(ctx)
	if err != nil && !outage.IsTrouble(err) { // Run claims again every second.
		return err
	}
	if s.unregistered = slices.Clone(s.rules); degraded {
		var known []*scheduled
		known, s.unregistered = plan.Divide(s.unregistered, func(r *scheduled) bool { return statuses[r.Index].Registered })
		err = s.register(ctx, known, statuses, state.Start{})
	} else {
		err = s.registerRest(ctx, statuses)
	}
	if err != nil {
		return err
	}
	if slices.ContainsFunc(s.DB.Plan().Rules, func(r *plan.Rule) bool { return r.Rebuild == plan.Hot }) {
		s.Store.WarnUnlessHotWorks(ctx, s.Log)
	}
	var troubles outage.Troubles // Run tries both again.
	return troubles.Pass(s.State.Outage.Retry(ctx, func() error {
		if err := troubles.Pass(s.succeed(ctx, rivals)); err != nil {
			return err
		}
		return s.watchCanaries(ctx, statuses)
	}))
}

// firstLook reads the rules' state. It is degraded if a master is down and another shows that this is not a first start.
func (s *Scheduler) firstLook(ctx context.Context) (statuses []state.Status, degraded bool, err error) {
	var troubles outage.Troubles
	statuses, err = s.read(ctx)
	if err := troubles.Pass(err); err != nil {
		return nil, false, err
	}
	readings, err := s.State.ReadCanaries(ctx)
	if troubles.Pass(err) == nil && troubles.First != nil && slices.ContainsFunc(readings, func(r state.Reading) bool { return r.Written != "" }) {
		return statuses, true, nil
	}
	return statuses, false, troubles.End(err)
}

// isUnread reports whether a status is on a master that is down.
func isUnread(s state.Status) bool { return s.ReadAt.IsZero() }

// CheckRules returns, as [plan.Problems], the mistakes of the rules that do not fit their tables and have not run as they are now. It writes nothing.
func (s *Scheduler) CheckRules(ctx context.Context) error {
	if s.DB.Plan().Misfits(func(*plan.Rule) bool { return true }) == nil {
		return nil
	}
	statuses, err := s.read(ctx)
	if err != nil && !outage.IsTrouble(err) {
		return err
	}
	return s.refuseMisfits(statuses)
}

// refuseMisfits passes a rule that has run before: it is then its table that has changed, as it might have while the process ran.
func (s *Scheduler) refuseMisfits(statuses []state.Status) error {
	return s.DB.Plan().Misfits(func(r *plan.Rule) bool {
		return !isUnread(statuses[r.Index]) && !statuses[r.Index].HasRun(s.rules[r.Index].Stored.Version)
	})
}

// registerRest registers the rules that this process has not yet, with a sweep for those whose state was or may have been lost.
func (s *Scheduler) registerRest(ctx context.Context, statuses []state.Status) error {
	start, err := s.judgeStart(ctx)
	if err == nil {
		err = s.register(ctx, s.unregistered, statuses, start)
	}
	if err == nil {
		s.unregistered = nil
	}
	return err
}

func (s *Scheduler) register(ctx context.Context, rules []*scheduled, statuses []state.Status, start state.Start) error {
	for _, r := range rules {
		i := r.Index
		r.WarnOfSpellings()
		sweep := start.Sweeps[r.rule().Name]
		switch {
		case sweep != "":
			r.Telemetry.Log.Warn("the rule has no state in Redis, and is swept", "reason", sweep)
		case statuses[i].ActiveSince.IsZero(): // It is new until changes have flowed for it, so a start that fails does not use this up.
			r.Telemetry.Log.Warn("the rule is new, and keys that are already in Redis are unchecked; to be sure of them, run: rebuilder sweep " + r.rule().Name)
		}
		if statuses[i].Gains(r.Stored.Version) {
			r.Telemetry.Log.Warn("the rule has a new template, whose keys that are already in Redis are unchecked; to be sure of them, run: rebuilder sweep " + r.rule().Name)
		}
		if err := r.Stored.Register(ctx, r.rule().Rebuilds(), s.startedAt, sweep); err != nil {
			return err
		}
	}
	return nil
}

func (s *Scheduler) judgeStart(ctx context.Context) (start state.Start, err error) {
	names := plan.Map(s.rules, func(r *scheduled) string { return r.rule().Name })
	err = s.State.Outage.Insist(ctx, func() (err error) {
		start, err = s.State.JudgeStart(ctx, names, plan.IDs(s.DB.Servers()), s.FirstStart)
		return err
	})
	if err == nil && start.None {
		err = s.State.Outage.Insist(ctx, func() error { return s.placeCanaries(ctx, slices.Collect(maps.Keys(start.Sweeps))) })
	}
	return start, err
}

// WarnOfSpellings says so if MySQL would find a row by a key that the rule's filter denies.
func (j *Jobs) WarnOfSpellings() {
	if columns := j.rule().CaseInsensitive(); j.rule().Bloom != nil && len(columns) > 0 {
		j.Telemetry.WarnOnce(`a key column is case-insensitive and the bloom filter is not, so it denies "abc" though MySQL would find "ABC"; `+
			"write {"+columns[0]+"|lower} and lower the case in the application, or give the column a collation such as utf8mb4_bin", "columns", columns)
	}
}

// Status reads the rule's state for a command, and warns if the service has another version of the rule.
func (j *Jobs) Status(ctx context.Context) (state.Status, error) {
	j.WarnOfMisfits()
	s, err := j.Stored.Status(ctx)
	if err == nil && s.Registered && !j.Stored.IsCurrent(s) {
		j.Telemetry.WarnOnce("the service was last started with another version of this rule; values written by the two may differ")
	}
	return s, err
}
