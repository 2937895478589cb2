package repair

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

func TestAlwaysKeysAreRenewedBeforeTheFirstCanExpire(t *testing.T) {
	rule, begun := plan.Spec{Rebuild: plan.Always}.WithDefaults(), time.Now()
	for after, want := range map[time.Duration]bool{30 * time.Minute: false, 45 * time.Minute: true} {
		s := state.Status{ReadAt: begun.Add(after), Jobs: map[state.Kind]state.JobStatus{state.Fill: {BegunAt: begun}}}
		assert.Equal(t, want, renewalIsDue(rule, s), after)
	}
}

func TestWhereACatchUpBegins(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(1e9+second, 0) }
	for name, c := range map[string]struct {
		from, now, want time.Time
	}{
		"a margin and a recheck early":   {at(100), at(200), at(88)},
		"not before the rule was active": {at(5), at(200), at(0).Add(time.Millisecond)},
		"too long ago":                   {at(100), at(4000), time.Time{}},
		"from an unknown time":           {time.Time{}, at(200), time.Time{}},
	} {
		from, replayable := catchUpFrom(&state.Job{From: c.from}, 2*time.Second, at(0), state.Status{ReadAt: c.now})
		if assert.Equal(t, !c.want.IsZero(), replayable, name) && replayable {
			assert.Equal(t, c.want, from, name)
		}
	}
}

func TestAnObstacleOfPatternsStandsForAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := obstacle{until: time.Now().Add(failurePause)}
		assert.True(t, o.stands(t.Context(), nil))
		time.Sleep(failurePause)
		assert.False(t, o.stands(t.Context(), nil))
	})
}
