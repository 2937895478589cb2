package lane

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/internal/outage"
)

// recheckQueue lives only in memory. It survives a crash because its batches are not acknowledged.
type recheckQueue struct {
	// sooner says that the first item has changed.
	sooner chan struct{}
	room   account

	mu sync.Mutex
	// items is in the order of due.
	items []recheck
	// takenAt is when some were last taken.
	takenAt time.Time
}

func (q *recheckQueue) push(item recheck) {
	q.mu.Lock()
	defer q.mu.Unlock()
	at, _ := slices.BinarySearchFunc(q.items, item.due, func(have recheck, due time.Time) int { return have.due.Compare(due) })
	for before := at - 1; item.work == nil && before >= 0 && item.due.Sub(q.items[before].due) <= standInFor; before-- {
		if standIn := &q.items[before]; standIn.work == nil {
			standIn.since = earliest(standIn.since, item.since)
			standIn.held.keep(item.held...)
			return
		}
	}
	if q.items = slices.Insert(q.items, at, item); at == 0 {
		outage.Signal(q.sooner)
	}
}

// isMoving reports whether rechecks are due, and being done.
func (q *recheckQueue) isMoving() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.items) > 0 && time.Until(q.items[0].due) < recheckSlack && time.Since(q.takenAt) < patience
}

// take waits until items are due, and removes about round units of them.
func (q *recheckQueue) take(ctx context.Context, round int64) ([]recheck, error) {
	for {
		due, wait := q.takeDue(time.Now(), round)
		if len(due) > 0 {
			return due, nil
		}
		select {
		case <-time.After(wait):
		case <-q.sooner:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (q *recheckQueue) takeDue(now time.Time, round int64) (due []recheck, wait time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.items) == 0 {
		return nil, time.Hour
	}
	if wait = q.items[0].due.Add(recheckSlack).Sub(now); wait > 0 {
		return nil, wait
	}
	n := 0
	for room := int64(0); n < len(q.items) && room < round && !q.items[n].due.After(now); n++ {
		room += q.items[n].room
	}
	due = slices.Clone(q.items[:n])
	clear(q.items[:n])
	q.items, q.takenAt = q.items[n:], now
	return due, 0
}
