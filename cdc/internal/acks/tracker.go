// Package acks tracks how far a source may save its position, when batches
// are acknowledged late and out of order.
package acks

import (
	"context"
	"sync"
	"sync/atomic"
)

// runs numbers the trackers.
var runs atomic.Uint64

// Tracker holds the positions of the batches under way. The zero value is ready to use.
// It grows with those that are not acknowledged, however many follow them.
type Tracker[P any] struct {
	mu sync.Mutex
	// last ends a list of the batches that are not acknowledged.
	last    *entry[P]
	run     uint64
	safe    P
	hasSafe bool
	settled chan struct{}
}

type entry[P any] struct {
	// position is that after this batch, and after the acknowledged ones that follow it.
	position   P
	acked      bool
	prev, next *entry[P]
}

// Run returns the Run of the tracker's batches.
func (t *Tracker[P]) Run() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.run == 0 {
		t.run = runs.Add(1)
	}
	return t.run
}

// Open records a batch after which reading would resume at position, and
// returns the function that acknowledges it.
func (t *Tracker[P]) Open(position P) (ack func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := &entry[P]{position: position, prev: t.last}
	if t.last = e; e.prev == nil {
		t.settled = make(chan struct{})
	} else {
		e.prev.next = e
	}
	return func() { t.ack(e) }
}

func (t *Tracker[P]) ack(e *entry[P]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e.acked {
		return
	}
	if e.prev == nil {
		t.safe, t.hasSafe = e.position, true
	} else {
		e.prev.position, e.prev.next = e.position, e.next
	}
	if e.next != nil {
		e.next.prev = e.prev
	} else if t.last = e.prev; t.last == nil {
		close(t.settled)
	}
	*e = entry[P]{acked: true}
}

// Safe returns the position that ends the unbroken run of acknowledged batches.
func (t *Tracker[P]) Safe() (position P, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.safe, t.hasSafe
}

// Wait blocks until no batch is under way, or ctx ends.
func (t *Tracker[P]) Wait(ctx context.Context) error {
	t.mu.Lock()
	settled := t.settled
	t.mu.Unlock()
	if settled == nil {
		return nil
	}
	select {
	case <-settled:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
