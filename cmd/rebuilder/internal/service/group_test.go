package service

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOnlyMembersThatGoOnCommittingUnseenServeAnotherRedis(t *testing.T) {
	for name, c := range map[string]struct {
		atEachSecond []groupLook
		foreign      bool
	}{
		"they work elsewhere":          {[]groupLook{{1, 0}, {2, 0}, {3, 0}, {4, 0}}, true},
		"they work here":               {[]groupLook{{1, 2}}, false},
		"they have crashed":            {[]groupLook{{0, 0}, {0, 0}, {0, 0}, {0, 0}}, false},
		"one commits and then crashes": {[]groupLook{{1, 0}, {1, 0}, {1, 0}, {1, 0}}, false},
	} {
		var watch groupWatch
		for i, look := range c.atEachSecond {
			done, foreign := watch.judge(look, time.Duration(i+1)*time.Second)
			last := i == len(c.atEachSecond)-1
			assert.Equal(t, last, done, name)
			assert.Equal(t, last && c.foreign, foreign, name)
		}
	}
}
