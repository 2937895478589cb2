package service

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOnlyMembersThatGoOnCommittingUnseenServeAnotherRedis(t *testing.T) {
	const never = 1000
	for name, c := range map[string]struct {
		// These are seconds since the first look.
		lastCommit, firstSeen, done int
		foreign                     bool
	}{
		"they work elsewhere":           {never, never, 19, true},
		"they work here":                {never, 1, 1, false},
		"they follow a moved address":   {never, 17, 17, false},
		"they have crashed":             {0, never, 4, false},
		"one commits and then crashes":  {1, never, 4, false},
		"they work elsewhere, and stop": {10, never, 19, false},
	} {
		var watch groupWatch
		for second := 1; second <= c.done; second++ {
			look := groupLook{committed: int64(min(second, c.lastCommit)), canaryWrites: max(0, second+1-c.firstSeen)}
			done, foreign := watch.judge(look, time.Duration(second)*time.Second)
			assert.Equal(t, second == c.done, done, name)
			assert.Equal(t, second == c.done && c.foreign, foreign, name)
		}
	}
}
