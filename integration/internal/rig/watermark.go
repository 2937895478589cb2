package rig

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// Now returns the time by MySQL's clock, which is that of watermarks.
func (r *Rig) Now(t testing.TB) time.Time {
	t.Helper()
	var micros int64
	require.NoError(t, r.MySQL.DB.QueryRow("SELECT FLOOR(UNIX_TIMESTAMP(NOW(6)) * 1000000)").Scan(&micros))
	return time.UnixMicro(micros)
}

// State returns what Redis holds about a rule, such as its watermark.
func (r *Rig) State(t testing.TB, rule string) state.Status {
	t.Helper()
	status, err := r.state(t, rule)
	require.NoError(t, err)
	return status
}

func (r *Rig) state(t testing.TB, rule string) (state.Status, error) {
	return state.New(r.Redis, r.Name).Rule(rule, state.Version{}).Status(t.Context())
}

// CatchUp waits until the watermark of these rules, or with none of all in the config, has passed
// the present. From then on nothing older may be in Redis, so a test checks that without waiting.
func (r *Rig) CatchUp(t testing.TB, rules ...string) {
	t.Helper()
	if len(rules) == 0 {
		rules = r.Config.RuleNames(t)
	}
	now := r.Now(t)
	for _, rule := range rules {
		r.awaitWatermark(t, rule, now)
	}
}

func (r *Rig) awaitWatermark(t testing.TB, rule string, after time.Time) {
	t.Helper()
	var status state.Status
	var err error
	defer func() {
		if !status.Watermark.After(after) {
			t.Logf("the state of rule %s is %+v, with error %v", rule, status, err)
		}
	}()
	testenv.Eventually(t, "the watermark of rule "+rule+" to pass "+after.Format(time.StampMilli), func() bool {
		for _, p := range r.processes {
			if !p.ending && p.service {
				p.requireRunning(t)
			}
		}
		status, err = r.state(t, rule)
		return status.Watermark.After(after)
	})
}

// Settle is CatchUp for all rules, and then waits for the backfills and retries that the watermark does not.
func (r *Rig) Settle(t testing.TB) {
	t.Helper()
	r.CatchUp(t)
	for _, rule := range r.Config.RuleNames(t) {
		testenv.Eventually(t, "the background work of rule "+rule, func() bool {
			return !slices.ContainsFunc(slices.Collect(maps.Values(r.State(t, rule).Jobs)), state.JobStatus.Pending)
		})
	}
}

// NeverSwept checks that no sweep of these rules, or with none of any, has been asked for. A sweep
// repairs everything, so it would hide a change that was lost.
func (r *Rig) NeverSwept(t testing.TB, rules ...string) {
	t.Helper()
	if len(rules) == 0 {
		rules = r.Config.RuleNames(t)
	}
	for _, rule := range rules {
		sweep := r.State(t, rule).Jobs[state.Sweep]
		assert.False(t, sweep.Pending() || !sweep.BegunAt.IsZero(), "rule %s was swept: %s", rule, sweep.Reason)
	}
}
