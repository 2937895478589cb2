package binlog

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/cdc/binlog/internal/logpos"
	"github.com/rebuilder/rebuilder/cdc/binlog/internal/server"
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
