package progress

import (
	"context"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
)

// Estimator estimates the size of a replay from the commit times that have gone by. It is safe for concurrent use.
type Estimator struct {
	end time.Time

	mu         sync.Mutex
	partitions map[partition]*delivered
}

// partition is one of a server's.
type partition struct {
	server string
	number int
}

// delivered is what one partition has delivered.
type delivered struct {
	first, last time.Time
	changes     int64
}

// NewEstimator follows a replay that begins at now, and ends at to unless that is zero or later.
func NewEstimator(to, now time.Time) *Estimator {
	if !to.IsZero() && to.Before(now) {
		now = to
	}
	return &Estimator{end: now, partitions: map[partition]*delivered{}}
}

// Wrap returns a sink that notes each batch, and passes it on.
func (e *Estimator) Wrap(sink cdc.Sink) cdc.Sink {
	return cdc.SinkFunc(func(ctx context.Context, batch cdc.Batch) error {
		if len(batch.Changes) > 0 {
			e.note(batch)
		}
		return sink.Apply(ctx, batch)
	})
}

func (e *Estimator) note(batch cdc.Batch) {
	e.mu.Lock()
	defer e.mu.Unlock()
	from := partition{batch.Source, batch.Partition}
	d := e.partitions[from]
	if d == nil {
		d = &delivered{}
		e.partitions[from] = d
	}
	if d.first.IsZero() {
		d.first = batch.Changes[0].Origin.Time
	}
	d.last, d.changes = batch.Changes[len(batch.Changes)-1].Origin.Time, d.changes+int64(len(batch.Changes))
}

// Total returns the number of changes in the range if they go on as densely as so far, or 0 while that is unknown.
func (e *Estimator) Total() int64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	var total float64
	for _, d := range e.partitions {
		covered, whole := d.last.Sub(d.first).Seconds(), e.end.Sub(d.first).Seconds()
		if d.first.IsZero() || covered <= 0 {
			return 0
		}
		total += float64(d.changes) * max(1, whole/covered)
	}
	return int64(total)
}
