package lane

import (
	"sync"
	"time"
)

// assignments tells when a partition has come to this worker from another.
type assignments struct {
	mu   sync.Mutex
	seen map[int]time.Time
	// gained is when one last did.
	gained time.Time
}

func (a *assignments) saw(partition int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.seen == nil {
		a.seen = map[int]time.Time{}
	}
	a.seen[partition] = time.Now()
}

// isGained reports whether a partition has been silent for longer than marks allow.
// Of the partitions that arrive together, it does so only for the first.
func (a *assignments) isGained(partition int) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if time.Since(a.seen[partition]) < 3*time.Second || time.Since(a.gained) < time.Second {
		return false
	}
	a.gained = time.Now()
	return true
}
