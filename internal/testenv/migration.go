package testenv

import (
	"context"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Migration is a slot on its way from one master to another.
type Migration struct {
	Slot     int
	From, To *RedisServer

	cluster *RedisCluster
}

// MoveSlot moves a key's slot to another master, from start to finish.
func (c *RedisCluster) MoveSlot(t testing.TB, key string) {
	t.Helper()
	c.BeginMigration(t, key).Finish(t)
}

// BeginMigration marks a key's slot as migrating to another master, and moves no key yet.
func (c *RedisCluster) BeginMigration(t testing.TB, key string) *Migration {
	t.Helper()
	from := c.Master(t, key)
	others := slices.DeleteFunc(masters(c.Nodes), func(node *RedisServer) bool { return node == from })
	require.NotEmpty(t, others, "there is no other master to move the slot to")
	return c.BeginMigrationTo(t, key, others[c.Slot(t, key)%len(others)])
}

// BeginMigrationTo is BeginMigration for a given master.
func (c *RedisCluster) BeginMigrationTo(t testing.TB, key string, to *RedisServer) *Migration {
	t.Helper()
	m := &Migration{Slot: c.Slot(t, key), From: c.Master(t, key), To: to, cluster: c}
	m.To.do(t, "CLUSTER", "SETSLOT", m.Slot, "IMPORTING", m.From.nodeID(t))
	m.From.do(t, "CLUSTER", "SETSLOT", m.Slot, "MIGRATING", m.To.nodeID(t))
	return m
}

// MoveKeys moves the given keys of the slot, or with none given all of them.
func (m *Migration) MoveKeys(t testing.TB, keys ...string) {
	t.Helper()
	if len(keys) > 0 {
		m.migrate(t, keys)
		return
	}
	for {
		keys, err := m.From.Client.ClusterGetKeysInSlot(context.Background(), m.Slot, 100).Result()
		require.NoError(t, err)
		if len(keys) == 0 {
			return
		}
		m.migrate(t, keys)
	}
}

// Finish moves the keys that remain, and hands the slot over.
func (m *Migration) Finish(t testing.TB) {
	t.Helper()
	m.MoveKeys(t)
	m.outrank(t)
	owner := m.To.nodeID(t)
	for _, node := range append([]*RedisServer{m.To, m.From}, masters(m.cluster.Nodes)...) {
		node.do(t, "CLUSTER", "SETSLOT", m.Slot, "NODE", owner)
	}
}

func (m *Migration) migrate(t testing.TB, keys []string) {
	t.Helper()
	host, port, _ := net.SplitHostPort(m.To.Addr)
	command := []any{"MIGRATE", host, port, "", 0, deadline.Milliseconds(), "REPLACE", "KEYS"}
	for _, key := range keys {
		command = append(command, key)
	}
	m.From.do(t, command...)
}

// masters returns the nodes that answer, and say that they are masters.
func masters(nodes []*RedisServer) []*RedisServer {
	return slices.DeleteFunc(slices.Clone(nodes), func(node *RedisServer) bool { return !node.infoHas("role:master") })
}

// outrank gives the target the highest epoch. SETSLOT goes by the epochs that the target has heard of, so after
// another migration or a failover, gossip from the source could win the slot back, and the target would drop its keys.
func (m *Migration) outrank(t testing.TB) {
	t.Helper()
	epoch := func(node *RedisServer) int {
		_, rest, _ := strings.Cut(node.Client.ClusterInfo(context.Background()).Val(), "cluster_my_epoch:")
		text, _, _ := strings.Cut(rest, "\r")
		n, err := strconv.Atoi(text)
		require.NoError(t, err)
		return n
	}
	Eventually(t, "the slot's new master to have the highest epoch", func() bool {
		m.To.do(t, "CLUSTER", "BUMPEPOCH")
		return !slices.ContainsFunc(masters(m.cluster.Nodes), func(node *RedisServer) bool { return node != m.To && epoch(node) >= epoch(m.To) })
	})
}
