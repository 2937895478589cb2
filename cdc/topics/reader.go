package topics

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/reader"
)

// Status is what a [Reader] is doing: whether it is Reading or on Standby, its Fence, its last Mark and that mark's Doubts.
type Status = reader.Status

// Reader is a [cdc.Source] that follows the topics from its group's offsets, as one partition.
// Of the readers with one name, one reads and the others stand by. A new group starts at the topics' ends.
//
// It sends a mark at once and then twice a second. Marks are unproven until a heartbeat has shown how far the producer
// has got. For a message that cannot be read, and for those that were gone before they could be, it sends a [cdc.OpUnknown].
type Reader struct {
	options Options
	monitor *reader.Monitor
	metrics metrics
	running atomic.Bool
}

var _ cdc.Source = (*Reader)(nil)

// NewReader checks the options. It does not connect.
func NewReader(o Options) (*Reader, error) {
	if err := o.complete(); err != nil {
		return nil, err
	}
	if o.Name == "" || o.Group == "" {
		return nil, errors.New("topics: Options.Name or Options.Group is empty: set both, or use Follow to read without offsets")
	}
	r := &Reader{options: o, monitor: reader.NewMonitor(), metrics: newMetrics()}
	return r, errors.Join(r.monitor.Metrics.Register(o.Metrics), r.metrics.register(o.Metrics))
}

// Run implements [cdc.Source]. It waits for a server that is down. It fails on what only an operator can
// fix, such as a missing ACL or a topic in a form that cannot be used. It may be called again once it has returned.
func (r *Reader) Run(ctx context.Context, sink cdc.Sink) error {
	if r.running.Swap(true) {
		return errors.New("topics: this Reader is already running")
	}
	defer r.running.Store(false)
	return follow(ctx, r.options, r.monitor, r.metrics, sink)
}

// Ready reports whether the reader stands by, or has committed its offsets and is reading.
func (r *Reader) Ready() bool { return r.monitor.Ready() }

// Status says what the reader is doing.
func (r *Reader) Status() Status { return r.monitor.Status() }

// Follow is like [Reader.Run], but starts at the present, commits nothing, writes no
// dead letter and reads beside any other reader. Its first mark shows that reading has begun.
func Follow(ctx context.Context, o Options, sink cdc.Sink) error {
	if err := o.complete(); err != nil {
		return err
	}
	o.Group = ""
	return follow(ctx, o, reader.NewMonitor(), newMetrics(), sink)
}

type metrics struct {
	deadLetters prometheus.Counter
	backlog     prometheus.Gauge
}

func newMetrics() metrics {
	const prefix = "rebuilder_topics_"
	return metrics{
		deadLetters: prometheus.NewCounter(prometheus.CounterOpts{Name: prefix + "dead_letters_total", Help: "Messages of another producer that could not be decoded."}),
		backlog:     prometheus.NewGauge(prometheus.GaugeOpts{Name: prefix + "backlog_messages", Help: "Messages of another producer that this reader has yet to read."}),
	}
}

func (m *metrics) register(r prometheus.Registerer) error {
	if r == nil {
		return nil
	}
	return errors.Join(reader.Share(r, &m.deadLetters), reader.Share(r, &m.backlog))
}
