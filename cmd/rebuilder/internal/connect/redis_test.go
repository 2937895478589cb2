package connect

import (
	"context"
	"net"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func openRedis(t *testing.T, cfg *config.Config) redis.UniversalClient {
	client := Redis(cfg)
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	return client
}

func addUser(t *testing.T, server *testenv.RedisServer, rights ...any) {
	args := append([]any{"ACL", "SETUSER", "app", "on", ">" + password, "~*"}, rights...)
	require.NoError(t, server.Client.Do(t.Context(), args...).Err())
}

func assertWarm(t *testing.T, server *testenv.RedisServer, connections int) {
	clients, err := server.Client.ClientList(t.Context()).Result()
	require.NoError(t, err)
	assert.Equal(t, connections, strings.Count(clients, " user=app "))
}

func TestRedisTakesTLSAndAUserWithFewRights(t *testing.T) {
	t.Parallel()
	certs, addr := testenv.NewCerts(t), testenv.FreeAddr(t)
	server := testenv.StartRedis(t, certs.RedisArgs(addr)...)
	addUser(t, server, "+set", "+select", "+ping")
	const format = "redis:\n  url: rediss://app:PASSWORD@%s/3\n  tls: {%s}\n  pool_size: 5"

	cfg := load(t, format, addr, tlsFields(certs))
	client := openRedis(t, cfg)
	require.NoError(t, Warm(t.Context(), client))
	assertWarm(t, server, 5)
	require.NoError(t, client.Set(t.Context(), "k", "v", 0).Err())
	assert.Contains(t, server.Client.Info(t.Context(), "keyspace").Val(), "db3:keys=1")
	assert.Equal(t, "Redis at "+addr, RedisName(cfg))

	stranger := openRedis(t, load(t, format, addr, tlsFields(testenv.NewCerts(t))))
	assert.ErrorContains(t, Warm(t.Context(), stranger), "unknown authority")
	cfg.Redis.Password = "wrong"
	assert.ErrorContains(t, Warm(t.Context(), openRedis(t, cfg)), "WRONGPASS")
}

func TestARenewedClientCertificateNeedsNoRestart(t *testing.T) {
	t.Parallel()
	certs, addr, old := testenv.NewCerts(t), testenv.FreeAddr(t), testenv.NewCerts(t)
	testenv.StartRedis(t, certs.RedisArgs(addr)...)
	old.CA = certs.CA
	cfg := load(t, "redis:\n  url: rediss://%s\n  tls: {%s}", addr, tlsFields(old))
	require.Error(t, openRedis(t, cfg).Ping(t.Context()).Err())
	require.NoError(t, os.Rename(certs.ClientCert, old.ClientCert))
	require.NoError(t, os.Rename(certs.ClientKey, old.ClientKey))
	assert.NoError(t, openRedis(t, cfg).Ping(t.Context()).Err())
}

func TestCommandsAndPipelinesLeaveIdleTimesAlone(t *testing.T) {
	t.Parallel()
	server, ctx := testenv.Redis(t), t.Context()
	client := openRedis(t, load(t, "redis:\n  url: %s", server.URL))
	require.NoError(t, server.Client.Set(ctx, "model", "v", 0).Err())
	require.NoError(t, server.Client.Do(ctx, "RESTORE", "k", 0, server.Client.Dump(ctx, "model").Val(), "IDLETIME", 1000).Err())

	require.NoError(t, client.Get(ctx, "k").Err())
	_, err := client.Pipelined(ctx, func(p redis.Pipeliner) error { return p.Get(ctx, "k").Err() })
	require.NoError(t, err)

	idle, err := server.Client.ObjectIdleTime(ctx, "k").Result()
	require.NoError(t, err)
	serverKnowsHow := server.Client.Do(ctx, "CLIENT", "NO-TOUCH", "OFF").Err() == nil
	assert.Equal(t, serverKnowsHow, idle.Seconds() > 900)
}

func TestRedisFollowsSentinelThroughAFailover(t *testing.T) {
	t.Parallel()
	sentinel := testenv.StartSentinel(t)
	for _, node := range sentinel.Nodes {
		addUser(t, node, "+@all")
	}
	client := openRedis(t, load(t, "redis:\n  url: redis://app:PASSWORD@%s,%s\n  sentinel: {master: %s}\n  pool_size: 3",
		testenv.FreeAddr(t), sentinel.Addrs[0], sentinel.MasterName))
	require.NoError(t, Warm(t.Context(), client))
	assertWarm(t, sentinel.Nodes[0], 3)

	sentinel.Nodes[0].Kill(t)
	testenv.Eventually(t, "a write to succeed", func() bool { return client.Set(t.Context(), "k", "v", 0).Err() == nil })
	assert.Equal(t, "v", sentinel.Nodes[1].Client.Get(t.Context(), "k").Val())
}

func TestRedisReachesEveryMasterOfAClusterFromOne(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartRedisCluster(t, 3, 0)
	for _, node := range cluster.Nodes {
		addUser(t, node, "+@all")
	}
	client := openRedis(t, load(t, "redis:\n  url: redis://app:PASSWORD@%s\n  cluster: true\n  pool_size: 3", cluster.Addrs[0]))
	require.NoError(t, Warm(t.Context(), client))
	for i := range 30 {
		require.NoError(t, client.Set(t.Context(), strconv.Itoa(i), "v", 0).Err())
	}
	for _, node := range cluster.Nodes {
		assertWarm(t, node, 3)
		assert.Positive(t, node.Client.DBSize(t.Context()).Val())
	}
}

func TestAFormerMastersPoolIsShed(t *testing.T) {
	for name, broken := range map[string]bool{"of open connections": false, "of broken connections": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := testenv.StartRedisCluster(t, 1, 1)
			for _, node := range cluster.Nodes {
				addUser(t, node, "+@all")
			}
			former, promoted := cluster.Nodes[0], cluster.Nodes[1]
			client := openRedis(t, load(t, "redis:\n  url: redis://app:PASSWORD@%s\n  cluster: true\n  pool_size: 12", former.Addr))
			var inMemory atomic.Int64
			options := client.(*redis.ClusterClient).Options()
			dial := options.Dialer
			options.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
				conn, err := dial(ctx, network, addr)
				if err == nil {
					inMemory.Add(1)
					runtime.AddCleanup(conn.(*net.TCPConn), func(n *atomic.Int64) { n.Add(-1) }, &inMemory)
				}
				return conn, err
			}
			require.NoError(t, Warm(t.Context(), client))
			require.NoError(t, promoted.Client.ClusterFailover(t.Context()).Err())
			testenv.Eventually(t, "the client to have both pools", func() bool {
				return Warm(t.Context(), client) == nil && client.PoolStats().TotalConns == 24
			})
			if broken {
				require.NoError(t, former.Client.ClientKillByFilter(t.Context(), "USER", "app").Err())
			}
			testenv.Eventually(t, "the pool to be shed", func() bool {
				ShedReplicas(t.Context(), client)
				runtime.GC()
				return client.PoolStats().TotalConns <= 13 && inMemory.Load() <= 14 // The pool's array may keep one more.
			})
			assertWarm(t, promoted, 12)
		})
	}
}

func TestAConfigWithoutHostsDialsNothing(t *testing.T) {
	client := openRedis(t, config.Default()).(*redis.Client)
	for _, dial := range []func(context.Context, string, string) (net.Conn, error){client.Options().Dialer, MySQL(config.MySQL{}).DialFunc} {
		_, err := dial(t.Context(), "tcp", testenv.FreeAddr(t))
		assert.ErrorContains(t, err, "the config names no")
	}
}
