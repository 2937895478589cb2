package store

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestAMessageGetsPastADeadMaster(t *testing.T) {
	t.Parallel()
	const channel = "evictions"
	cluster := testenv.StartRedisCluster(t, 2, 0)
	dead, alive := cluster.Master(t, channel), cluster.Nodes[0]
	if alive == dead {
		alive = cluster.Nodes[1]
	}
	rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: cluster.Addrs, MaxRedirects: -1, DialerRetries: 1})
	t.Cleanup(func() { _ = rdb.Close() })
	require.NoError(t, rdb.Ping(t.Context()).Err())
	subscription := alive.Client.Subscribe(t.Context(), channel)
	t.Cleanup(func() { _ = subscription.Close() })
	must(subscription.Receive(t.Context()))

	dead.Kill(t)
	for range 10 { // The client may choose a master at random.
		require.NoError(t, New(rdb, Options{}).Publish(t.Context(), channel, "m"))
		require.Equal(t, "m", must(subscription.ReceiveMessage(t.Context())).Payload)
	}
}
