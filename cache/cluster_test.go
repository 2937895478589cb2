package cache

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/bloomsync"
	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// clusterApp is an app with a go-redis client of its own. Its breakers open after three failures.
type clusterApp struct {
	*app
	failures atomic.Int64 // of calls that were sent
	changes  []bool       // under app.mu
}

func newClusterApp(t *testing.T, addrs []string, cooldown time.Duration, v Values[string]) *clusterApp {
	a := &clusterApp{}
	a.app = newApp(t, Options{
		Redis:           tunedClient(t, &redis.UniversalOptions{Addrs: slices.Clone(addrs), ReadTimeout: time.Minute}),
		BreakerFailures: 3, BreakerCooldown: cooldown, DirectRate: 1e9, DirectConcurrency: 1,
		Hooks: Hooks{Error: func(error) { a.failures.Add(1) }, Breaker: func(open bool) {
			a.mu.Lock()
			defer a.mu.Unlock()
			a.changes = append(a.changes, open)
		}},
	}, v)
	return a
}

func (a *clusterApp) told(changes ...bool) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Equal(a.changes, changes)
}

// trip opens the breaker of a key's master, with a read of another master's key before each failure.
func (a *clusterApp) trip(dead, live string) {
	testenv.Eventually(a.t, "a breaker to open", func() bool {
		a.requireGet("value of "+live, live, gives("value of "+live))
		ctx, cancel := context.WithTimeout(a.t.Context(), 100*time.Millisecond)
		defer cancel()
		_, _ = a.Get(ctx, dead, gives("v"))
		return a.told(true)
	})
}

func (a *clusterApp) awaitStore(key string) {
	testenv.Eventually(a.t, "a read that stores", func() bool { return a.getError(key, gives("v")) == nil && a.getError(key, unwanted) == nil })
	testenv.Eventually(a.t, "the last breaker to close", func() bool { return a.told(true, false) })
}

// outageScene is a cluster of three masters, and keys on either side of the one that fails.
type outageScene struct {
	*testenv.RedisCluster
	victim     int
	live, dead []string
}

func (s *outageScene) masterOf(key string) int {
	return slices.IndexFunc([]int{1, 2, 3}, func(n int) bool { return keyspace.Slot(key) < n*keyspace.Slots/3 })
}

func (s *outageScene) choose(victim int) {
	s.victim, s.live, s.dead = victim, nil, nil
	for _, key := range keyRange(0, 60) {
		if s.masterOf(key) == victim {
			s.dead = append(s.dead, key)
		} else {
			s.live = append(s.live, key)
		}
	}
}

// onVictim returns a name whose key is on the master that fails.
func (s *outageScene) onVictim(key func(name string) string) string {
	for n := 0; ; n++ {
		if name := strconv.Itoa(n); s.masterOf(key(name)) == s.victim {
			return name
		}
	}
}

// newOutageScene spares the filter's list and watermark, but not all of its shards.
func newOutageScene(t *testing.T) *outageScene {
	s := &outageScene{RedisCluster: testenv.StartRedisCluster(t, 3, 1,
		"--cluster-require-full-coverage", "no", "--cluster-node-timeout", "60000", "--cluster-replica-no-failover", "yes")}
	for s.victim == s.masterOf(keyspace.RuleState("shop", "item")) || s.victim == s.masterOf(keyspace.Prefix("shop")+"bloom:item:list") {
		s.victim++
	}
	s.choose(s.victim)
	newApp(t, Options{Redis: s.Client}, Values[string]{}).setWatermark(time.Now())
	filter := bloomsync.New(bloomsync.Options{Redis: s.Client, Name: "shop", Rule: "item", Capacity: 400_000, Logger: testenv.Logger(t)})
	require.NoError(t, filter.Build(t.Context(), keyList(keyRange(0, 60))))
	return s
}

