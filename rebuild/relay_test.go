package rebuild

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// blindfold, once it is on, holds up each look at the canaries, which begins with CLUSTER SLOTS.
type blindfold struct{ on, holding atomic.Bool }

func (*blindfold) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*blindfold) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (b *blindfold) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.FullName() == "cluster slots" && b.on.Load() {
			b.holding.Store(true)
			<-ctx.Done()
		}
		return next(ctx, cmd)
	}
}

func TestAReplacementIsTheFirstToLookAtTheCanaries(t *testing.T) {
	for name, c := range map[string]struct {
		event func(t *testing.T, cluster *testenv.RedisCluster, canary string)
		swept bool
	}{
		"after a canary's slot has migrated": {event: func(t *testing.T, cluster *testenv.RedisCluster, canary string) { cluster.MoveSlot(t, canary) }},
		"after a master has come back without its canary": {swept: true, event: func(t *testing.T, cluster *testenv.RedisCluster, canary string) {
			master := cluster.Master(t, canary).Client
			require.NoError(t, master.Del(t.Context(), canary).Err())
			require.NoError(t, master.Do(t.Context(), "DEBUG", "CHANGE-REPL-ID").Err())
		}},
	} {
		t.Run(name, func(t *testing.T) {
			b := newFixture(t, "CREATE TABLE items (id INT PRIMARY KEY)", Rule{Name: "item", Table: "items", Keys: []string{"item:{id}"}})
			cluster, blind := testenv.StartRedisCluster(t, 3, 0), &blindfold{}
			own := redis.NewClusterClient(&redis.ClusterOptions{Addrs: slices.Clone(cluster.Addrs)})
			t.Cleanup(func() { _ = own.Close() })
			own.AddHook(blind)
			options := func(rdb redis.UniversalClient) Options {
				p, err := b.compile()
				require.NoError(t, err)
				return Options{Plan: p, Name: "shop", MySQL: b.db.Config, Redis: rdb, Logger: slog.New(slog.NewTextHandler(&b.log, nil))}
			}
			first, err := NewWorker(options(own))
			require.NoError(t, err)
			require.NoError(t, first.Prepare(t.Context()))
			relay, done := NewRelay(first), make(chan error)
			go func() { done <- relay.Run(t.Context(), silentSource{}) }()
			t.Cleanup(func() { assert.NoError(t, errors.Join(<-done, relay.current.Close())) })
			b.mark(first)
			b.settle(first)
			canaries, err := first.state.Canaries(t.Context())
			require.NoError(t, err)
			blind.on.Store(true)
			testenv.Eventually(t, "the first worker to be held up", blind.holding.Load)

			c.event(t, cluster, canaries[0].Key)
			next, err := relay.Replace(t.Context(), options(cluster.Client))
			require.NoError(t, err)
			b.settle(next)
			assert.Equal(t, c.swept, !b.status(next, 0).Jobs[state.Sweep].DoneAt.IsZero())
		})
	}
}
