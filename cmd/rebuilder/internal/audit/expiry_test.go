package audit

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOnlyABurstOfExpiriesIsASpike(t *testing.T) {
	t.Parallel()
	const keys = 10_000
	for _, ttl := range []time.Duration{time.Minute, time.Hour, day} {
		random := rand.New(rand.NewPCG(1, 1))
		var steady, jittered, burst expiries
		for range keys {
			steady.add(time.Duration(random.Float64() * float64(ttl)))
			jittered.add(time.Duration((0.9 + 0.2*random.Float64()) * float64(ttl)))
			burst.add(ttl)
		}
		for _, calm := range []expiries{steady, jittered} {
			found, _ := calm.spikes()
			assert.Zero(t, found, ttl)
			assert.LessOrEqual(t, len(calm.windows), maxWindows)
		}
		steady.merge(&burst)
		found, worst := steady.spikes()
		assert.InEpsilon(t, keys, found, 0.05, ttl)
		assert.Equal(t, windowAt(ttl), worst)
	}
}
