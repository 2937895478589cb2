package audit

import (
	"maps"
	"math/bits"
	"slices"
	"time"
)

const (
	day = 24 * time.Hour
	// maxTTL keeps a TTL within what a Duration can hold.
	maxTTL = 100 * 365 * day

	// A window is a spike if it has at least spikeKeys keys, and spikeRatio times
	// what it would have if the group's keys expired evenly until then. Keys that
	// are written steadily stay under 1, and one load with ±10% of jitter under 6.
	spikeKeys  = 100
	spikeRatio = 12
	// maxWindows bounds a group's memory. A count is then short by at most 1 in 65 of its keys.
	maxWindows = 64
)

// window is a span of time, named by its start in seconds after the audit's.
// Its width grows with its distance, from a second to about a minute.
type window int64

func (w window) width() int64 { return 1 << min(max(bits.Len64(uint64(w))-7, 0), 6) }

func windowAt(after time.Duration) window {
	w := window(after / time.Second)
	return w - w%window(w.width())
}

// expiries finds the windows in which most of a group's keys expire, by Misra and Gries's summary.
type expiries struct {
	total   int64
	windows map[window]int64
}

func (e *expiries) add(after time.Duration) {
	e.total++
	e.count(windowAt(after), 1)
}

func (e *expiries) merge(from *expiries) {
	e.total += from.total
	for w, keys := range from.windows {
		e.count(w, keys)
	}
}

func (e *expiries) count(w window, keys int64) {
	if e.windows == nil {
		e.windows = map[window]int64{}
	}
	if e.windows[w] += keys; len(e.windows) <= maxWindows {
		return
	}
	least := slices.Min(slices.Collect(maps.Values(e.windows)))
	for w := range e.windows {
		if e.windows[w] -= least; e.windows[w] == 0 {
			delete(e.windows, w)
		}
	}
}

// spikes returns how many keys expire in spikes, and the window with the most.
func (e *expiries) spikes() (keys int64, worst window) {
	for _, w := range slices.Sorted(maps.Keys(e.windows)) {
		count := e.windows[w]
		if count >= spikeKeys && float64(count)*float64(w) >= spikeRatio*float64(e.total*w.width()) {
			if keys == 0 || count > e.windows[worst] {
				worst = w
			}
			keys += count
		}
	}
	return keys, worst
}

var binLimits = [...]time.Duration{
	time.Minute, 5 * time.Minute, 15 * time.Minute, 30 * time.Minute, time.Hour, 2 * time.Hour, 6 * time.Hour, day, 7 * day,
}

// histogram counts keys by when they expire.
type histogram [len(binLimits) + 1]int64

func (h *histogram) add(after time.Duration) {
	i, _ := slices.BinarySearch(binLimits[:], after)
	h[i]++
}

func (h *histogram) bins() []Bin {
	bins := make([]Bin, len(h))
	for i, keys := range h {
		bins[i].Keys = keys
		if i < len(binLimits) {
			bins[i].WithinSeconds = int64(binLimits[i] / time.Second)
		}
	}
	return bins
}
