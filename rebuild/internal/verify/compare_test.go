package verify

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

func TestWhichDifferenceIsAFault(t *testing.T) {
	for _, c := range []struct {
		rebuild       string
		cached, truth sum
		want          Fault
	}{
		{plan.Cached, 3, 3, ""}, {plan.Cached, 3, 5, Differs}, {plan.Cached, 3, 0, NoRow}, {plan.Cached, 0, 5, ""},
		{plan.Always, 0, 5, Missing}, {plan.Always, 0, 0, ""},
	} {
		assert.Equal(t, c.want, judge(plan.Spec{Rebuild: c.rebuild}, c.cached, c.truth), "%+v", c)
	}
}

func TestARenewalDoesNotExcuseAMissingKey(t *testing.T) {
	status := func(kind state.Kind, reason string) state.Status {
		return state.Status{Jobs: map[state.Kind]state.JobStatus{kind: {Running: true, Reason: reason}}}
	}
	assert.True(t, isLoading(status(state.Retry, "")))
	assert.True(t, isLoading(status(state.Fill, "the rule is new")))
	assert.False(t, isLoading(status(state.Fill, state.Renewal)))
}
