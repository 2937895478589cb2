//go:build !byaddress

package chaos_test

import (
	"fmt"
	"slices"

	"github.com/stretchr/testify/assert"
)

// gcPercent has the members collect garbage often, so that what was live at the last run is recent.
const gcPercent = 20

// footprint is what a process holds on to.
type footprint struct {
	Goroutines float64
	// Heap is what was live at the collector's last run, with the binary's untouched headroom.
	Heap float64
}

func (f footprint) String() string {
	return fmt.Sprintf("%.0f goroutines and %.1f MB of live heap", f.Goroutines, f.Heap/1e6)
}

func (f footprint) minus(other footprint) footprint {
	return footprint{f.Goroutines - other.Goroutines, f.Heap - other.Heap}
}

func (f footprint) exceeds(limit footprint) bool {
	return f.Goroutines > limit.Goroutines || f.Heap > limit.Heap
}

func (w *world) footprint(m *member) footprint {
	return footprint{m.Metric(w.t, "go_goroutines"), m.Metric(w.t, "go_memstats_next_gc_bytes") * 100 / (100 + gcPercent)}
}

// growth has the footprints of the veterans, before the first round and after each.
type growth map[*member][]footprint

func (g growth) sample(w *world) {
	for _, m := range w.choose(func(m *member) bool { return m.veteran }) {
		g[m] = append(g[m], w.footprint(m))
	}
}

// trend is a process's median footprint in each third of a run.
type trend struct {
	Process string
	Thirds  [3]footprint
}

// quantile takes goroutines and heap each by itself.
func quantile(samples []footprint, q float64) footprint {
	var goroutines, heap []float64
	for _, s := range samples {
		goroutines, heap = append(goroutines, s.Goroutines), append(heap, s.Heap)
	}
	slices.Sort(goroutines)
	slices.Sort(heap)
	at := int(q * float64(len(samples)-1))
	return footprint{goroutines[at], heap[at]}
}

// third returns the first, the middle or the last. It is never empty.
func third(samples []footprint, n int) []footprint {
	from := n * len(samples) / 3
	return samples[from:max(from+1, (n+1)*len(samples)/3)]
}

// rise is how far the least of the last third is above the most of the first. A process that goes up and down with its
// role, or fills its pools early on, has none. A leak has some. It is zero for a run too short to tell.
func rise(samples []footprint) footprint {
	if len(samples) < 15 {
		return footprint{}
	}
	return quantile(third(samples, 2), 0).minus(quantile(third(samples, 0), 1))
}

func trendSlack(addedPartitions float64) footprint { return footprint{10 + 3*addedPartitions, 4e6} }

// check compares the veterans with how they began, and judges their trend. The slack covers a standby that has
// become the reader, a share of the added partitions, and pools of connections that have filled.
func (g growth) check(w *world) (trends []trend) {
	var added float64
	for _, s := range w.mysqls {
		added += float64(s.partitions - firstPartitions)
	}
	for _, m := range w.choose(func(m *member) bool { return m.veteran }) {
		samples, now := g[m], footprint{}
		awaitNone(w.t, "goroutines to end and memory to be freed", func() []string {
			if now = w.footprint(m); now.minus(samples[0]).exceeds(footprint{20 + 3*added, 16e6}) {
				return []string{fmt.Sprintf("the %s began with %v, and has %v", m.role, samples[0], now)}
			}
			return nil
		})
		t := trend{Process: m.role}
		for n := range t.Thirds {
			t.Thirds[n] = quantile(third(samples, n), 0.5)
		}
		w.t.Logf("the %s that ran throughout began with %v, and ends with %v; the medians of the thirds are %v", m.role, samples[0], now, t.Thirds)
		assert.False(w.t, rise(samples).exceeds(trendSlack(added)), "the %s keeps growing: %v", m.role, samples)
		trends = append(trends, t)
	}
	return trends
}
