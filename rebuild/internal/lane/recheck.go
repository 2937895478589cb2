package lane

import (
	"context"
	"slices"
	"time"

	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// recheckSlack is how much later than due a recheck may be, so that many share a pass.
const recheckSlack = 100 * time.Millisecond

var errNoRoom = outage.Trouble{
	Problem: "too many of its keys are waiting in memory for their recheck",
	Fix:     "wait for it to catch up. If this lasts, shorten the rule's recheck",
}

// recheck is work that waits for its second pass.
type recheck struct {
	// work is nil if there was no room for it. A catch-up is then asked for in its place.
	work *plan.Work
	// packed has the work's keys in its place, if the rule only deletes.
	packed packedKeys
	// receipts may be nil.
	receipts *write.Receipts
	due      time.Time
	// room is the memory that it takes.
	room int64
	// weight is its part in the gauge of waiting keys, where work with none, such as a sweep, counts as one.
	weight float64
	// since is no later than the changes of the batches that it holds.
	since time.Time
	held  tickets
}

func newRecheck(t *ticket, work *plan.Work, receipts *write.Receipts, due time.Time) recheck {
	r := recheck{work: work, receipts: receipts, due: due, weight: float64(max(1, len(work.Keys))), since: t.since, held: tickets{t.hold()}}
	// Requests alone need no room. A catch-up skips what their first sweep has covered, so it could not stand in for the second.
	if unitsOf(work) == 0 {
		return r
	}
	if !work.Rule.Rebuilds() {
		r.packed, work.Keys = packKeys(work.Keys), nil
	}
	work.Shrink()
	// A packed key is charged more than it takes, which bounds a round once it is unpacked.
	r.room = 8 + unitsOf(work) + int64(r.packed.count/4+r.packed.size/60)
	if receipts != nil {
		r.room += int64(len(work.Keys))
	}
	return r
}

// unitsOf returns the room that work takes.
func unitsOf(work *plan.Work) int64 {
	units := len(work.Patterns.Keys)
	for _, k := range work.Keys {
		units += 1 + len(k.Name)/60
		if k.Rows != nil {
			units += 2 + len(k.Rows.Members)
		}
	}
	for _, of := range slices.Concat(work.Lookups, work.Unread) {
		units += 3 * len(of.Lists)
	}
	return int64(units)
}

// scheduleRecheck queues the second pass over some work. It waits for room only while the lane is working off rechecks that are due.
func (l *Lane) scheduleRecheck(ctx context.Context, t *ticket, work *plan.Work, receipts *write.Receipts) error {
	now := time.Now()
	due := now.Add(work.Rule.Recheck)
	// Just after a failover, another process may still load a key from the old server, and store it over ours.
	if settled := l.router.db.Settled(work.Rule); work.Rule.Rebuilds() && due.Before(settled) {
		due = settled
	}
	// A second sweep undoes the rechecks that were loaded by a table's former definition, so it must not come before those of an earlier lane.
	if last := l.inheritance.lastRecheck; len(work.Requests) > 0 && due.Before(last) {
		due = last
	}
	if due.Equal(now) {
		return nil
	}
	item, q := newRecheck(t, work, receipts, due), &l.rechecks
	return outage.Poll(ctx, 2*time.Millisecond, func() (bool, error) {
		switch {
		case item.room == 0 || q.room.take(item.room):
			l.telemetry.Rechecks.Add(item.weight)
			q.push(item)
		case q.isMoving():
			return false, nil
		default:
			q.standIn(due, item.since, item.held...)
		}
		return true, nil
	})
}

// run does the rechecks as they fall due, up to round units of room at a time.
func (l *Lane) run(ctx context.Context, round int64) error {
	for {
		due, err := l.rechecks.take(ctx, round)
		if err == nil {
			err = l.recheck(ctx, due)
		}
		if err != nil {
			return err
		}
	}
}

// recheck ends the items once their patterns are confirmed, which the next round does not wait for.
func (l *Lane) recheck(ctx context.Context, due []recheck) error {
	if l.removed.Load() {
		l.endRound(due)
		return nil
	}
	var (
		since time.Time
		held  []*ticket
	)
	for _, item := range due {
		since, held = earlierKnown(since, item.since), append(held, item.held...)
		if item.work == nil {
			l.setAside(errNoRoom, item.since, item.held...)
			continue
		}
		for _, q := range item.work.Requests {
			if q.Cause != "" {
				q.Cause += " again"
			}
			l.ask(item.held[0], q)
		}
	}
	l.spare(ctx, due)
	works := merge(due)
	if l.isWary() { // The keys that are known do not wait for a query that is likely to fail.
		var known, asked []*plan.Work
		for _, work := range works {
			k, a := work.Split()
			known, asked = append(known, k), append(asked, a)
		}
		works = slices.DeleteFunc(append(known, asked...), func(w *plan.Work) bool { return w == nil })
	}
	var waiting []*unconfirmed
	for _, work := range works {
		left, err := l.pass(ctx, work, write.Pass{Priority: write.Live, Revoked: true}, func() {})
		if err := l.settle(err, since, held...); err != nil {
			return err
		}
		for _, t := range held {
			l.ask(t, work.Requests...)
		}
		if left != nil {
			waiting = append(waiting, left)
		}
	}
	end := func(ctx context.Context) error {
		for _, left := range waiting {
			if err := l.settle(l.confirm(ctx, left), since, held...); err != nil {
				return err
			}
		}
		l.endRound(due)
		return nil
	}
	if len(waiting) == 0 {
		return end(ctx)
	}
	l.router.start(end)
	return nil
}

// spare takes out the keys that have nothing to load. After a failover of MySQL, what was stored may be from the old server.
func (l *Lane) spare(ctx context.Context, due []recheck) {
	var receipts []*write.Receipts
	for _, item := range due {
		if r := item.receipts; r != nil && r.Began.After(l.router.db.Settled(item.work.Rule)) {
			receipts = append(receipts, r)
		}
	}
	if len(receipts) > 0 && !l.isWary() {
		l.writer.Spare(ctx, receipts)
	}
}

func (l *Lane) endRound(due []recheck) {
	for _, item := range due {
		item.held.release()
		l.rechecks.room.free(item.room)
		l.telemetry.Rechecks.Sub(item.weight)
	}
	l.rechecks.endRound()
}

// merge joins work, so that a key which changed often is loaded once. Work from before the rule was bound again stays apart.
func merge(due []recheck) (merged []*plan.Work) {
	packed := 0
	for _, item := range due {
		packed += item.packed.count
	}
	for _, item := range due {
		if item.work == nil {
			continue
		}
		at := slices.IndexFunc(merged, func(w *plan.Work) bool { return w.Rule == item.work.Rule })
		if at < 0 {
			at, merged = len(merged), append(merged, &plan.Work{Rule: item.work.Rule, KeySet: plan.KeySet{Keys: make([]plan.Key, 0, packed)}})
		}
		// Deleting a key twice costs less than finding that it is there twice.
		merged[at].Keys = item.packed.appendTo(merged[at].Keys)
		merged[at].Repeat(item.work)
		packed -= item.packed.count
	}
	return merged
}
