package consistency

import (
	"math"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
)

// Metrics is the [prometheus.Collector] of a meter.
type Metrics struct {
	delays, commits, resolution *prometheus.Desc

	mu sync.Mutex
	// total has the rises of the window's counts, and its last resolution. observed is the histogram's count.
	total    Counts
	observed int64
}

func newMetrics() Metrics {
	return Metrics{
		delays: prometheus.NewDesc("rebuilder_consistency_seconds",
			"From a commit until its keys were right in Redis. A commit is observed again if more of its keys turn out to be later.", nil, nil),
		commits: prometheus.NewDesc("rebuilder_consistency_commits_total",
			"The commits in rebuilder_consistency_seconds, each counted once over all workers.", nil, nil),
		resolution: prometheus.NewDesc("rebuilder_consistency_resolution_seconds",
			"The coarsest recent commit time. The buckets of rebuilder_consistency_seconds up to this say nothing.", nil, nil),
	}
}

// observe counts the difference that some commits have made to the window.
// A bucket cannot fall, so one that was there and is now later is observed again.
func (m *Metrics) observe(before, after Counts) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var late int64
	for limit := Classes - 2; limit >= 0; limit-- {
		late = max(late, after.Late[limit]-before.Late[limit])
		m.total.Late[limit] += late
	}
	added := max(0, after.Commits-before.Commits)
	m.total.Commits += added
	m.observed += max(added, late)
	m.total.Resolution = after.Resolution
}

// Describe implements [prometheus.Collector].
func (m *Metrics) Describe(to chan<- *prometheus.Desc) {
	to <- m.delays
	to <- m.commits
	to <- m.resolution
}

// Collect implements [prometheus.Collector]. A sample keeps only classes, so the histogram has no sum.
func (m *Metrics) Collect(to chan<- prometheus.Metric) {
	m.mu.Lock()
	total, observed := m.total, m.observed
	m.mu.Unlock()
	buckets := map[float64]uint64{}
	for i, limit := range Limits() {
		buckets[limit.Seconds()] = uint64(observed - total.Late[i])
	}
	to <- prometheus.MustNewConstHistogram(m.delays, uint64(observed), math.NaN(), buckets)
	to <- prometheus.MustNewConstMetric(m.commits, prometheus.CounterValue, float64(total.Commits))
	to <- prometheus.MustNewConstMetric(m.resolution, prometheus.GaugeValue, total.Resolution.Seconds())
}
