// Package sim runs the real plan, write, lane and repair, and the real Lua, against a MySQL, a Redis and
// a stream in memory. A seed decides every delay, failure and lost reply, and after every step the
// promise is checked. docs/testing.md says how to run it.
package sim

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rebuilder/rebuilder/internal/lease"
	_ "github.com/rebuilder/rebuilder/internal/testenv/oneproc" // the race detector needs it
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/telemetry"
)

const (
	// busyTime is how long a run has writes and faults, and settleTime how long Redis then has to come right.
	busyTime   = 1500 * time.Millisecond
	settleTime = 2 * time.Minute
	// firstMark comes once the workers have started, as it does when the reader starts with them.
	firstMark = 200 * time.Millisecond
	// One seed in shardedEvery has two servers, with rows that move between their tables.
	shardedEvery = 4
)

// world is one run. Only the scheduler's goroutine changes it.
type world struct {
	*scheduler
	ctx     context.Context
	without safeguards
	metrics *telemetry.Metrics
	// losesState says that the run may lose rebuilder's state.
	losesState bool
	// flushed has workers start with first_start: sweep, since auto cannot tell a flush that no worker saw from a first start.
	flushed bool
	// onlyStalls says that the run has two rules, of which the first stalls, and no other fault.
	onlyStalls bool
	stall      atomic.Pointer[stall]
	// visits, unless it is zero, says that the run's only fault is a worker without the rules.
	visits visits
	// runs has, for each partition that has come back from a visit, a number of its own for the last time.
	runs sync.Map

	// plan has the tables that the run begins with, and grown the one that is created later too.
	layout      *layout
	plan, grown *plan.Plan
	created     bool
	table       table
	streams     []*stream
	redis       *memoryRedis
	tracker     tracker
	aside       map[string]string
	workers     [2]*worker
	// lives and reads number the workers and the applications.
	lives, reads int
	running      sync.WaitGroup
	stopped      atomic.Pointer[error]

	promise promise
	cells   [][]cell
	evicted map[string]bool
	copies  subscriber
}

// simulator runs one seed after another.
type simulator struct {
	t       *testing.T
	redis   *memoryRedis
	metrics *telemetry.Metrics
	without safeguards
	// onlyStalls and visits are those of its runs.
	onlyStalls bool
	visits     visits
}

func newSimulator(t *testing.T, without safeguards) simulator {
	return simulator{t: t, redis: newMemoryRedis(t), metrics: telemetry.NewMetrics(nil), without: without}
}

// run returns what went wrong under a seed. It writes the steps to trace, unless that is nil.
func (s simulator) run(seed uint64, trace *strings.Builder) (err error) {
	synctest.Test(s.t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		w := &world{
			scheduler: newScheduler(seed), ctx: ctx, without: s.without, metrics: s.metrics, redis: s.redis, onlyStalls: s.onlyStalls, visits: s.visits,
			aside: map[string]string{}, evicted: map[string]bool{}, copies: subscriber{}, promise: promise{passed: map[string]time.Time{}},
		}
		if w.trace, w.layout = trace, oneTable(); seed%shardedEvery == 0 {
			w.layout = twoServers()
		}
		w.setUp()
		err = w.play()
		for _, k := range w.workers {
			k.crash()
		}
		stop()
		w.running.Wait()
	})
	return err
}

