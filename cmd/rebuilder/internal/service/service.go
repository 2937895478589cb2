package service

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/connect"
	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/rebuild"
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

	// Reloads has a value whenever the file at ConfigPath is to be read again. LogLevel is then set from it.
	Reloads    <-chan os.Signal
	ConfigPath string
	LogLevel   *slog.LevelVar
}

// service is one running process.
type service struct {
	Options
	registry *prometheus.Registry
	reloader *reloader
	// streams is in the order of the config's servers.
	streams []*stream

	// parts is set once the rules are bound, and again by each reload.
	parts    atomic.Pointer[Parts]
	draining atomic.Bool
}

// Run runs the service until ctx ends, then drains it and returns nil. It waits for servers that are down.
func Run(ctx context.Context, o Options) error {
	s := &service{Options: o, registry: newRegistry(o)}
	s.reloader = newReloader(o, s.registry)
	for _, server := range o.Config.MySQL {
		s.streams = append(s.streams, newStream(server, s.registry))
	}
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
	defer s.reloader.listen(ctx)()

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
	defer func() { _ = cmp.Or(s.parts.Load(), parts).Close() }() // All that had to be saved has been.
	if err := s.checkRules(ctx, parts); err != nil {
		return err
	}
	s.parts.Store(parts)
	relay := rebuild.NewRelay(parts.Worker)
	defer s.reloader.apply(ctx, func(ctx context.Context, cfg *config.Config) error { return s.replace(ctx, relay, cfg) })()
	if s.Config.Kafka == nil {
		return s.work(ctx, parts, relay, func() {})
	}

	group, ctx := errgroup.WithContext(ctx)
	// Nothing is published before the rules have passed every check, unless that would mean waiting for Redis.
	mayPublish, allow := context.WithCancel(ctx)
	defer allow()
	if s.Role == Reader {
		allow()
	} else {
		group.Go(func() error { return s.work(ctx, parts, relay, allow) })
	}
	if s.Role == Worker {
		return group.Wait()
	}
	for _, stream := range s.streams {
		group.Go(func() error {
			if <-mayPublish.Done(); ctx.Err() != nil {
				return nil
			}
			return stream.publish(ctx, parts)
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
	switch err := parts.Config.PlaceError(parts.Worker.CheckRules(asking)); {
	case isMistake(err):
		return err
	case err != nil && s.Role != Reader: // A reader may have no way to Redis, and leaves the judgement to the workers.
		return parts.Config.Place(mistakes)
	}
	slog.Warn("starting with rules that do not fit their tables; they go on when they do", "cause", mistakes[0].Message)
	return nil
}

// work applies changes to Redis. It calls unblock once it is prepared, or finds Redis down.
func (s *service) work(ctx context.Context, parts *Parts, relay *rebuild.Relay, unblock func()) error {
	err := waitFor(ctx, connect.RedisName(s.Config), func() error {
		warming, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		var troubles outage.Troubles // Prepare waits for a cluster's only master, and checks again.
		err := troubles.Pass(keyspace.NewShards(parts.Redis, s.Config.Name).Check(warming))
		if errors.As(err, new(keyspace.Unfit)) {
			return err
		}
		if err == nil {
			err = connect.Warm(warming, parts.Redis)
		}
		if err != nil && !redis.IsAuthError(err) {
			unblock()
		}
		return err
	})
	if err == nil && s.Config.Kafka != nil {
		err = cmp.Or(parts.Servers.Each(func(_ int, server connect.Server) error {
			return checkGroup(ctx, parts, connect.Kafka(s.Config, server.MySQL))
		})...)
	}
	if err == nil {
		err = parts.Config.PlaceError(parts.Worker.Prepare(ctx))
	}
	if err != nil {
		return err
	}
	unblock()
	sources := cdc.Sources{}
	for _, stream := range s.streams {
		if sources[stream.server.Name], err = stream.source(parts); err != nil {
			return err
		}
	}
	defer outage.Tick(ctx, 10*time.Second, func(ctx context.Context) { connect.ShedReplicas(ctx, parts.Redis) })()
	return relay.Run(ctx, sources)
}

// unready says why the process is not ready, with a line for each server, or returns "".
func (s *service) unready() string {
	if s.draining.Load() {
		return "draining"
	}
	var reasons []string
	for _, stream := range s.streams {
		if why := stream.unready(s.Role != Worker, s.Role != Reader && s.Config.Kafka != nil); why != "" {
			reasons = append(reasons, why)
		}
	}
	return strings.Join(reasons, "\n")
}
