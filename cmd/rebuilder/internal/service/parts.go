// Package service connects the parts that a config describes: for the commands, and as the running service.
package service

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog"
	"github.com/rebuilder/rebuilder/cdc/kafka"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/connect"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/rebuild"
)

// Parts holds the clients for a config, and its rules bound to their tables.
type Parts struct {
	Config *config.Config
	MySQL  *mysql.Config
	// DB is for short reads of the catalog.
	DB     *sql.DB
	Redis  redis.UniversalClient
	Plan   *rebuild.Plan
	Worker *rebuild.Worker
	// serving says that they are the running service's, which waits for no one table and no one master.
	serving bool
}

// Open checks a config's rules against MySQL, and fails if that is down. Redis is not
// contacted yet. Mistakes in the rules come back as [config.Mistakes].
func Open(ctx context.Context, cfg *config.Config) (*Parts, error) {
	return open(ctx, &Parts{Config: cfg}, nil, tryOnce)
}

// tryOnce is waitFor for a command, which does not wait.
func tryOnce(ctx context.Context, server string, call func() error) error {
	err := call()
	if err != nil && !isMistake(err) && ctx.Err() == nil {
		return fmt.Errorf("%s: %w", server, err)
	}
	return err
}

func open(ctx context.Context, p *Parts, metrics prometheus.Registerer, try func(context.Context, string, func() error) error) (*Parts, error) {
	cfg := p.Config
	p.MySQL = connect.MySQL(cfg)
	session := p.MySQL
	if p.serving {
		session = schema.Impatient(session)
	}
	var err error
	if p.DB, err = schema.Open(session); err != nil {
		return nil, err
	}
	// After a failover, an idle connection would go on describing the old server's tables.
	p.DB.SetConnMaxIdleTime(time.Second)
	if err := try(ctx, connect.MySQLName(cfg), func() error { return p.compile(ctx) }); err != nil {
		return nil, errors.Join(err, p.DB.Close())
	}
	if p.Redis = connect.Redis(cfg); p.serving {
		connect.AddBreakers(p.Redis)
	}
	p.Worker, err = rebuild.NewWorker(rebuild.Options{
		Plan: p.Plan, Name: cfg.Name, MySQL: p.MySQL, Redis: p.Redis,
		Queries: cfg.Limits.Queries, BackgroundRate: cfg.Limits.BackgroundRate, VerifyRate: cfg.Verify.Rate,
		Bigkeys: cfg.Bigkeys, FirstStart: cfg.FirstStart, IndexBytes: cmp.Or(cfg.Limits.IndexBytes, -1),
		Replay: func(ctx context.Context, from time.Time, sink cdc.Sink) error {
			return p.Replay(ctx, cdc.Point{Time: from}, cdc.Point{}, sink)
		},
		Metrics: metrics,
	})
	if err != nil {
		return nil, errors.Join(err, p.DB.Close(), p.Redis.Close())
	}
	return p, nil
}

func (p *Parts) compile(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	const unknownDatabase = 1049
	// Without the ping, a database that is missing or forbidden would be blamed on each rule's table.
	switch err = p.DB.PingContext(ctx); {
	case err == nil && p.serving:
		p.Plan, err = rebuild.Bind(ctx, p.DB, p.Config.MySQL.Database, p.Config.Rules)
	case err == nil:
		p.Plan, err = rebuild.Compile(ctx, p.DB, p.Config.MySQL.Database, p.Config.Rules)
	case errors.Is(err, &mysql.MySQLError{Number: unknownDatabase}):
		err = rebuild.Problems{{
			Field:   "table",
			Message: fmt.Sprintf("%s has no database %q; correct the end of mysql.url", connect.MySQLName(p.Config), p.Config.MySQL.Database),
		}}
	}
	return p.Config.PlaceError(err)
}

func isMistake(err error) bool { return errors.As(err, new(config.Mistakes)) }

// AllMistakes adds, to the error from loading a config, the mistakes that only MySQL can show, if it answers soon.
func AllMistakes(ctx context.Context, cfg *config.Config, loading error) error {
	if !cfg.HasMySQL() {
		return loading
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	p := &Parts{Config: cfg}
	var err error
	if p.DB, err = schema.Open(connect.MySQL(cfg)); err != nil {
		return loading
	}
	defer p.DB.Close()
	if err := p.compile(ctx); isMistake(err) {
		return err
	}
	return loading
}

// Close closes the worker and the clients.
func (p *Parts) Close() error {
	return errors.Join(p.Worker.Close(), p.Redis.Close(), p.DB.Close())
}

// Binlog returns the options for reading the changes that the rules need, with no position and no metrics.
func (p *Parts) Binlog() binlog.Options {
	cfg := p.Config
	return binlog.Options{
		Name: cfg.Name, MySQL: p.MySQL, Replicas: connect.Replicas(cfg), IgnoreStatements: cfg.MySQL.IgnoreStatements,
		Hosts: connect.Hosts(cfg), OnFailover: cfg.MySQL.OnFailover,
		AllColumns: cfg.Kafka != nil && cfg.Kafka.AllColumns,
		Watch:      func(ctx context.Context) (cdc.Watch, error) { return p.Plan.Rewatch(ctx, p.DB, []cdc.Table{{}}) },
		Rewatch: func(ctx context.Context, changed []cdc.Table) (cdc.Watch, error) {
			return p.Plan.Rewatch(ctx, p.DB, changed)
		},
		Logger: slog.Default(),
	}
}

// Replay delivers past changes: from Kafka if there is one, and otherwise from the binlog.
func (p *Parts) Replay(ctx context.Context, from, to cdc.Point, sink cdc.Sink) error {
	if p.Config.Kafka != nil {
		return kafka.Replay(ctx, connect.Kafka(p.Config), from, to, sink)
	}
	// The rules are bound to today's tables, whatever the past changes say.
	o := p.Binlog()
	o.Watch, o.Rewatch = func(context.Context) (cdc.Watch, error) { return p.Plan.Watch(), nil }, nil
	return binlog.Replay(ctx, o, from, to, sink)
}
