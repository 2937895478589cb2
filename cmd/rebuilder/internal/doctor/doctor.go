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

// exam is what the checks have found out so far. A field is nil if its server could not be reached.
type exam struct {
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
func (e *exam) checks() []check {
	needs := func(all ...func() error) []func() error { return all }
	all := []check{
		{"mysql", nil, e.checkMySQL},
		{configCheck, nil, e.checkConfig},
		{"binlog", needs(e.hasMySQL), e.checkBinlog},
		{"binlog_retention", needs(e.hasMySQL), e.checkRetention},
		{"grants", needs(e.hasMySQL), e.checkGrants},
		{"fence", needs(e.hasMySQL, e.hasBinlog), e.checkFence},
		{"cascades", needs(e.hasPlan), e.checkCascades},
		{"indexes", needs(e.hasPlan), e.checkIndexes},
		{"key_case", needs(e.hasPlan), e.checkKeyCase},
		{"redis", needs(e.hasSettings), e.checkRedis},
		{"templates", needs(e.hasPlan, e.hasRedis), e.checkTemplates},
		{"existing_values", needs(e.hasPlan, e.hasRedis), e.checkValues},
		{"redis_access", needs(e.hasRedis), e.checkAccess},
		{"eviction", needs(e.hasRedis), e.onEachMaster(e.checkEviction)},
		{"lazy_freeing", needs(e.hasRedis), e.onEachMaster(checkLazyFreeing)},
		{"risky_commands", needs(e.hasRedis), e.onEachMaster(checkCommands)},
	}
	if e.cfg.Kafka == nil {
		return all
	}
	return append(all,
		check{"kafka", needs(e.hasSettings), e.checkKafka},
		check{"kafka_retention", needs(e.hasTopic), e.checkKafkaRetention},
		check{"kafka_replication", needs(e.hasTopic), e.checkKafkaReplication},
	)
}

// Run makes every check. The config may be one that came with mistakes, if it HasMySQL.
// The error is that of ctx.
func Run(ctx context.Context, cfg *config.Config) (*Report, error) {
	e := &exam{cfg: cfg}
	defer e.close()
	report := &Report{}
	for _, c := range e.checks() {
		findings, err := c.attempt(ctx)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err != nil {
			findings = append(findings, skipped("%v", schema.Redact(err)))
		}
		for _, f := range findings {
			f.Check = c.name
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

func (e *exam) close() {
	if e.db != nil {
		e.db.Close()
	}
	if e.rdb != nil {
		_ = e.rdb.Close() // Nothing was written.
	}
}

// hasSettings keeps a password from being sent by half-read settings, such as a mistyped tls.
func (e *exam) hasSettings() error {
	return unless(e.cfg.Place(nil) == nil, "needs a config without mistakes")
}

func (e *exam) hasMySQL() error  { return unless(e.db != nil, "needs MySQL") }
func (e *exam) hasBinlog() error { return unless(e.source != nil, "needs a binlog that can be read") }
func (e *exam) hasRedis() error  { return unless(e.rdb != nil, "needs Redis") }

func (e *exam) hasPlan() error {
	return cmp.Or(e.hasMySQL(), unless(e.plan != nil, "needs rules that fit their tables"))
}

func unless(met bool, reason string) error {
	if met {
		return nil
	}
	return errors.New(reason)
}
