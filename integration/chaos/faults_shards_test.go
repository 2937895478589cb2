//go:build !byaddress

package chaos_test

import (
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// killShard freezes a cluster's master and its replica, and checks that a change still reaches another master.
func killShard(w *world) func() {
	w.configure("cluster-require-full-coverage", "no")
	master := w.someMaster()
	dead := []*testenv.RedisServer{w.redises.replicaOf(w.t, master), master}
	id := -10
	for w.redises.master(w.t, fmt.Sprint("row:", id)) == master {
		id--
	}
	key, server := fmt.Sprint("row:", id), w.mysqls[0]
	alive := w.redises.master(w.t, key)
	for _, node := range dead {
		node.Pause(w.t)
	}
	reaches := func(change string, keys int64) {
		server.source().Exec(w.t, change)
		testenv.Eventually(w.t, "a change to reach a master that is up", func() bool {
			found, err := alive.Client.Exists(w.t.Context(), key).Result()
			return err == nil && found == keys
		})
	}
	reaches(w.insertMarker(server, id), 1)
	reaches(w.deleteMarker(server, id), 0)
	return func() {
		for _, node := range dead {
			node.Resume(w.t)
		}
		w.configure("cluster-require-full-coverage", "yes")
	}
}

func (w *world) hiddenShardFaults() []fault {
	proxy := w.redises.hidden
	someShard := func(w *world) int { return proxy.ShardOf(w.someKey("row")) }
	return []fault{
		{name: "a hidden shard is down", longest: 2 * briefly, strike: func(w *world) func() { return proxy.Down(someShard(w)) }},
		{name: "a hidden shard fails over, losing writes", loses: true, strike: func(w *world) func() {
			failOver := proxy.Fork(w.t, someShard(w))
			w.awaitCanaries() // A smaller loss is not noticed.
			proxy.failovers.Add(1)
			failOver()
			return func() {}
		}},
	}
}

// awaitCanaries waits until every canary has been written twice more.
func (w *world) awaitCanaries() {
	round := func() int {
		readings, err := state.New(w.Redis, w.Name).ReadCanaries(w.t.Context())
		require.NoError(w.t, err)
		return state.NewestRound(readings)
	}
	first := round()
	testenv.Eventually(w.t, "the canaries to be written", func() bool { return round() > first+2 })
}

// moveRedisAddress takes rebuilder to a copy of Redis, while the application stays. The address
// then leads back, and the copy stays up as a master with rebuilder's connections.
func moveRedisAddress(w *world) func() {
	home := w.redises.nodes[0]
	if w.spareRedis == nil {
		w.spareRedis = singleRedis(w.t).nodes[0]
	}
	home.Configure(w.t, "repl-diskless-sync-delay", 0)
	host, port, _ := strings.Cut(home.Addr, ":")
	do(w.t, w.spareRedis, "REPLICAOF", host, port)
	testenv.Eventually(w.t, "the copy", func() bool { return replication(w.spareRedis, "master_link_status") == "up" })
	do(w.t, w.spareRedis, "REPLICAOF", "NO", "ONE")
	for _, m := range w.members {
		m.toRedis.SetTarget(w.spareRedis.Addr)
		m.toRedis.Cut()
		m.toRedis.Restore()
	}
	time.Sleep(briefly) // for the work that only the copy gets
	return func() {
		for _, m := range w.members {
			m.toRedis.SetTarget(home.Addr)
		}
	}
}
