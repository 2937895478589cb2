package service

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/kafka"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/connect"
	"github.com/rebuilder/rebuilder/internal/outage"
)

// latePause is the time between two tries of a server that has come up late, and cannot be read.
const latePause = 5 * time.Second

// sourceFunc lets a function be a [cdc.Source].
type sourceFunc func(context.Context, cdc.Sink) error

func (f sourceFunc) Run(ctx context.Context, sink cdc.Sink) error { return f(ctx, sink) }

// stream is this process's share of the way that one server's changes take.
type stream struct {
	server  config.MySQL
	metrics prometheus.Registerer

	// These are set as they start.
	reader   atomic.Pointer[reader]
	consumer atomic.Pointer[kafka.Consumer]
}

func newStream(server config.MySQL, metrics prometheus.Registerer) *stream {
	if server.Name != "" {
		metrics = prometheus.WrapRegistererWith(prometheus.Labels{"server": server.Name}, metrics)
	}
	return &stream{server: server, metrics: metrics}
}

// read returns the server's reader.
func (s *stream) read(parts *Parts, positions cdc.Positions) (cdc.Source, error) {
	at := parts.Servers.Index(s.server.Name)
	server := parts.Servers[at]
	reader, err := parts.newReader(server, positions, s.metrics)
	if err != nil {
		return nil, err
	}
	s.reader.Store(&reader)
	return sourceFunc(func(ctx context.Context, sink cdc.Sink) error {
		if parts.silences[at] != nil {
			return s.server.Blame(readLate(ctx, server, reader, sink))
		}
		return s.server.Blame(reader.Run(ctx, sink))
	}), nil
}

// readLate reads a server that did not answer at the start. The others' changes are
// flowing by the time that it does, so a fault in its setup must not end the process.
func readLate(ctx context.Context, server connect.Server, reader cdc.Source, sink cdc.Sink) error {
	var sinkFailed atomic.Bool
	watched := cdc.SinkFunc(func(ctx context.Context, batch cdc.Batch) error {
		err := sink.Apply(ctx, batch)
		sinkFailed.CompareAndSwap(false, err != nil)
		return err
	})
	for told := ""; ; {
		err := reader.Run(ctx, watched)
		if err == nil || sinkFailed.Load() || errors.Is(err, cdc.ErrInUse) {
			return err
		}
		if err.Error() != told {
			told = err.Error()
			server.Logger().Error(connect.MySQLName(server.MySQL)+" answers, but cannot be read", "error", err)
		}
		if _ = outage.Sleep(ctx, latePause); ctx.Err() != nil {
			return nil
		}
	}
}

func (s *stream) kafka(cfg *config.Config) kafka.Options {
	o := connect.Kafka(cfg, s.server)
	o.Metrics = s.metrics
	return o
}

// publish carries changes from the reader to Kafka.
func (s *stream) publish(ctx context.Context, parts *Parts) error {
	publisher, err := kafka.NewPublisher(s.kafka(parts.Config))
	if err != nil {
		return err
	}
	defer publisher.Close() //nolint:errcheck // It is always nil.
	reader, err := s.read(parts, publisher)
	if err != nil {
		return err
	}
	return reader.Run(ctx, publisher)
}

// source returns where the worker gets the server's changes.
func (s *stream) source(parts *Parts) (cdc.Source, error) {
	if parts.Config.Kafka == nil {
		return s.read(parts, parts.Worker.PositionsOf(s.server.Name))
	}
	consumer, err := kafka.NewConsumer(s.kafka(parts.Config))
	s.consumer.Store(consumer)
	return consumer, err
}

const notReading = "the reader is not reading yet"

// unready says which of the parts that the process runs is not ready, or returns "".
func (s *stream) unready(reads, consumes bool) string {
	reader, consumer := s.reader.Load(), s.consumer.Load()
	switch {
	case reads && (reader == nil || !(*reader).Ready()):
		return s.server.About(notReading)
	case consumes && (consumer == nil || !consumer.Ready()):
		return s.server.About("no changes have come through Kafka yet")
	}
	return ""
}
