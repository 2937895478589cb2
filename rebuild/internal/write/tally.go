package write

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
)

// tally counts a rule's dirty keys, and those that were in Redis. It shows whether the template fits the application's keys.
type tally struct {
	dirty, found             atomic.Int64
	dirtyMetric, foundMetric prometheus.Counter
}

// Count adds to the rule's tally.
func (t *tally) Count(dirty, found int) {
	t.dirty.Add(int64(dirty))
	t.found.Add(int64(found))
	t.dirtyMetric.Add(float64(dirty))
	t.foundMetric.Add(float64(found))
}

// TakeTally returns what was counted since the last call.
func (t *tally) TakeTally() (dirty, found int64) { return t.dirty.Swap(0), t.found.Swap(0) }
