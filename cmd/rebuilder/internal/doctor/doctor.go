// Package doctor checks a config against its servers, and reports everything at
// once: what was found, what follows, and the fix. It writes to no server.
package doctor

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/cdc/binlog"
	"github.com/rebuilder/rebuilder/cdc/kafka"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/keypattern"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/rebuild"
)

// checkTimeout keeps a silent server from hanging the report.
const checkTimeout = time.Minute

const configCheck = "config"

// checker holds what the checks have found out so far. A field is nil if its server could not be reached.
type checker struct {
	cfg *config.Config

	mysql *mysql.Config
	db    *sql.DB
	// variables are MySQL's global variables.
	variables map[string]string
	// source is how a reader would fare, if it could read the binlog.
	source *binlog.Info
	plan   *rebuild.Plan

	rdb     redis.UniversalClient
	masters []redis.UniversalClient
	// sample is taken for the templates.
	sample *keypattern.Sample

	kafka *kafka.Info

	report Report
}

// Run makes every check. The config may be one that came with mistakes, if it HasMySQL.
// The error is that of ctx.
func Run(ctx context.Context, cfg *config.Config) (*Report, error) {
	c := &checker{cfg: cfg}
	defer c.close()
	c.checks(ctx)
	c.report.OK = len(c.report.with(Problem)) == 0
	return &c.report, ctx.Err()
}

// checks makes those that apply, each after those that find out what it needs.
func (c *checker) checks(ctx context.Context) {
	c.check(ctx, "mysql", c.checkMySQL)
	c.check(ctx, configCheck, c.checkConfig)
	c.check(ctx, "binlog", c.checkBinlog, c.hasMySQL())
	c.check(ctx, "binlog_retention", c.checkRetention, c.hasMySQL())
	c.check(ctx, "grants", c.checkGrants, c.hasMySQL())
	c.check(ctx, "fence", c.checkFence, c.hasMySQL(), c.hasBinlog())
	c.check(ctx, "replication", c.checkReplication, c.hasMySQL(), c.hasBinlog())
	c.check(ctx, "cascades", c.checkCascades, c.hasPlan())
	c.check(ctx, "indexes", c.checkIndexes, c.hasPlan())
	c.check(ctx, "key_case", c.checkKeyCase, c.hasPlan())
	c.check(ctx, "redis", c.checkRedis, c.hasSettings())
	c.check(ctx, "templates", c.checkTemplates, c.hasPlan(), c.hasRedis())
	c.check(ctx, "key_index", c.checkKeyIndex, c.hasPlan(), c.hasRedis(), unless(c.sample != nil, "needs a sample of the keys"))
	c.check(ctx, "existing_values", c.checkValues, c.hasPlan(), c.hasRedis())
	if slices.ContainsFunc(c.cfg.Rules, func(r rebuild.Rule) bool { return r.Loader != nil }) {
		c.check(ctx, "loader", c.checkLoaders, c.hasPlan(), c.hasRedis())
	}
	if slices.ContainsFunc(c.cfg.Rules, func(r rebuild.Rule) bool { return r.Notify != "" }) {
		c.check(ctx, "notify", c.checkChannels, c.hasRedis())
	}
	c.check(ctx, "owner", c.checkOwner, c.hasPlan(), c.hasRedis())
	c.check(ctx, "first_start", c.checkFirstStart, c.hasRedis())
	c.check(ctx, "redis_access", c.checkAccess, c.hasRedis())
	c.check(ctx, "eviction", c.onEachMaster(c.checkEviction), c.hasRedis())
	c.check(ctx, "lazy_freeing", c.onEachMaster(checkLazyFreeing), c.hasRedis())
	c.check(ctx, "risky_commands", c.onEachMaster(checkCommands), c.hasRedis())
	if c.cfg.Kafka != nil {
		c.check(ctx, "kafka", c.checkKafka, c.hasSettings())
		c.check(ctx, "kafka_retention", c.checkKafkaRetention, c.hasTopic())
		c.check(ctx, "kafka_replication", c.checkKafkaReplication, c.hasTopic())
	}
}

// check reports on one subject. An unmet need, or an error from run, means that it could not be checked.
func (c *checker) check(ctx context.Context, name string, run func(context.Context) ([]Finding, error), needs ...error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	var findings []Finding
	err := cmp.Or(ctx.Err(), cmp.Or(needs...))
	if err == nil {
		findings, err = run(ctx)
	}
	if err != nil {
		findings = append(findings, skipped("%v", schema.Redact(err)))
	}
	for _, f := range findings {
		f.Check = name
		c.report.Findings = append(c.report.Findings, f)
	}
}

func (c *checker) close() {
	if c.db != nil {
		c.db.Close()
	}
	if c.rdb != nil {
		_ = c.rdb.Close() // Nothing was written.
	}
}

// hasSettings keeps a password from being sent by half-read settings, such as a mistyped tls.
func (c *checker) hasSettings() error {
	return unless(c.cfg.Place(nil) == nil, "needs a config without mistakes")
}

func (c *checker) hasMySQL() error { return unless(c.db != nil, "needs MySQL") }
func (c *checker) hasBinlog() error {
	return unless(c.source != nil, "needs a binlog that can be read")
}
func (c *checker) hasRedis() error { return unless(c.rdb != nil, "needs Redis") }

func (c *checker) hasPlan() error {
	return cmp.Or(c.hasMySQL(), unless(c.plan != nil, "needs rules that fit their tables"))
}

func unless(met bool, reason string) error {
	if met {
		return nil
	}
	return errors.New(reason)
}
