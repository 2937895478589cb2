package store

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/lease"
	"github.com/rebuilder/rebuilder/internal/testenv"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// lateLoad is an application whose load began before a change. It tries to store after each pipeline, if the key is gone.
type lateLoad struct {
	rdb redis.UniversalClient

	mu     sync.Mutex
	key    string
	stored int
}

func (*lateLoad) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (*lateLoad) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (l *lateLoad) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		err := next(ctx, cmds)
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.key != "" && l.rdb.Exists(ctx, l.key).Val() == 0 && l.rdb.Del(ctx, lease.Lock(l.key)).Val() == 1 {
			l.rdb.Set(ctx, l.key, "old", 0)
			l.stored++
		}
		return err
	}
}

func (l *lateLoad) begin(t *testing.T, key string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.key = key
	require.NoError(t, l.rdb.Set(t.Context(), lease.Lock(key), "1a:x", 0).Err())
}

func cacheMany(t *testing.T, rdb redis.UniversalClient, n int) (keys []string) {
	pipe := rdb.Pipeline()
	for i := range n {
		keys = append(keys, fmt.Sprint("item:", i))
		pipe.Set(t.Context(), keys[i], "old", 0)
	}
	must(pipe.Exec(t.Context()))
	return keys
}

func stringsOf(t *testing.T, rdb redis.UniversalClient) fixture {
	return fixture{t, newFixture(t, rdb).Store.Rule(plan.Spec{Type: plan.String}, nil)}
}

func TestALockAmongManyKeysIsRevoked(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	must(server.Client.Do(t.Context(), "ACL", "SETUSER", "blind", "on", ">x", "~*", "+@all", "-exists").Result())
	for _, c := range []struct {
		user, password string
		stores         int
	}{{stores: 3}, {"blind", "x", 4}} {
		rdb := redis.NewClient(&redis.Options{Addr: server.Addr, Username: c.user, Password: c.password})
		t.Cleanup(func() { _ = rdb.Close() })
		load, f := &lateLoad{rdb: server.Client}, stringsOf(t, rdb)
		rdb.AddHook(load)
		// Each round meets a rule that expects locks, or one that does not.
		for round, locked := range []int{-1, 0, 700, -1, -1, 999, -1, 499} {
			keys := cacheMany(t, server.Client, 1000)
			if locked >= 0 {
				load.begin(t, keys[locked])
			}
			found, err := f.Invalidate(t.Context(), append(keys, "absent"))
			require.NoError(t, err)
			assert.Equal(t, len(keys), found, "round %d", round)
			require.Empty(t, f.keys(), "round %d", round)
		}
		assert.Equal(t, c.stores, load.stored, "it can store only where no lock was expected")
	}
}

func TestAKeyOfAClusterDoesNotGoBeforeItsLock(t *testing.T) {
	t.Parallel()
	const key = "item:7"
	cluster := testenv.StartRedisCluster(t, 2, 0)
	// Each case leaves a migration to be finished, or none.
	moving := func(moved ...string) func() *testenv.Migration {
		return func() *testenv.Migration {
			m := cluster.BeginMigration(t, key)
			for _, name := range moved {
				m.MoveKeys(t, name)
			}
			return m
		}
	}
	for name, disturb := range map[string]func() *testenv.Migration{
		"at rest":            func() *testenv.Migration { return nil },
		"the slot has moved": func() *testenv.Migration { cluster.MoveSlot(t, key); return nil }, //nolint:unparam // The table needs this type.
		"neither has moved":  moving(),
		"the key has moved":  moving(key),
		"the lock has moved": moving(lease.Lock(key)),
		"both of them moved": moving(key, lease.Lock(key)),
	} {
		load, rdb := &lateLoad{rdb: cluster.Client}, redis.NewClusterClient(&redis.ClusterOptions{Addrs: slices.Clone(cluster.Addrs)})
		t.Cleanup(func() { _ = rdb.Close() })
		rdb.OnNewNode(func(node *redis.Client) { node.AddHook(load) })
		f, keys := stringsOf(t, rdb), cacheMany(t, rdb, 50)
		load.begin(t, key)
		migration := disturb()
		found, err := f.Invalidate(t.Context(), append(keys, "absent"))
		require.NoError(t, err, name)
		assert.Equal(t, len(keys), found, name)
		assert.Zero(t, load.stored, name)
		if migration != nil {
			migration.Finish(t)
		}
		require.Empty(t, f.keys(), name)
		// The commands are used again.
		assert.Equal(t, 20, must(f.Invalidate(t.Context(), append(cacheMany(t, rdb, 20), keys[30:]...))), name)
		require.Empty(t, f.keys(), name)
	}
}
