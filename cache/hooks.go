package cache

import "time"

// Outcome says how the read of one key ended. There are few, so it suits a metric's label.
type Outcome string

// The outcomes of a read.
const (
	// Hit is a value that was in Redis.
	Hit Outcome = "hit"
	// Filtered is a key that the bloom filter denied.
	Filtered Outcome = "filtered"
	// CachedNotFound is a key for which an earlier load found no row.
	CachedNotFound Outcome = "cached_not_found"
	// Loaded is a key that this read loaded under its lease.
	Loaded Outcome = "loaded"
	// Shared is a key that another read loaded, in this process or another.
	Shared Outcome = "shared"
	// Direct is a key that this read loaded without a lease, and did not store.
	Direct Outcome = "direct"
	// Overloaded is a key that got the fallback or ErrOverloaded.
	Overloaded Outcome = "overloaded"
	// Blocked is a key that got ErrTooManyMisses.
	Blocked Outcome = "blocked"
	// Failed is a key that got any other error.
	Failed Outcome = "failed"
)

// Hooks report what a client does, for metrics. Each may be nil. They are called
// from many goroutines, must return quickly, and must not call the client.
type Hooks struct {
	// Read is called once for each key that is read, with the name of its rule.
	Read func(rule string, outcome Outcome)
	// Load is called after each call of a loader. Finding no row is no error.
	Load func(rule string, took time.Duration, err error)
	// Error is called when Redis fails or a refresh panics. Reads carry on, so
	// this is usually the only report.
	Error func(err error)
	// Breaker is called when the breaker opens, and when it closes again. On a
	// cluster, that is when the first master's opens and when the last closes.
	Breaker func(open bool)
}

func (h *Hooks) read(rule string, outcome Outcome) {
	if h.Read != nil {
		h.Read(rule, outcome)
	}
}

func (h *Hooks) load(rule string, began time.Time, err error) {
	if h.Load != nil {
		h.Load(rule, time.Since(began), err)
	}
}

func (h *Hooks) error(err error) {
	if h.Error != nil {
		h.Error(err)
	}
}

func (h *Hooks) breaker(open bool) {
	if h.Breaker != nil {
		h.Breaker(open)
	}
}
