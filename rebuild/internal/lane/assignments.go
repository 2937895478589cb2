package lane

import (
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/internal/state"
)

// assignments tells when a partition has come to this worker from another.
type assignments struct {
	mu   sync.Mutex
	seen map[state.Partition]time.Time
	// gained is when one of each server last did.
	gained map[string]time.Time
}

func (a *assignments) saw(partition state.Partition) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.seen == nil {
		a.seen = map[state.Partition]time.Time{}
	}
	a.seen[partition] = time.Now()
}

// isGained reports whether a partition has been silent for longer than marks allow.
// Of the partitions that arrive together, it does so only for the first.
func (a *assignments) isGained(partition state.Partition) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if time.Since(a.seen[partition]) < 3*time.Second || time.Since(a.gained[partition.Server]) < time.Second {
		return false
	}
	if a.gained == nil {
		a.gained = map[string]time.Time{}
	}
	a.gained[partition.Server] = time.Now()
	return true
}
