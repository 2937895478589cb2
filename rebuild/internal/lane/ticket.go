package lane

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/state"
)

// ticket stands for a batch. Whatever has yet to be done or stored for the batch holds it, and the last release acknowledges the batch.
type ticket struct {
	ack       func()
	partition state.Partition
	// run is the batch's, and number its place among all that the router has had.
	run, number uint64
	// since is no later than any of its changes. It is zero if that is not known.
	since time.Time
	// exact says that all its changes were behind an exact fence.
	exact bool
	holds atomic.Int32
	// asked says that it has led to a request.
	asked atomic.Bool
}

// newTicket returns one that the caller holds.
func newTicket(batch cdc.Batch, partition state.Partition, number uint64) *ticket {
	t := &ticket{ack: batch.Ack, partition: partition, run: batch.Run, number: number, exact: true}
	if batch.Mark != nil {
		t.since = batch.Mark.Since
	}
	for i := range batch.Changes {
		origin := &batch.Changes[i].Origin
		t.since, t.exact = earlierKnown(t.since, origin.Time), t.exact && origin.Exact
	}
	return t.hold()
}

// earlierKnown returns the earlier of two times, and passes over one that is zero.
func earlierKnown(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func (t *ticket) hold() *ticket {
	t.holds.Add(1)
	return t
}

func (t *ticket) release() {
	if t.holds.Add(-1) == 0 {
		t.ack()
	}
}

// tickets are held until one thing is done. Of each run only the first is kept, since that keeps the position back for the rest.
type tickets []*ticket

// keep takes over holds.
func (held *tickets) keep(more ...*ticket) {
	for _, t := range more {
		at := -1
		if t.run != 0 {
			at = slices.IndexFunc(*held, func(have *ticket) bool { return have.run == t.run })
		}
		if at < 0 {
			*held = append(*held, t)
			continue
		}
		if t.number < (*held)[at].number {
			t, (*held)[at] = (*held)[at], t
		}
		t.release()
	}
}

func (held *tickets) release() {
	for _, t := range *held {
		t.release()
	}
	*held = nil
}
