package outage

import "sync"

// Rounds lets many callers share each round of some work, which one goroutine does.
type Rounds struct {
	due chan struct{}

	mu sync.Mutex
	// next is closed at the end of the next round to begin.
	next chan struct{}
}

// NewRounds returns rounds of which none has been asked for.
func NewRounds() *Rounds { return &Rounds{due: make(chan struct{}, 1), next: make(chan struct{})} }

// Ask returns a channel that is closed at the end of a round which begins after the call.
func (r *Rounds) Ask() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	Signal(r.due)
	return r.next
}

// Due wakes the goroutine when a round has been asked for.
func (r *Rounds) Due() <-chan struct{} { return r.due }

// Begin begins a round, which answers all who have asked so far once end is called.
func (r *Rounds) Begin() (end func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case <-r.due:
	default:
	}
	done := r.next
	r.next = make(chan struct{})
	return func() { close(done) }
}
