package binlog

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
	"github.com/rebuilder/rebuilder/cdc/internal/server"
)

func TestATimeIsEarnedOnceAReplicaHasAppliedWhatItHadALookLater(t *testing.T) {
	// look is at a second, with offsets in the source's log. Earned is a second too, or 0 for none.
	type look struct {
		at, received, applied, behind, earned int64
		stopped, doubted                      bool
	}
	for name, looks := range map[string][]look{
		"idle": {{at: 1, received: 5, applied: 5}, {at: 2, received: 5, applied: 5, earned: 1}},
		"always behind": {
			{at: 1, received: 10}, {at: 2, received: 20, applied: 10}, {at: 3, received: 30, applied: 20, earned: 1}, {at: 4, received: 40, applied: 35, earned: 2},
		},
		"stuck": {{at: 1, received: 9}, {at: 2, received: 9}, {at: 6, received: 9, doubted: true}, {at: 7, received: 9, applied: 9, earned: 6}},
		"fetching a backlog": {
			{at: 100, received: 1, applied: 1, behind: 60}, {at: 101, received: 2, applied: 2, behind: 30}, {at: 102, received: 3, applied: 3, earned: 101},
		},
		"stopped and started": {{at: 1}, {at: 2, stopped: true, doubted: true}, {at: 9}, {at: 10, earned: 9}},
	} {
		var u upstream
		for _, l := range looks {
			earned, doubts := u.look(time.Unix(l.at, 0), []server.Channel{{
				Receiving: !l.stopped, Applying: true, Behind: time.Duration(l.behind) * time.Second,
				Received: logpos.Coordinate{File: "b.1", Offset: uint64(l.received)}, Applied: logpos.Coordinate{File: "b.1", Offset: uint64(l.applied)},
			}})
			assert.Equal(t, l.earned, max(0, earned.Unix()), "%s, at %d", name, l.at)
			assert.Equal(t, l.doubted, len(doubts) > 0, "%s, at %d", name, l.at)
		}
	}
}

func TestWhichPromotionsMayHaveLostCommits(t *testing.T) {
	running := server.Channel{Source: "old", Receiving: true, Applying: true}
	halted, connecting := server.Channel{Source: "old"}, server.Channel{Source: "old", Connecting: true}
	unapplied := connecting
	unapplied.Received.Offset = 9
	for name, c := range map[string]struct {
		policy OnFailover
		// seen has the channel at looks that are two seconds apart. The next look finds none.
		seen []server.Channel
		gap  bool
	}{
		"a switchover":                    {seen: []server.Channel{running}},
		"a switchover, under sweep":       {policy: FailoverSweep, seen: []server.Channel{running}, gap: true},
		"the source dies":                 {seen: []server.Channel{running, connecting, connecting, halted}},
		"its last changes are dropped":    {seen: []server.Channel{running, unapplied}, gap: true},
		"it was stopped for a while":      {seen: []server.Channel{running, halted, halted}, gap: true},
		"it was stopped, under keep":      {policy: FailoverKeep, seen: []server.Channel{running, halted, halted}},
		"it was started after the death":  {seen: []server.Channel{running, halted, connecting}, gap: true},
		"a channel that was never in use": {policy: FailoverSweep, seen: []server.Channel{halted, halted}},
	} {
		p, now := promotion{policy: c.policy}, time.Now()
		for _, channel := range c.seen {
			assert.NoError(t, p.look(now, 0, "own", []server.Channel{channel}, !channel.Receiving), name)
			now = now.Add(2 * time.Second)
		}
		assert.Equal(t, c.gap, p.look(now, 0, "own", nil, false) != nil, name)
	}
	frozen := promotion{sources: []string{"old"}, keptUp: time.Now()}
	assert.Error(t, frozen.look(time.Now(), time.Minute, "own", nil, false), "a promotion while a look was held up")
	frozen = promotion{sources: []string{"old"}, silent: true, looked: time.Now()}
	assert.Error(t, frozen.look(time.Now().Add(time.Minute), 0, "own", nil, false), "a silence that was not watched to its end")
	restarted := promotion{sources: []string{"old"}}
	assert.Error(t, restarted.look(time.Now(), 0, "own", nil, false), "a promotion that nobody watched")
	assert.NoError(t, restarted.look(time.Now(), 0, "old", nil, false), "a move to the source")
}
