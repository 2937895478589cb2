// Package sim runs the real plan, write, lane and repair, and the real Lua, against a MySQL, a Redis and
// a stream in memory. A seed decides every delay, failure and lost reply, and after every step the
// promise is checked. docs/testing.md says how to run it.
package sim

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/telemetry"
)

const (
	// busyTime is how long a run has writes and faults, and settleTime how long Redis then has to come right.
	busyTime   = 1500 * time.Millisecond
	settleTime = 2 * time.Minute
)

// world is one run. Only the scheduler's goroutine changes it.
type world struct {
	*scheduler
	ctx     context.Context
	without safeguards
	metrics *telemetry.Metrics

	plan    *plan.Plan
	table   table
	stream  stream
	redis   *memoryRedis
	aside   map[string]string
	workers [2]*worker
	// lives and reads number the workers and the applications.
	lives, reads int
	running      sync.WaitGroup
	stopped      atomic.Pointer[error]

	promise promise
	cells   [][]cell
	evicted map[string]bool
}

// simulator runs one seed after another.
type simulator struct {
	t       *testing.T
	redis   *memoryRedis
	metrics *telemetry.Metrics
	without safeguards
}

func newSimulator(t *testing.T, without safeguards) simulator {
	return simulator{t, newMemoryRedis(t), telemetry.NewMetrics(nil), without}
}

// run returns what went wrong under a seed. It writes the steps to trace, unless that is nil.
func (s simulator) run(seed uint64, trace *strings.Builder) (err error) {
	synctest.Test(s.t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		w := &world{
			scheduler: newScheduler(seed), ctx: ctx, without: s.without, metrics: s.metrics, redis: s.redis,
			aside: map[string]string{}, evicted: map[string]bool{}, promise: promise{passed: map[string]time.Time{}},
		}
		w.trace = trace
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
	var rules []*plan.Rule
	for i, drawn := range w.Perm(len(bound()))[:1+w.IntN(2)] {
		rule := new(*bound()[drawn])
		rule.Index = i
		rules, w.cells = append(rules, rule), append(w.cells, cellsOf(rule))
		w.log("rule", "%s", rule.Keys[0])
	}
	w.plan = plan.New(rules)
	for id := 1; id <= rows; id++ {
		w.table.version++
		w.table.history[id] = []row{{id: id, shelf: 1 + w.IntN(shelves), version: w.table.version}}
	}
	for i := range w.workers {
		w.lives++
		w.workers[i] = w.startWorker(fmt.Sprint("worker ", w.lives))
		w.stream.topic[i].acked = map[int]bool{}
		w.stream.topic[i].assign(w.workers[i].process)
	}
	// The first mark follows the workers' start, as it does when the reader starts with them.
	w.stream.lastMark = time.Now()
	w.after(200*time.Millisecond+w.upTo(time.Millisecond), w.mark)
}

func (w *world) play() error {
	// Nothing is promised before the first watermark.
	if err := w.settle(w.began); err != nil {
		return err
	}
	w.failures, w.stalls = []float64{0, 0.01, 0.08}[w.IntN(3)], []float64{0, 0.01, 0.05}[w.IntN(3)]
	w.scatter(4+w.IntN(10), func() { w.write(false) })
	w.scatter(8+w.IntN(20), w.read)
	for _, fault := range w.faults() {
		if w.chance(0.3) {
			w.scatter(1+w.IntN(3), fault)
		}
	}
	// Faults that have begun by the end of the busy time take up to a second to strike.
	calm := time.Now().Add(busyTime + time.Second)
	w.after(busyTime, func() { w.failures, w.stalls = 0, 0 })
	// Locks only limit load, and waiting for those of the dead to expire would take most of the run.
	w.after(busyTime+time.Second, func() {
		for range len(w.redis.Keys()) {
			w.evict(keyspace.LockPrefix)
		}
	})
	return w.settle(calm)
}

// scatter does something n times within the busy time.
func (w *world) scatter(n int, do func()) {
	for range n {
		w.after(w.upTo(busyTime), do)
	}
}

// settle takes steps until Redis has caught up with a time.
func (w *world) settle(since time.Time) error {
	for {
		w.step()
		synctest.Wait()
		if stopped := w.stopped.Load(); stopped != nil {
			return *stopped
		}
		if err := w.checkPromise(); err != nil {
			return err
		}
		if time.Now().Before(since) {
			continue
		}
		if left := w.unsettled(since); left == "" {
			return nil
		} else if time.Since(since) > settleTime {
			return fmt.Errorf("%s after the last fault, %s", settleTime, left)
		}
	}
}
