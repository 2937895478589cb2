//go:build !byaddress

package chaos_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// redises is a Redis of any topology: a single server, or one of sentinel, cluster and hidden.
type redises struct {
	nodes    []*testenv.RedisServer
	sentinel *testenv.Sentinel
	cluster  *testenv.RedisCluster
	// hidden is the only node, and has shards behind it.
	hidden *hiddenShards
}

// hiddenShards show no replication id, so the test counts their failovers in its place.
type hiddenShards struct {
	*testenv.ShardProxy
	failovers atomic.Int64
}

func singleRedis(t *testing.T) redises {
	return redises{nodes: []*testenv.RedisServer{testenv.StartStockRedis(t, documentedUser(t)...)}}
}

func sentinelRedis(t *testing.T) redises {
	s := testenv.StartSentinel(t, documentedUser(t)...)
	return redises{nodes: s.Nodes, sentinel: s}
}

func clusterRedis(t *testing.T) redises {
	c := testenv.StartRedisCluster(t, 3, 1, documentedUser(t)...)
	return redises{nodes: c.Nodes, cluster: c}
}

func (s redises) single() bool { return len(s.nodes) == 1 }

// urlAt is for a Redis with one address.
func (s redises) urlAt(addr string) string {
	if s.hidden != nil {
		return "redis://" + addr
	}
	return redisURL(addr)
}

// serve points a rig at the servers.
func (s redises) serve(t *testing.T, r *rig.Rig) {
	switch {
	case s.sentinel != nil:
		r.Redis = s.sentinel.Client
		r.Config.Redis = rig.Fields{"url": redisURL(s.sentinel.Addrs...), "sentinel": "{master: " + s.sentinel.MasterName + "}"}
	case s.cluster != nil:
		r.Redis = redis.NewClusterClient(&redis.ClusterOptions{
			Addrs: slices.Clone(s.cluster.Addrs), ContextTimeoutEnabled: true, ReadTimeout: time.Minute, ClusterStateReloadInterval: time.Second,
		})
		t.Cleanup(func() { _ = r.Redis.Close() })
		r.Config.Redis = rig.Fields{"url": redisURL(s.cluster.Addrs...), "cluster": "true"}
	default:
		r.Config.Redis = rig.Fields{"url": s.urlAt(s.nodes[0].Addr)}
	}
}

// master returns the node that serves a key.
func (s redises) master(t *testing.T, key string) *testenv.RedisServer {
	switch {
	case s.sentinel != nil:
		return s.sentinel.Master(t)
	case s.cluster != nil:
		return s.cluster.Master(t, key)
	}
	return s.nodes[0]
}

func replication(node *testenv.RedisServer, field string) string {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	_, rest, _ := strings.Cut(node.Client.Info(ctx, "replication").Val(), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r\n")
	return value
}

// histories changes whenever a master may have lost writes.
func (s redises) histories() string {
	if s.hidden != nil {
		return fmt.Sprint("failovers=", s.hidden.failovers.Load())
	}
	var ids []string
	for _, node := range s.nodes {
		ids = append(ids, replication(node, "master_replid"))
	}
	return strings.Join(ids, " ")
}

func (s redises) replicaOf(t *testing.T, master *testenv.RedisServer) *testenv.RedisServer {
	i := slices.IndexFunc(s.nodes, func(node *testenv.RedisServer) bool {
		return "127.0.0.1:"+replication(node, "master_port") == master.Addr
	})
	require.NotEqual(t, -1, i, "%s has no replica", master.Addr)
	return s.nodes[i]
}

// awaitWhole waits until every master has its replica again, and the client has found them.
func (s redises) awaitWhole(t *testing.T, client redis.UniversalClient) {
	testenv.Eventually(t, "Redis to be whole", func() bool {
		following := 0
		for _, node := range s.nodes {
			if replication(node, "master_link_status") == "up" {
				following++
			}
			if s.cluster != nil && !strings.Contains(node.Client.ClusterInfo(t.Context()).Val(), "cluster_state:ok") {
				return false
			}
		}
		return following == len(s.nodes)/2 && reachesMasters(t.Context(), client)
	})
}

func reachesMasters(ctx context.Context, client redis.UniversalClient) bool {
	isMaster := func(ctx context.Context, node *redis.Client) error { return node.Unlink(ctx, "no such key").Err() }
	cluster, ok := client.(*redis.ClusterClient)
	if !ok {
		return isMaster(ctx, client.(*redis.Client)) == nil
	}
	cluster.ReloadState(ctx)
	return cluster.ForEachMaster(ctx, func(ctx context.Context, node *redis.Client) error {
		return node.Do(ctx, "WAIT", 0, 0).Err() // A replica refuses it.
	}) == nil
}

func do(t *testing.T, node *testenv.RedisServer, command ...any) {
	t.Helper()
	require.NoError(t, node.Client.Do(t.Context(), command...).Err(), "%v on %s", command, node.Addr)
}

// strand keeps a master's writes from reaching its replica, by a login that fails, until rejoin is called.
func (s redises) strand(t *testing.T, master *testenv.RedisServer) (replica *testenv.RedisServer, rejoin func()) {
	replica = s.replicaOf(t, master)
	replica.Configure(t, "masteruser", "nobody", "masterauth", "nothing")
	do(t, master, "CLIENT", "KILL", "TYPE", "replica")
	return replica, func() {
		replica.Configure(t, "masteruser", "", "masterauth", "")
		if s.sentinel != nil { // Sentinel has had the bad login written to the file.
			do(t, replica, "CONFIG", "REWRITE")
		}
	}
}

// killEmpty kills a node so that it starts with no data.
func killEmpty(t *testing.T, node *testenv.RedisServer) {
	config, err := node.Client.ConfigGet(t.Context(), "dir").Result()
	require.NoError(t, err)
	node.Kill(t)
	require.NoError(t, os.RemoveAll(filepath.Join(config["dir"], "dump.rdb")))
}

// memoryInUse is what counts against maxmemory.
func memoryInUse(t *testing.T, node *testenv.RedisServer) int {
	memory := node.Client.InfoMap(t.Context(), "memory")
	used, err := strconv.Atoi(memory.Item("Memory", "used_memory"))
	require.NoError(t, err)
	uncounted, _ := strconv.Atoi(memory.Item("Memory", "mem_not_counted_for_evict"))
	return used - uncounted
}

func evictionPolicies() []string {
	return []string{"allkeys-lru", "allkeys-lfu", "allkeys-random", "volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl"}
}
