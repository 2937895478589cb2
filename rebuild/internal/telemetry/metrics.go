// Package telemetry has what the parts tell an operator: metrics, warnings and the progress of commands.
package telemetry

import (
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics are a worker's series. Each vector's first label is the rule.
type Metrics struct {
	Keys, Queries, Fallbacks, Bigkeys, Uncacheable, Jobs, Verified, Wrong *prometheus.CounterVec
	Dirty, Found, LoaderCalls, Notified                                   *prometheus.CounterVec
	Watermark, Missing, Unmet, Broken, Misfits, Aside, Pending            *prometheus.GaugeVec
	BloomAnswering, BloomFill, BloomRate, BloomBytes                      *prometheus.GaugeVec
	IndexReady, IndexNames, IndexBytes                                    *prometheus.GaugeVec

	Changes, Losses, Drained prometheus.Counter
	Rechecks                 prometheus.Gauge
	Lag                      prometheus.Histogram
}

// NewMetrics registers with nothing if registerer is nil.
func NewMetrics(registerer prometheus.Registerer) *Metrics {
	factory := promauto.With(registerer)
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append([]string{"rule"}, labels...))
	}
	gauges := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return factory.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, append([]string{"rule"}, labels...))
	}
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return &Metrics{
		Keys:        counters("rebuilder_keys_total", "Dirty keys handled, rechecks included, by outcome: deleted, rebuilt or patched.", "outcome"),
		Dirty:       counters("rebuilder_dirty_keys_total", "Keys that changes made dirty, without rechecks."),
		Found:       counters("rebuilder_found_keys_total", "Dirty keys that were in Redis, without rechecks."),
		Queries:     counters("rebuilder_queries_total", "Queries that loaded or looked up keys."),
		LoaderCalls: counters("rebuilder_loader_calls_total", "Calls of the application's loader, by outcome: answered or failed.", "outcome"),
		Notified:    counters("rebuilder_notify_messages_total", "Messages for the rule's notify channel, by outcome: published or refused.", "outcome"),
		Fallbacks:   counters("rebuilder_fallbacks_total", "Keys deleted because a rebuild did not finish, by reason: slow, mysql, loader, redis or refused.", "reason"),
		Bigkeys:     counters("rebuilder_bigkeys_total", "Values stored that are bigkeys."),
		Uncacheable: counters("rebuilder_uncacheable_total", "Keys deleted because they have no value to store, by reason: several_rows, too_big, query_failed or no_entry.", "reason"),
		Jobs:        counters("rebuilder_jobs_total", "Sweeps and other background jobs finished.", "kind"),
		Verified:    counters("rebuilder_verified_keys_total", "Keys that continuous verification compared with MySQL."),
		Wrong:       counters("rebuilder_wrong_keys_total", "Keys that continuous verification found wrong."),

		Watermark: gauges("rebuilder_watermark_timestamp_seconds", "The time, by MySQL's clock, before which every commit is in Redis; 0 while unknown."),
		Missing:   gauges("rebuilder_evidence_missing", "1 while the watermark waits for this evidence.", "evidence"),
		Unmet:     gauges("rebuilder_rule_unmet", "1 if many of the rule's keys were dirty, and none was ever in Redis."),
		Misfits:   gauges("rebuilder_rule_misfit_tables", "Tables that do not fit the rule or are hidden from the user, while its others go on."),
		Broken:    gauges("rebuilder_rule_broken", "1 while the rule does not fit its tables."),
		Aside:     gauges("rebuilder_rule_aside", "1 while the rule is set aside, until it has caught up."),
		Pending:   gauges("rebuilder_job_pending", "1 while a sweep or other background job is asked for or running.", "kind"),

		BloomAnswering: gauges("rebuilder_bloom_answering", "0 while the filter answers unknown for every key."),
		BloomFill:      gauges("rebuilder_bloom_fill_ratio", "The share of the filter's bits that are set."),
		BloomRate:      gauges("rebuilder_bloom_false_positive_ratio", "The filter's estimated share of false positives."),
		BloomBytes:     gauges("rebuilder_bloom_bytes", "The size of the filter."),

		IndexReady: gauges("rebuilder_index_ready", "0 while the rule's keys with a * are found by walks of Redis, and not in this worker's index."),
		IndexNames: gauges("rebuilder_index_names", "The rule's names in this worker's index."),
		IndexBytes: gauges("rebuilder_index_bytes", "What those names count towards limits.index_bytes."),

		Changes: counter("rebuilder_changes_applied_total", "Changes that have had their first pass."),
		Losses:  counter("rebuilder_redis_losses_total", "Times that a Redis master was seen to have restarted, failed over or been emptied."),
		Drained: counter("rebuilder_drained_members_total", "Members removed from bigkeys that were set aside."),
		Rechecks: factory.NewGauge(prometheus.GaugeOpts{
			Name: "rebuilder_recheck_keys", Help: "Keys that wait for their recheck.",
		}),
		Lag: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "rebuilder_apply_lag_seconds", Help: "From the commit of a batch's first change to the end of its first pass.",
			Buckets: prometheus.ExponentialBuckets(0.001, 2, 18),
		}),
	}
}

// Rule is the metrics and the log of one rule.
type Rule struct {
	*Metrics
	Name string
	Log  *slog.Logger
	// warned holds the warnings that have been given.
	warned sync.Map
}

// Rule returns the telemetry of the rule with this name.
func (m *Metrics) Rule(name string, log *slog.Logger) *Rule {
	return &Rule{Metrics: m, Name: name, Log: log.With("rule", name)}
}

// Counter returns the rule's series of a vector. Asking for it starts it at zero, so that its first rise shows in a rate.
func (r *Rule) Counter(of *prometheus.CounterVec, labels ...string) prometheus.Counter {
	return of.WithLabelValues(append([]string{r.Name}, labels...)...)
}

// Gauge returns the rule's series of a vector.
func (r *Rule) Gauge(of *prometheus.GaugeVec, labels ...string) prometheus.Gauge {
	return of.WithLabelValues(append([]string{r.Name}, labels...)...)
}

// WarnOnce logs a message only the first time.
func (r *Rule) WarnOnce(message string, args ...any) {
	if _, warned := r.warned.LoadOrStore(message, true); !warned {
		r.Log.Warn(message, args...)
	}
}
