//go:build !byaddress

package chaos_test

import (
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/testenv"
)

func (w *world) redisFaults() []fault {
	faults := []fault{loseRuleState("leased"), loseRuleState("set")}
	if link := func(m *member) *testenv.Proxy { return m.toRedis }; w.redises.single() {
		faults = append(faults,
			fault{name: "links to Redis are cut", longest: briefly, strike: disturb(link, (*testenv.Proxy).Cut)},
			fault{name: "links to Redis go silent", longest: pastTimeouts, strike: disturb(link, (*testenv.Proxy).Stall)})
	}
	if w.redises.hidden != nil {
		faults = append(faults, w.hiddenShardFaults()...)
	} else {
		faults = append(faults, w.masterFaults()...)
	}
	for i := range faults {
		faults[i].target = ofRedis
	}
	return faults
}

// masterFaults need servers that the test can reach.
func (w *world) masterFaults() []fault {
	faults := []fault{
		{name: "Redis refuses writes", longest: 2 * briefly, strike: func(w *world) func() {
			master := w.someMaster()
			master.Configure(w.t, "min-replicas-to-write", 9)
			return func() { master.Configure(w.t, "min-replicas-to-write", 0) }
		}},
		{name: "Redis freezes", longest: pastTimeouts, strike: func(w *world) func() {
			master := w.someMaster()
			master.Pause(w.t)
			return func() { master.Resume(w.t) }
		}},
		{name: "tracking connections are cut", longest: briefly, ridden: true, strike: func(w *world) func() {
			do(w.t, w.someMaster(), "CLIENT", "KILL", "TYPE", "pubsub", "USER", "rebuilder")
			return func() {}
		}},
		{name: "Redis restarts from a snapshot", longest: briefly, loses: true, strike: restartFromSnapshot},
		{name: "Redis restarts empty", longest: briefly, loses: true, strike: func(w *world) func() {
			master := w.someMaster()
			killEmpty(w.t, master)
			return func() { master.Start(w.t) }
		}},
		{name: "Redis is full, under noeviction", longest: briefly, ridden: true, strike: func(w *world) func() {
			w.configure("maxmemory-policy", "noeviction", "maxmemory", 1)
			return func() { w.configure("maxmemory", 0) }
		}},
		{name: "Redis is full, and evicts", longest: briefly, loses: true, strike: evict},
	}
	switch {
	case w.redises.sentinel != nil:
		faults = append(faults,
			fault{name: "Sentinel is made to fail over, losing writes", loses: true, strike: forceFailover},
			fault{name: "Sentinel's master crashes, losing writes", loses: true, strike: crashMaster})
	case w.redises.cluster != nil:
		faults = append(faults,
			fault{name: "a cluster's master crashes, losing writes", loses: true, strike: crashMaster},
			fault{name: "a cluster's shard is dead", longest: briefly, spares: []target{ofReaders, ofRules, ofMySQL, ofWorkers, ofKafka}, strike: killShard},
			fault{name: "slots migrate", longest: briefly, strike: migrate})
	default:
		faults = append(faults,
			// After two moves in a row, no canary may say how far back to replay.
			fault{name: "Redis's address moves", longest: briefly, sweeps: w.Config.RuleNames(w.t), strike: moveRedisAddress},
			fault{name: "Redis is flushed", loses: true, strike: func(w *world) func() {
				do(w.t, w.someMaster(), "FLUSHALL")
				return func() {}
			}})
	}
	return faults
}

func (w *world) someKey(rule string) string {
	id := int(w.app.first.Load()) + w.random.IntN(window)
	if rule == "zset" || rule == "list" {
		id /= groupSize
	}
	return fmt.Sprint(rule, ":", id)
}

func (w *world) someMaster() *testenv.RedisServer { return w.redises.master(w.t, w.someKey("row")) }

func (w *world) configure(settings ...any) {
	for _, node := range w.redises.nodes {
		node.Configure(w.t, settings...)
	}
}

// linger lets writes pile up that are about to be lost. It cannot wait for commits, since MySQL may be down.
func (w *world) linger() {
	time.Sleep(time.Second + time.Duration(w.random.IntN(1000))*time.Millisecond)
}

func restartFromSnapshot(w *world) func() {
	master := w.someMaster()
	do(w.t, master, "SAVE")
	w.linger()
	master.Kill(w.t)
	return func() { master.Start(w.t) }
}

func forceFailover(w *world) func() {
	_, rejoin := w.redises.strand(w.t, w.someMaster())
	w.linger()
	w.redises.sentinel.Failover(w.t)
	return rejoin
}

func crashMaster(w *world) func() {
	master := w.someMaster()
	replica, rejoin := w.redises.strand(w.t, master)
	w.linger()
	master.Kill(w.t)
	testenv.Eventually(w.t, "the replica to take over", func() bool { return replication(replica, "role") == "master" })
	return func() {
		rejoin()
		master.Start(w.t)
		if w.redises.sentinel != nil { // Sentinel would say so only some ten seconds later.
			testenv.Eventually(w.t, "Sentinel to name the new master", func() bool { return w.redises.sentinel.Master(w.t) == replica })
			host, port, _ := strings.Cut(replica.Addr, ":")
			do(w.t, master, "REPLICAOF", host, port)
		}
	}
}

// migrate moves slots that matter, and leaves each half moved for a while: its key has gone, and its lock stays behind.
func migrate(w *world) func() {
	ours := w.Keys(w.t, "rebuilder:*")
	keys := []string{pick(w, ours), pick(w, ours), pick(w, w.Keys(w.t, "rebuilder:*:canary:*")), "total"}
	for range 5 {
		keys = append(keys, w.someKey("zset"), w.someKey("list"), w.someKey("leased"), cardKey(int(w.app.first.Load())+w.random.IntN(window)))
	}
	var migrations []*testenv.Migration
	moving := map[int]bool{}
	for _, key := range keys {
		if slot := w.redises.cluster.Slot(w.t, key); !moving[slot] {
			m := w.redises.cluster.BeginMigration(w.t, key)
			if moving[slot], migrations = true, append(migrations, m); w.random.IntN(2) == 0 {
				m.MoveKeys(w.t, key)
			}
		}
	}
	return func() {
		for _, m := range migrations {
			m.Finish(w.t)
		}
	}
}

// evict leaves a master no room to spare, and then stores more, under any of the policies.
func evict(w *world) func() {
	master := w.someMaster()
	master.Configure(w.t, "maxmemory-policy", pick(w, evictionPolicies()), "maxmemory", memoryInUse(w.t, master))
	var ballast []string
	for i := range 200 {
		ballast = append(ballast, fmt.Sprint("ballast:", i))
		w.Redis.Set(w.t.Context(), ballast[i], strings.Repeat("x", 1000), time.Hour) // It may be refused.
	}
	return func() {
		master.Configure(w.t, "maxmemory", 0)
		for _, key := range ballast {
			require.NoError(w.t, w.Redis.Unlink(w.t.Context(), key).Err())
		}
		w.evicted = true
	}
}
