package when

import (
	"context"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
)

// Odometer estimates the size of a replay from the commit times that have gone by. It is safe for concurrent use.
type Odometer struct {
	end time.Time

	mu         sync.Mutex
	partitions map[int]*trip
}

// trip is what one partition has delivered.
type trip struct {
	first, last time.Time
	changes     int64
}

// NewOdometer follows a range that was parsed at now.
func NewOdometer(r Range, now time.Time) *Odometer {
	if !r.To.Time.IsZero() && r.To.Time.Before(now) {
		now = r.To.Time
	}
	return &Odometer{end: now, partitions: map[int]*trip{}}
}

// Wrap returns a sink that notes each batch, and passes it on.
func (o *Odometer) Wrap(sink cdc.Sink) cdc.Sink {
	return cdc.SinkFunc(func(ctx context.Context, batch cdc.Batch) error {
		if len(batch.Changes) > 0 {
			o.note(batch)
		}
		return sink.Apply(ctx, batch)
	})
}

func (o *Odometer) note(batch cdc.Batch) {
	o.mu.Lock()
	defer o.mu.Unlock()
	t := o.partitions[batch.Partition]
	if t == nil {
		t = &trip{}
		o.partitions[batch.Partition] = t
	}
	if t.first.IsZero() {
		t.first = batch.Changes[0].Origin.Time
	}
	t.last, t.changes = batch.Changes[len(batch.Changes)-1].Origin.Time, t.changes+int64(len(batch.Changes))
}

// Total returns the number of changes in the range if they go on as densely as so far, or 0 while that is unknown.
func (o *Odometer) Total() int64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	var total float64
	for _, t := range o.partitions {
		covered, whole := t.last.Sub(t.first).Seconds(), o.end.Sub(t.first).Seconds()
		if t.first.IsZero() || covered <= 0 {
			return 0
		}
		total += float64(t.changes) * max(1, whole/covered)
	}
	return int64(total)
}
