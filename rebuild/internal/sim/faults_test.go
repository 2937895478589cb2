package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/lease"
)

// faults lists what may happen in a run, beside the delays and failures of single calls. Each run
// draws a few kinds, which finds more than a little of everything would.
func (w *world) faults() []func() {
	faults := []func(){w.crash, func() { w.withhold(cdc.Applied) }, func() { w.withhold(cdc.Logged) }}
	if w.losesState {
		faults = append(faults, func() { w.evict(keyspace.OwnPrefix) }, w.flush, w.evictWhileStopped)
	}
	if slices.ContainsFunc(w.plan.Rules, isWildcard) {
		faults = append(faults, w.cutLinks, w.addMaster)
	}
	if slices.ContainsFunc(w.plan.Rules, hasLoader) {
		faults = append(faults, func() { w.takeDown(toLoader, "the loader") })
	}
	if w.isSharded() {
		faults = append(faults, func() { w.takeDown(toWest, "MySQL west") }, w.lag)
	}
	return append(faults, w.rewind, w.rebalance, w.freeze,
		func() { w.evict(keyspace.LockPrefix) },
		func() { w.evict(w.plan.Rules[w.IntN(len(w.plan.Rules))].Name + ":") },
		func() { w.write(true) },
		func() { w.stallFor(w.upTo(5 * time.Second)) },
		func() { w.takeDown(toRedis, "Redis") },
		func() { w.takeDown(toMySQL, "MySQL") },
	)
}

func (w *world) crash() { w.restart(w.IntN(len(w.workers))) }

func (w *world) restart(i int) {
	if w.workers[i].dead.Load() {
		return
	}
	w.log("fault", "%s crashes", w.workers[i].name)
	w.workers[i].crash()
	w.after(w.upTo(300*time.Millisecond), w.reassign)
	w.after(w.upTo(time.Second), func() {
		w.lives++
		w.workers[i] = w.startWorker(fmt.Sprint("worker ", w.lives))
		w.reassign()
	})
}

// reassign gives the partitions of dead workers to another.
func (w *world) reassign() {
	for _, p := range w.partitions() {
		if k := w.workers[p.number]; p.owner.dead.Load() {
			if k.dead.Load() {
				k = w.workers[1-p.number]
			}
			p.assign(k.process)
		}
	}
}

func (w *world) rebalance() {
	i, k := w.IntN(len(w.partitions())), w.workers[w.IntN(len(w.workers))]
	if !k.dead.Load() {
		w.log("fault", "partition %d goes to %s", i, k.name)
		w.partitions()[i].assign(k.process)
	}
}

// lag holds up one partition, so that the changes of the others overtake its own.
func (w *world) lag() {
	p := w.partitions()[w.IntN(len(w.partitions()))]
	p.heldUntil = time.Now().Add(w.upTo(time.Second))
	w.log("fault", "partition %s%d lags", p.server, p.number)
	w.after(time.Until(p.heldUntil), func() { w.log("fault", "partition %s%d may go on", p.server, p.number) })
}

// freeze holds up all of a worker's calls, while its partitions go to the other.
func (w *world) freeze() {
	i := w.IntN(len(w.workers))
	longest := 1500 * time.Millisecond
	if w.chance(0.1) {
		longest = 2 * lease.JobTTL
	}
	w.workers[i].frozenUntil = time.Now().Add(w.upTo(longest))
	w.log("fault", "%s freezes", w.workers[i].name)
	for _, p := range w.partitions() {
		if other := w.workers[1-i]; p.owner == w.workers[i].process && !other.dead.Load() {
			p.assign(other.process)
		}
	}
}

func (w *world) takeDown(s server, name string) {
	w.downUntil[s] = time.Now().Add(w.upTo(1500 * time.Millisecond))
	w.log("fault", "%s goes down", name)
	w.after(time.Until(w.downUntil[s]), func() { w.log("fault", "%s may be back", name) })
}

func (w *world) evict(prefix string) {
	keys := slices.DeleteFunc(w.redis.Keys(), func(key string) bool { return !strings.HasPrefix(key, prefix) })
	if len(keys) > 0 {
		key := keys[w.IntN(len(keys))]
		w.log("fault", "%s is evicted", key)
		w.redis.Del(key)
		w.evicted[key] = true
		w.redis.evictions++
	}
}

// evictWhileStopped takes some or all of rebuilder's state while no worker is there to see it, just after a sweep was asked for.
func (w *world) evictWhileStopped() {
	w.write(true)
	w.after(w.upTo(150*time.Millisecond), func() {
		for i := range w.workers {
			w.restart(i)
		}
		share := []float64{0.5, 1}[w.IntN(2)]
		for _, key := range w.redis.Keys() {
			if strings.HasPrefix(key, keyspace.OwnPrefix) && w.chance(share) {
				w.evict(key)
			}
		}
	})
}

// withhold keeps commits out of the log for a while. A replica that was stopped logs them later,
// and of those that a server never logs, the reader can only say that something has changed.
func (w *world) withhold(missing cdc.Evidence) {
	s := w.streams[0]
	if w.isSharded() {
		s = w.streams[w.IntN(len(w.streams))]
	}
	if s.doubts != nil {
		return
	}
	w.log("fault", "commits are no longer %s", missing)
	s.doubts = []cdc.Doubt{{Missing: missing}}
	w.after(w.upTo(1500*time.Millisecond), func() {
		w.log("fault", "commits are %s again", missing)
		for _, e := range s.withheld {
			if missing == cdc.Logged {
				e.commit.change = cdc.Change{Op: cdc.OpUnknown, Reason: "a gap", Origin: e.commit.change.Origin}
			}
		}
		s.binlog, s.withheld, s.doubts = append(s.binlog, s.withheld...), nil, nil
		w.publish()
	})
}

func (w *world) flush() {
	w.log("fault", "Redis is flushed")
	w.redis.FlushAll()
	w.flushed = true
	w.cutLinks()
}

// rewind has Redis lose the writes of the next moments.
func (w *world) rewind() {
	snapshot, replID := w.redis.snapshot(), w.redis.replID
	w.log("fault", "Redis's replica stops following")
	w.after(w.upTo(time.Second), func() {
		if w.redis.replID == replID {
			w.log("fault", "Redis fails over to that replica")
			w.redis.rewind(snapshot)
			w.promise.suspend()
			clear(w.copies)                   // It reconnects.
			if w.addMaster(); w.chance(0.5) { // Otherwise the old master goes on answering.
				w.cutLinks()
			}
		}
	})
}
