// Package doctor checks a config against its servers, and reports everything at
// once: what was found, what follows, and the fix. It writes to no server.
package doctor

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/cdc/binlog"
	"github.com/rebuilder/rebuilder/cdc/kafka"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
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

	kafka *kafka.Info
}

// check is one subject. An error from run means that it could not be checked.
type check struct {
	name string
	// needs says what keeps the check from running.
	needs []func() error
	run   func(context.Context) ([]Finding, error)
}

// checks lists those that apply, each after those that find out what it needs.
func (c *checker) checks() []check {
	needs := func(all ...func() error) []func() error { return all }
	all := []check{
		{"mysql", nil, c.checkMySQL},
		{configCheck, nil, c.checkConfig},
		{"binlog", needs(c.hasMySQL), c.checkBinlog},
		{"binlog_retention", needs(c.hasMySQL), c.checkRetention},
		{"grants", needs(c.hasMySQL), c.checkGrants},
		{"fence", needs(c.hasMySQL, c.hasBinlog), c.checkFence},
		{"cascades", needs(c.hasPlan), c.checkCascades},
		{"indexes", needs(c.hasPlan), c.checkIndexes},
		{"key_case", needs(c.hasPlan), c.checkKeyCase},
		{"redis", needs(c.hasSettings), c.checkRedis},
		{"templates", needs(c.hasPlan, c.hasRedis), c.checkTemplates},
		{"existing_values", needs(c.hasPlan, c.hasRedis), c.checkValues},
		{"redis_access", needs(c.hasRedis), c.checkAccess},
		{"eviction", needs(c.hasRedis), c.onEachMaster(c.checkEviction)},
		{"lazy_freeing", needs(c.hasRedis), c.onEachMaster(checkLazyFreeing)},
		{"risky_commands", needs(c.hasRedis), c.onEachMaster(checkCommands)},
	}
	if c.cfg.Kafka == nil {
		return all
	}
	return append(all,
		check{"kafka", needs(c.hasSettings), c.checkKafka},
		check{"kafka_retention", needs(c.hasTopic), c.checkKafkaRetention},
		check{"kafka_replication", needs(c.hasTopic), c.checkKafkaReplication},
	)
}

// Run makes every check. The config may be one that came with mistakes, if it HasMySQL.
// The error is that of ctx.
func Run(ctx context.Context, cfg *config.Config) (*Report, error) {
	c := &checker{cfg: cfg}
	defer c.close()
	report := &Report{}
	for _, check := range c.checks() {
		findings, err := check.attempt(ctx)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err != nil {
			findings = append(findings, skipped("%v", schema.Redact(err)))
		}
		for _, f := range findings {
			f.Check = check.name
			report.Findings = append(report.Findings, f)
		}
	}
	report.OK = len(report.with(Problem)) == 0
	return report, nil
}

func (c check) attempt(ctx context.Context) ([]Finding, error) {
	for _, need := range c.needs {
		if err := need(); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	return c.run(ctx)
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
