package lane

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// stream is ten seconds of changes at a steady rate, which go round some keys.
type stream struct {
	mode            string
	perSecond, keys int
	// batchLimit is the most changes that the source puts in a batch.
	batchLimit int
}

// follow plays a worker that takes no time but its pauses.
func (s stream) follow() (batches int, worstLag time.Duration) {
	var b burst
	rule, began := &plan.Rule{Spec: plan.Spec{Rebuild: s.mode}}, time.Unix(1e9, 0)
	committed := func(i int) time.Time { return began.Add(time.Duration(i) * time.Second / time.Duration(s.perSecond)) }
	for next, now := 0, began; next < 10*s.perSecond; batches++ {
		if now.Before(committed(next)) {
			now = committed(next)
		}
		worstLag = max(worstLag, now.Sub(committed(next)))
		k, changes := &plan.Work{Rule: rule}, []cdc.Change(nil)
		for ; !committed(next).After(now) && len(changes) < s.batchLimit; next++ {
			changes = append(changes, cdc.Change{Origin: cdc.Origin{Time: committed(next)}})
			k.Add(plan.Key{Name: strconv.Itoa(next % s.keys)})
		}
		now = now.Add(b.pause(now, changes, []*plan.Work{k}))
	}
	return batches, worstLag
}

func TestABurstOnHotKeysIsMerged(t *testing.T) {
	for _, keys := range []int{1, 100} {
		batches, lag := stream{plan.Hot, 10_000, keys, 2000}.follow()
		assert.Less(t, batches, 600, "100,000 changes to %d keys", keys)
		assert.LessOrEqual(t, lag, burstPause)
	}
}

func TestNothingButABurstIsHeld(t *testing.T) {
	for name, s := range map[string]stream{
		"different keys":           {plan.Hot, 5000, 1_000_000, 2000},
		"a hot key at a slow rate": {plan.Hot, 500, 1, 2000},
		"a rule that only deletes": {plan.Never, 5000, 1, 2000},
	} {
		_, lag := s.follow()
		assert.Zero(t, lag, name)
	}
}

func TestPausesNeverBuildABacklog(t *testing.T) {
	_, lag := stream{plan.Hot, 10_000, 10, 100}.follow()
	assert.Less(t, lag, backlogLag+2*burstPause)
}