func TestAClusterHasABreakerForEachMaster(t *testing.T) {
	t.Parallel()
	s := newOutageScene(t)
	victim, heir := s.Nodes[s.victim], s.Nodes[s.victim+3]
	start := func(cooldown time.Duration) *clusterApp {
		a := newClusterApp(t, s.Addrs, cooldown, Values[string]{Rule: filtered()})
		require.NoError(t, Warm(t.Context(), a.rdb, 1))
		return a
	}
	frozen, recovering, unaware, killed := start(time.Hour), start(50*time.Millisecond), start(time.Hour), start(time.Hour)

	t.Log("a slot that no node serves")
	slot := keyspace.Slot(s.dead[0])
	require.NoError(t, victim.Client.ClusterDelSlots(t.Context(), slot).Err())
	for range 3 {
		frozen.requireGet("v", s.dead[0], gives("v"))
	}
	require.True(t, frozen.told())
	require.NoError(t, victim.Client.ClusterAddSlots(t.Context(), slot).Err())

	t.Log("a frozen master")
	// A miss could wait for a shard of the filter on that master, until its breaker opens.
	frozen.requireGet("value of "+s.live[0], s.live[0], gives("value of "+s.live[0]))
	victim.Pause(t)
	resume := sync.OnceFunc(func() { victim.Resume(t) })
	defer resume()
	frozen.trip(s.dead[0], s.live[0])
	recovering.trip(s.dead[0], s.live[0])
	invalidated := s.checkInvalidateBeforeTheBreakerOpens(t, unaware)
	s.checkOutage(t, frozen)
	resume()
	require.NoError(t, <-invalidated)
	recovering.awaitStore(s.dead[0])

	t.Log("a killed master")
	victim.Kill(t)
	s.checkGetMany(t, unaware) // whose breaker is still closed
	killed.trip(s.dead[0], s.live[0])
	s.checkOutage(t, killed)

	t.Log("a failover, long before the cooldown ends")
	require.NoError(t, heir.Client.Do(t.Context(), "CLUSTER", "FAILOVER", "TAKEOVER").Err())
	killed.awaitStore(s.dead[1])
	assert.NotContains(t, killed.client.cluster.masters.byAddr, victim.Addr)

	t.Log("a master that the cluster holds to have failed")
	s.choose((s.victim + 1) % 3)
	second := s.Nodes[s.victim]
	others := slices.DeleteFunc(slices.Clone(s.Nodes), func(n *testenv.RedisServer) bool { return n == victim || n == second })
	second.Kill(t)
	awaitFailed(t, others)
	late := newClusterApp(t, s.Addrs, time.Hour, Values[string]{})
	late.trip(s.dead[0], s.live[0])
	s.checkGetMany(t, late)
	require.NoError(t, s.Nodes[s.victim+3].Client.Do(t.Context(), "CLUSTER", "FAILOVER", "TAKEOVER").Err())
	late.awaitStore(s.dead[0])

	t.Log("a cluster that is wholly down")
	for _, node := range others {
		node.Kill(t)
	}
	for _, a := range []*clusterApp{late, newClusterApp(t, s.Addrs, time.Hour, Values[string]{})} {
		testenv.Eventually(t, "a read that asks no server", func() bool {
			a.failures.Store(0)
			values, err := a.GetMany(t.Context(), keyRange(0, 60), givesKeys)
			return err == nil && len(values) == 60 && a.failures.Load() == 0
		})
		assert.ErrorIs(t, a.Invalidate(t.Context(), s.live...), ErrUnavailable)
	}
	assert.True(t, late.told(true, false, true), "three breakers are reported as one")
}

// awaitFailed shortens the nodes' patience until they all hold a third of the slots to have failed.
func awaitFailed(t *testing.T, nodes []*testenv.RedisServer) {
	for _, node := range nodes {
		require.NoError(t, node.Client.ConfigSet(t.Context(), "cluster-node-timeout", "1500").Err())
	}
	for _, node := range nodes {
		testenv.Eventually(t, "the master to be marked as failed", func() bool {
			info := node.Client.ClusterInfo(t.Context()).Val()
			return strings.Contains(info, "cluster_state:ok") && strings.Contains(info, "cluster_slots_fail:546")
		})
	}
}
