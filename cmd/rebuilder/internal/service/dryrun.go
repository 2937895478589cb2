package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/connect"
)

// reportEvery is the time from one report of a dry run to the next.
const reportEvery = 10 * time.Second

// DryRun follows the binlog from the present until ctx ends, and reports what the
// service would have done: now and then, and at the end. It only reads, and leaves Kafka alone.
func DryRun(ctx context.Context, o Options, report func(DryRunReport) error) error {
	o.Role = "dry-run"
	var reading atomic.Bool
	defer serveDryRun(o, &reading)()
	parts, err := open(ctx, &Parts{Config: o.Config}, nil, waitFor)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer parts.Close() //nolint:errcheck // Nothing was written.
	if err := parts.warnOfExisting(ctx); err != nil {
		return unlessStopped(ctx, err)
	}

	totals := newDryRunReport(parts.Plan.Describe())
	var began, reported time.Time
	err = parts.Follow(ctx, func(ctx context.Context, changes []cdc.Change) error {
		if !reading.Swap(true) {
			began, reported = time.Now(), time.Now()
		}
		effects, err := parts.Worker.Preview(ctx, changes)
		if err != nil {
			return err
		}
		totals.add(len(changes), effects)
		if totals.Seconds = time.Since(began).Seconds(); time.Since(reported) < reportEvery {
			return nil
		}
		reported = time.Now()
		return report(totals)
	})
	if err := unlessStopped(ctx, err); err != nil {
		return err
	}
	totals.Final = true
	return report(totals)
}

// Follow hands on changes from the present, beside any reader, until ctx ends. It also calls visit,
// with none, twice a second. It saves no position.
func (p *Parts) Follow(ctx context.Context, visit func(context.Context, []cdc.Change) error) error {
	announced := false
	return binlog.Follow(ctx, p.Binlog(), cdc.SinkFunc(func(ctx context.Context, batch cdc.Batch) error {
		if !announced {
			announced = true
			slog.Info("following the binlog from now, and writing nothing; Ctrl-C stops")
		}
		defer batch.Ack()
		return visit(ctx, batch.Changes)
	}))
}

// warnOfExisting waits for Redis, and says so if a first start would be refused for the keys that are there.
func (p *Parts) warnOfExisting(ctx context.Context) error {
	if err := waitFor(ctx, connect.RedisName(p.Config), func() error { return p.Redis.Ping(ctx).Err() }); err != nil {
		return err
	}
	err := p.Config.PlaceError(p.Worker.CheckExisting(ctx))
	if isMistake(err) {
		slog.Warn("a first start with these rules would be refused", "why", err)
		return nil
	}
	return err
}

// serveDryRun answers the probes if the address is free. A service that runs with the same config may have it.
func serveDryRun(o Options, reading *atomic.Bool) (stop func()) {
	listener, err := net.Listen("tcp", o.Config.Listen)
	if err != nil {
		slog.Info("the dry run does without its listen address", "why", err)
		return func() {}
	}
	routes := probeRoutes(newRegistry(o), func() string {
		if !reading.Load() {
			return "the reader is not reading yet"
		}
		return ""
	})
	routes.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "This is a dry run. It keeps no key right, and prints its reports.")
	})
	return serveOn(listener, routes)
}

// unlessStopped drops the error that only says that ctx has ended.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}
