package repair

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// Prepare makes the rules the deployment's current ones, and deals with what Redis has lost since a worker last
// looked. It waits for a server that is down. Nothing is written until check has passed the rules' statuses;
// an error of check is tried again, unless it is [plan.Problems].
func (s *Scheduler) Prepare(ctx context.Context, check func(context.Context, []state.Status) error) error {
	var (
		statuses []state.Status
		now      time.Time
	)
	err := s.State.Outage.Retry(ctx, func() (err error) {
		statuses, err = s.poll(ctx, s.rules)
		return err
	})
	if err != nil {
		return err
	}
	err = outage.New("MySQL and Redis", s.Log).Retry(ctx, func() (err error) {
		if err = check(ctx, statuses); errors.As(err, new(plan.Problems)) {
			return outage.Permanent(err)
		} else if err == nil {
			now, err = s.DB.Now(ctx)
		}
		return err
	})
	if err == nil && !slices.ContainsFunc(statuses, func(s state.Status) bool { return s.Registered }) {
		err = s.State.Outage.Retry(ctx, func() error { return s.placeCanaries(ctx) })
	}
	for i := 0; i < len(s.rules) && err == nil; i++ {
		err = s.rules[i].register(ctx, statuses[i], now)
	}
	if err != nil {
		return err
	}
	if slices.ContainsFunc(s.DB.Plan().Rules, func(r *plan.Rule) bool { return r.Rebuild == plan.Hot }) {
		s.Store.WarnUnlessHotWorks(ctx, s.Log)
	}
	return s.State.Outage.Retry(ctx, func() error { return s.watchCanaries(ctx, statuses) })
}

func (j *Jobs) register(ctx context.Context, s state.Status, now time.Time) error {
	j.WarnOfSpellings()
	// A rule is new until changes have flowed for it, so a start that fails does not use this up.
	if s.ActiveSince.IsZero() {
		j.Telemetry.Log.Warn("the rule is new, and keys that are already in Redis are unchecked; to be sure of them, run: rebuilder sweep " + j.rule().Name)
	}
	return j.Stored.Register(ctx, j.rule().Rebuilds(), now)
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
	s, err := j.Stored.Status(ctx)
	if err == nil && s.Registered && !j.Stored.IsCurrent(s) {
		j.Telemetry.WarnOnce("the service was last started with another version of this rule; values written by the two may differ")
	}
	return s, err
}