func (w *world) setUp() {
	w.redis.reset(w.without.edit)
	var rules, grown []*plan.Rule
	count := 1 + w.IntN(2)
	if w.onlyStalls {
		count = 2
	}
	order := w.Perm(len(specs()))
	if w.isSharded() && w.chance(0.5) { // A group is what needs every table.
		at := slices.IndexFunc(order, func(i int) bool { return specs()[i].IsGroup() })
		order[0], order[at] = order[at], order[0]
	}
	for i, drawn := range order[:count] {
		rule := new(*w.layout.rules[0][drawn])
		// A recheck can hide a lost change, so most runs have none.
		if rule.Index = i; isPlain(rule) || w.chance(0.3) {
			rule.Recheck = recheck
		}
		if w.chance(0.3) {
			rule.Notify = "evictions"
		}
		later := new(*w.layout.rules[1][drawn])
		later.Spec, later.Index = rule.Spec, i
		rules, grown, w.cells = append(rules, rule), append(grown, later), append(w.cells, cellsOf(rule))
		w.log("rule", "%s, recheck %s, notify %q", rule.Keys[0], rule.Recheck, rule.Notify)
	}
	w.plan, w.grown, w.losesState = plan.New(rules), plan.New(grown), w.chance(0.3)
	// The small index has room for two names.
	w.tracker = tracker{refuses: w.chance(0.1), bytes: []int{1 << 20, 1 << 20, 1 << 20, 250}[w.IntN(4)], values: map[string]string{}}
	for id := 1; id <= rows; id++ {
		w.table.version++
		w.table.history[id] = []row{{id: id, shelf: 1 + w.IntN(shelves), version: w.table.version, place: w.anyPlace()}}
	}
	start := w.now()
	for _, server := range w.layout.servers {
		s := &stream{server: server.Name, lastMark: start}
		for i := range s.topic {
			s.topic[i] = partition{server: server.Name, number: i, acked: map[int]bool{}}
		}
		w.streams = append(w.streams, s)
	}
	for i := range w.workers {
		w.lives++
		w.workers[i] = w.startWorker(fmt.Sprint("worker ", w.lives))
	}
	// Each worker has a partition of each server, or else one server's.
	byServer := w.isSharded() && w.chance(0.5)
	for i, p := range w.partitions() {
		if p.assign(w.workers[p.number].process); byServer {
			p.assign(w.workers[i/partitions].process)
		}
	}
	w.after(firstMark+w.upTo(time.Millisecond), func() {
		w.mark(start)
		w.mark(time.Now())
		w.every(500*time.Millisecond, func() { w.mark(time.Now()) })
	})
}

func (w *world) play() error {
	// Nothing is promised before the first watermark.
	if err := w.settle(w.began); err != nil {
		return err
	}
	if w.onlyStalls {
		return w.playStall()
	}
	if w.visits != 0 {
		return w.playVisits()
	}
	w.failures, w.stalls = []float64{0, 0.01, 0.08}[w.IntN(3)], []float64{0, 0.01, 0.05}[w.IntN(3)]
	w.scatter(4+w.IntN(10), func() { w.write(false) })
	w.scatter(8+w.IntN(20), w.read)
	if w.isSharded() {
		w.scatter(2+w.IntN(6), w.move)
		w.scatter(w.IntN(3), w.grow)
	}
	for _, fault := range w.faults() {
		if w.chance(0.3) {
			w.scatter(1+w.IntN(3), fault)
		}
	}
	w.after(busyTime, func() { w.failures, w.stalls = 0, 0 })
	return w.settle(time.Now().Add(busyTime))
}

// scatter does something n times within the busy time.
func (w *world) scatter(n int, do func()) {
	for range n {
		w.after(w.upTo(busyTime), do)
	}
}

// settle takes steps until all that was held up has gone ahead, and Redis has caught up with that and with a time.
func (w *world) settle(since time.Time) error {
	for freed := false; ; {
		w.step()
		synctest.Wait()
		w.notify()
		if stopped := w.stopped.Load(); stopped != nil {
			return *stopped
		}
		if err := w.checkPromise(); err != nil {
			return err
		}
		if w.calmAt.After(since) {
			since = w.calmAt
		}
		if time.Since(since) < 2*longestUsual {
			continue
		}
		if !freed && time.Since(since) > time.Second {
			freed = true
			w.freeLocks()
		}
		if left := w.unsettled(since); left == "" {
			return nil
		} else if time.Since(since) > settleTime {
			return fmt.Errorf("%s after the last fault, %s", settleTime, left)
		}
	}
}

// freeLocks removes those that workers have left behind, whose expiry would take most of the run.
func (w *world) freeLocks() {
	for _, key := range w.redis.Keys() {
		if holder, _ := w.redis.Get(key); strings.HasPrefix(holder, string(lease.Worker)) {
			w.log("fault", "%s is evicted", key)
			w.redis.Del(key)
		}
	}
}
