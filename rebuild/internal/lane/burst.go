package lane

import (
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

const (
	// A burst is more than burstRepeats loads of keys that were already loaded in the same burstWindow.
	burstWindow, burstRepeats = 100 * time.Millisecond, 100
	// burstPause is how long the stream is held after a batch of a burst, so that the next has more to merge.
	burstPause = 30 * time.Millisecond
	// A batch with this many changes, or this late, is part of a backlog, and merges well as it is.
	backlogChanges, backlogLag = 1000, 250 * time.Millisecond
	// burstKeys is the most keys that a window remembers.
	burstKeys = 10_000
)

// burst notices when the same keys are rebuilt again and again. A worker that keeps
// up gets each change in a batch of its own, and would otherwise run a query for each.
type burst struct {
	mu      sync.Mutex
	window  time.Time
	loaded  map[string]struct{}
	repeats int
	// until is when the burst is over, unless it is seen to go on.
	until time.Time
}

// pause notes the work for some changes, and returns how long to wait after it before taking more.
func (b *burst) pause(now time.Time, changes []cdc.Change, works []*plan.Work) (wait time.Duration) {
	if n := len(changes); n == 0 || n >= backlogChanges || now.Sub(changes[n-1].Origin.Time) > backlogLag {
		return 0
	}
	for _, k := range works {
		if k.Rule.Rebuilds() && b.includes(now, &k.KeySet) {
			wait = burstPause
		}
	}
	return wait
}

func (b *burst) includes(now time.Time, set *plan.KeySet) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if now.Sub(b.window) > burstWindow {
		b.window, b.loaded, b.repeats = now, map[string]struct{}{}, 0
	}
	// Once the pauses work, most repeats are merged within a batch.
	if now.Before(b.until) {
		b.repeats += set.Merged
	}
	for _, k := range set.Keys {
		if _, again := b.loaded[k.Name]; again {
			b.repeats++
		} else if len(b.loaded) < burstKeys {
			b.loaded[k.Name] = struct{}{}
		}
	}
	if b.repeats > burstRepeats {
		b.until = now.Add(2 * burstWindow)
	}
	return now.Before(b.until)
}
