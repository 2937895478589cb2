package cache

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestReadsGoOnThroughASentinelFailover(t *testing.T) {
	t.Parallel()
	sentinel := testenv.StartSentinel(t)
	rdb := tunedClient(t, &redis.UniversalOptions{Addrs: sentinel.Addrs, MasterName: sentinel.MasterName, ReadTimeout: time.Minute})
	require.NoError(t, Warm(t.Context(), rdb, 4))
	var open atomic.Bool
	a := newApp(t, Options{Redis: rdb, DirectRate: 1e9, BreakerFailures: 1, BreakerCooldown: 100 * time.Millisecond, Hooks: Hooks{Breaker: open.Store}},
		Values[string]{Rule: filtered()})
	a.buildFilter(keyRange(0, 10)...)
	finishKept, finishRevoked := a.hold(t.Context(), "item:1", gives("v")), a.hold(t.Context(), "item:2", gives("old"))
	a.requireGet("cached", "item:3", gives("cached"))
	replica := sentinel.Replica(t)
	testenv.Eventually(t, "the replica to catch up", func() bool { return replica.Client.Exists(t.Context(), "item:3").Val() == 1 })

	sentinel.Master(t).Kill(t)
	a.requireGet("v", "item:4", gives("v"))
	testenv.Eventually(t, "a hit on the new master", func() bool { return a.getError("item:3", unwanted) == nil })
	assert.False(t, open.Load())
	assert.ErrorIs(t, a.getError("never", unwanted), ErrNotFound)

	// The leases went over with the values.
	require.NoError(t, a.Invalidate(t.Context(), "item:2"))
	finishKept()
	finishRevoked()
	assert.Equal(t, "v", a.stored("item:1"))
	assert.Empty(t, a.stored("item:2"))
}
