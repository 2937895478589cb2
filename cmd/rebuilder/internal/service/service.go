package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog"
	"github.com/rebuilder/rebuilder/cdc/kafka"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/connect"
	"github.com/rebuilder/rebuilder/internal/outage"
)

// Role says which halves of the service a process runs. Only All works without Kafka.
type Role string

// The roles.
const (
	All    Role = "all"
	Reader Role = "reader"
	Worker Role = "worker"
)

// Options says what to run.
type Options struct {
	Config  *config.Config
	Role    Role
	Version string
}

// service is one running process.
type service struct {
	Options
	registry *prometheus.Registry

	// These are set as they start.
	parts    atomic.Pointer[Parts]
	reader   atomic.Pointer[binlog.Reader]
	consumer atomic.Pointer[kafka.Consumer]
	draining atomic.Bool
}

// Run runs the service until ctx ends, then drains it and returns nil. It waits for servers that are down.
func Run(ctx context.Context, o Options) error {
	s := &service{Options: o, registry: newRegistry(o)}
	stopServing, err := s.serve()
	if err != nil {
		return err
	}
	defer stopServing()
	slog.Info("starting", "version", o.Version, "name", o.Config.Name, "role", o.Role, "rules", len(o.Config.Rules), "listen", o.Config.Listen)
	defer context.AfterFunc(ctx, func() {
		s.draining.Store(true)
		slog.Info("draining")
	})()

	return unlessStopped(ctx, s.run(ctx))
}

func (s *service) run(ctx context.Context) error {
	// A reader applies nothing, and a watermark of 0 from it would be misleading.
	var workerMetrics prometheus.Registerer
	if s.Role != Reader {
		workerMetrics = s.registry
	}
	parts, err := open(ctx, &Parts{Config: s.Config, serving: true}, workerMetrics, waitFor)
	if err != nil {
		return err
	}
	defer parts.Close() //nolint:errcheck // All that had to be saved has been.
	if err := s.checkRules(ctx, parts); err != nil {
		return err
	}
	s.parts.Store(parts)
	if s.Config.Kafka == nil {
		return s.work(ctx, parts, func() {})
	}

	group, ctx := errgroup.WithContext(ctx)
	// Nothing is published before the rules have passed every check, unless that would mean waiting for Redis.
	mayPublish, allow := context.WithCancel(ctx)
	defer allow()
	if s.Role == Reader {
		allow()
	} else {
		group.Go(func() error { return s.work(ctx, parts, allow) })
	}
	if s.Role != Worker {
		group.Go(func() error {
			if <-mayPublish.Done(); ctx.Err() != nil {
				return nil
			}
			return s.publish(ctx, parts)
		})
	}
	return group.Wait()
}

// checkRules refuses the rules that do not fit their tables, unless Redis shows that they have run before.
func (s *service) checkRules(ctx context.Context, parts *Parts) error {
	mistakes := parts.Plan.Mistakes()
	if len(mistakes) == 0 {
		return nil
	}
	asking, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	switch err := s.Config.PlaceError(parts.Worker.CheckRules(asking)); {
	case isMistake(err):
		return err
	case err != nil && s.Role != Reader: // A reader may have no way to Redis, and leaves the judgement to the workers.
		return s.Config.Place(mistakes)
	}
	slog.Warn("starting with rules that do not fit their tables; they go on when they do", "cause", mistakes[0].Message)
	return nil
}

// waitFor repeats a call while its server is down. A refused login is not an outage.
func waitFor(ctx context.Context, server string, call func() error) error {
	return outage.New(server, slog.Default()).Retry(ctx, func() error {
		const databaseDenied, accessDenied = 1044, 1045
		err := call()
		refusal, _ := errors.AsType[*mysql.MySQLError](err)
		switch {
		case isMistake(err):
			return outage.Permanent(err)
		case refusal != nil && (refusal.Number == databaseDenied || refusal.Number == accessDenied), redis.IsAuthError(err):
			return outage.Permanent(fmt.Errorf("%s refused the login: %w; check the user and the password in the config", server, err))
		}
		return err
	})
}

func (s *service) newReader(parts *Parts, positions cdc.Positions) (*binlog.Reader, error) {
	o := parts.Binlog()
	o.Positions, o.Metrics = positions, s.registry
	reader, err := binlog.NewReader(o)
	s.reader.Store(reader)
	return reader, err
}

func (s *service) kafkaOptions() kafka.Options {
	o := connect.Kafka(s.Config)
	o.Metrics = s.registry
	return o
}

// publish carries changes from the binlog to Kafka.
func (s *service) publish(ctx context.Context, parts *Parts) error {
	publisher, err := kafka.NewPublisher(s.kafkaOptions())
	if err != nil {
		return err
	}
	defer publisher.Close() //nolint:errcheck // It is always nil.
	reader, err := s.newReader(parts, publisher)
	if err != nil {
		return err
	}
	return reader.Run(ctx, publisher)
}

// work applies changes to Redis. It calls unblock once it is prepared, or finds Redis down.
func (s *service) work(ctx context.Context, parts *Parts, unblock func()) error {
	err := waitFor(ctx, connect.RedisName(s.Config), func() error {
		warming, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		err := connect.Warm(warming, parts.Redis)
		if err != nil && !redis.IsAuthError(err) {
			unblock()
		}
		return err
	})
	if err == nil && s.Config.Kafka != nil {
		err = checkGroup(ctx, parts)
	}
	if err == nil {
		err = parts.Config.PlaceError(parts.Worker.Prepare(ctx))
	}
	if err != nil {
		return err
	}
	unblock()
	source, err := s.source(parts)
	if err != nil {
		return err
	}
	return parts.Worker.Run(ctx, source)
}

func (s *service) source(parts *Parts) (cdc.Source, error) {
	if s.Config.Kafka == nil {
		return s.newReader(parts, parts.Worker.Positions())
	}
	consumer, err := kafka.NewConsumer(s.kafkaOptions())
	s.consumer.Store(consumer)
	return consumer, err
}

// unready says why the process is not ready, or returns "".
func (s *service) unready() string {
	reader, consumer := s.reader.Load(), s.consumer.Load()
	switch {
	case s.draining.Load():
		return "draining"
	case s.Role != Worker && (reader == nil || !reader.Ready()):
		return "the reader is not reading yet"
	case s.Role != Reader && s.Config.Kafka != nil && (consumer == nil || !consumer.Ready()):
		return "no changes have come through Kafka yet"
	}
	return ""
}
