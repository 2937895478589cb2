// Package telemetry has what the parts tell an operator: metrics, warnings and the progress of commands.
package telemetry

import (
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rebuilder/rebuilder/internal/consistency"
)

// Metrics are a worker's series. Each vector's first label is the rule.
type Metrics struct {
	Keys, Queries, Fallbacks, Bigkeys, Uncacheable, Jobs, Verified, Wrong *prometheus.CounterVec
	Dirty, Found, LoaderCalls, Notified                                   *prometheus.CounterVec
	*gauges

	Changes, Losses, Drained prometheus.Counter
	Rechecks                 prometheus.Gauge
	Lag                      prometheus.Histogram
	Consistency              *consistency.Meter

	byRule []*prometheus.CounterVec
	shown  *shownGauges
}

// NewMetrics registers with nothing if registerer is nil.
func NewMetrics(registerer prometheus.Registerer) *Metrics {
	factory := promauto.With(registerer)
	var byRule []*prometheus.CounterVec
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		vec := factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append([]string{"rule"}, labels...))
		byRule = append(byRule, vec)
		return vec
	}
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	m := &Metrics{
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
		Consistency: consistency.NewMeter(),
	}
	m.byRule, m.gauges, m.shown = byRule, newGauges(), &shownGauges{}
	if m.Show(); registerer != nil {
		registerer.MustRegister(m.shown, m.Consistency)
	}
	return m
}

// Successor returns the metrics of a worker that is to replace this one. Its counters are the same, and its gauges are hidden until Show.
func (m *Metrics) Successor() *Metrics {
	next := *m
	next.gauges = newGauges()
	return &next
}

// Show puts these gauges in the place of those that are exported.
func (m *Metrics) Show() { m.shown.Store(m.gauges) }

// Forget removes a rule's counters.
func (m *Metrics) Forget(rule string) {
	for _, vec := range m.byRule {
		vec.DeletePartialMatch(prometheus.Labels{"rule": rule})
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
