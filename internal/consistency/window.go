package consistency

import "time"

const (
	// Period is the longest that a commit stays in a window. It stays for half of that at least.
	Period     = 5 * time.Minute
	slotLength = Period / 2
)

// Slot has the commits that were stored from a time on. That is zero for an empty one.
type Slot struct {
	Since time.Time
	Sample
}

// Window has the recent commits of all workers. Its times are by Redis's clock.
type Window struct{ Current, Previous Slot }

// advance drops what is too old, or from before the clock was set far back.
func (w *Window) advance(now time.Time) {
	if now.Sub(w.Current.Since).Abs() >= slotLength && !w.Current.Since.IsZero() {
		w.Current, w.Previous = Slot{}, w.Current
	}
	if now.Sub(w.Previous.Since).Abs() >= Period {
		w.Previous = Slot{}
	}
}

func (w *Window) add(s Sample, now time.Time) {
	if w.advance(now); w.Current.Since.IsZero() && !s.isEmpty() {
		w.Current.Since = now
	}
	w.Current.merge(s)
}

// Counts returns those of the commits that are recent at a time, and how long before that the first was stored.
func (w Window) Counts(now time.Time) (c Counts, period time.Duration) {
	w.advance(now)
	for _, slot := range []Slot{w.Current, w.Previous} {
		if !slot.Since.IsZero() {
			period = max(period, now.Sub(slot.Since))
		}
	}
	w.Current.merge(w.Previous.Sample)
	return w.Current.counts(), period
}
