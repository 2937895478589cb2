package lane

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// recheckSlack is how much later than due a recheck may be, so that many share a pass.
const recheckSlack = 100 * time.Millisecond

// recheck is work that waits for its second pass.
type recheck struct {
	work *plan.Work
	// packed has the work's keys in its place, if the rule only deletes.
	packed packedKeys
	due    time.Time
	// room is the memory that it takes, in units of about 60 bytes.
	room int64
	done func()
}

func newRecheck(work *plan.Work, due time.Time) recheck {
	r := recheck{work: work, due: due}
	if !work.Rule.Rebuilds() {
		r.packed, work.Keys = packKeys(work.Keys), nil
	}
	work.Shrink()
	// A packed key is charged more than it takes, which bounds a round once it is unpacked.
	room := 8 + len(work.Prefixes.Keys) + r.packed.count/4 + len(r.packed.data)/60
	for _, k := range work.Keys {
		room += 1 + len(k.Name)/60
		if k.Rows != nil {
			room += 2 + len(k.Rows.Members)
		}
	}
	for _, of := range work.Lookups {
		room += 3 * len(of.Lists)
	}
	r.room = int64(min(room, recheckRoom))
	return r
}

// recheckQueue lives only in memory. It survives a crash because its batches are not acknowledged.
type recheckQueue struct {
	// sooner says that the first item has changed.
	sooner chan struct{}

	mu sync.Mutex
	// items is in the order of due.
	items []recheck
}

func (q *recheckQueue) push(item recheck) {
	q.mu.Lock()
	defer q.mu.Unlock()
	at, _ := slices.BinarySearchFunc(q.items, item.due, func(have recheck, due time.Time) int { return have.due.Compare(due) })
	if q.items = slices.Insert(q.items, at, item); at == 0 {
		outage.Signal(q.sooner)
	}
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
	q.items = q.items[n:]
	return due, 0
}

// merge joins work, so that a key which changed often is loaded once. Work from before the rule was bound again stays apart.
func merge(due []recheck) (merged []*plan.Work) {
	for _, item := range due {
		at := slices.IndexFunc(merged, func(w *plan.Work) bool { return w.Rule == item.work.Rule })
		if at < 0 {
			at, merged = len(merged), append(merged, &plan.Work{Rule: item.work.Rule})
		}
		// Deleting a key twice costs less than finding that it is there twice.
		merged[at].Keys = item.packed.appendTo(merged[at].Keys)
		merged[at].Repeat(item.work)
	}
	return merged
}
