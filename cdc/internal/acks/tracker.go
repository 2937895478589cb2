// Package acks tracks how far a source may save its position, when batches
// are acknowledged late and out of order.
package acks

import (
	"context"
	"sync"
)

// Tracker holds the positions of the batches under way. The zero value is ready to use.
type Tracker[P any] struct {
	mu      sync.Mutex
	open    []*entry[P]
	safe    P
	hasSafe bool
	settled chan struct{}
}

type entry[P any] struct {
	position P
	acked    bool
}

// Open records a batch after which reading would resume at position, and
// returns the function that acknowledges it.
func (t *Tracker[P]) Open(position P) (ack func()) {
	e := &entry[P]{position: position}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.open) == 0 {
		t.settled = make(chan struct{})
	}
	t.open = append(t.open, e)
	return func() { t.ack(e) }
}

func (t *Tracker[P]) ack(e *entry[P]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e.acked {
		return
	}
	e.acked = true
	for len(t.open) > 0 && t.open[0].acked {
		t.safe, t.hasSafe = t.open[0].position, true
		t.open[0] = nil
		t.open = t.open[1:]
	}
	if len(t.open) == 0 {
		close(t.settled)
	}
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
