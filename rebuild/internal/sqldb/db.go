// Package sqldb is MySQL as the parts see it: it reads the catalog, loads values, looks keys up and scans tables.
package sqldb

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/sqltext"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/telemetry"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// busyThreads is how many statements of others MySQL runs at once when it counts as busy.
const busyThreads = 32

// DB runs the queries of a binder's rules.
type DB struct {
	*Pool
	*Binder
	rules []*share
}

// share is one rule's part of the pool. However slow the rule's queries are, they leave a
// slot to other rules, and its background work leaves one to its live changes.
type share struct {
	all, background *semaphore.Weighted
	queries         prometheus.Counter
	// stale says that the rule's tables may have changed since it was bound.
	stale atomic.Bool
}

// Open returns a DB that runs up to queries at once, which the caller closes. It does not connect.
func Open(config *mysql.Config, binder *Binder, queries int, metrics *telemetry.Metrics, log *slog.Logger) (*DB, error) {
	pool, err := openPool(config, queries, log)
	db := &DB{Pool: pool, Binder: binder}
	for _, rule := range binder.Plan().Rules {
		db.rules = append(db.rules, &share{
			all: semaphore.NewWeighted(int64(max(1, queries-1))), background: semaphore.NewWeighted(int64(max(1, queries-2))),
			queries: metrics.Queries.WithLabelValues(rule.Name),
		})
	}
	return db, err
}

// Rebind binds rules to their tables as they are now. If MySQL does not answer, they are left stale.
func (db *DB) Rebind(ctx context.Context, rules ...*plan.Rule) {
	ctx, cancel := context.WithTimeout(ctx, bindTimeout)
	defer cancel()
	setStale := func(stale bool) {
		for _, rule := range rules {
			db.rules[rule.Index].stale.Store(stale)
		}
	}
	if setStale(false); db.Refresh(ctx, db.SQL(), rules) != nil {
		setStale(true)
	}
}

// Stale reports whether a rule's tables may have changed since it was bound.
func (db *DB) Stale(rule *plan.Rule) bool { return db.rules[rule.Index].stale.Load() }

// Now reads MySQL's clock.
func (db *DB) Now(ctx context.Context) (time.Time, error) { return schema.Now(ctx, db.SQL()) }

// Identify tells this MySQL from others.
func (db *DB) Identify(ctx context.Context) (schema.Identity, error) {
	return schema.Identify(ctx, db.SQL(), db.config.Addr)
}

// Describe returns the columns of a query without reading a row.
func (db *DB) Describe(ctx context.Context, query string) ([]schema.Column, error) {
	return describe(ctx, db.SQL(), query, 0)
}

// CheckCondition returns the mistake in an SQL condition on a rule's table, if there is one.
func (db *DB) CheckCondition(ctx context.Context, rule *plan.Rule, where string) (mistake, err error) {
	if where == "" {
		return nil, nil
	}
	if _, mistake = sqltext.ParseWhere(where, db.database); mistake == nil {
		_, err = db.Describe(ctx, "SELECT 1 FROM "+schema.QuoteTable(rule.Definition.Table)+" WHERE ("+where+"\n)")
	}
	if refusal := schema.Refusal(err); refusal != nil {
		return errors.New("MySQL says: " + refusal.Message), nil
	}
	return mistake, err
}

// Busy says why MySQL should be given no background work now, or returns "", as it does if it cannot tell.
func (db *DB) Busy(ctx context.Context) string {
	var threads int
	if db.SQL().QueryRowContext(ctx, "SHOW GLOBAL STATUS LIKE 'Threads_running'").Scan(new(string), &threads) != nil || threads <= busyThreads+db.queries {
		return ""
	}
	return fmt.Sprintf("MySQL is running over %d statements at once", busyThreads)
}

// Enter implements [write.Loader].
func (db *DB) Enter(ctx context.Context, rule *plan.Rule, priority write.Priority) (leave func(), err error) {
	limits := []*semaphore.Weighted{db.rules[rule.Index].background, db.rules[rule.Index].all}
	if priority == write.Live {
		limits = limits[1:]
	}
	release, err := acquire(ctx, limits...)
	if err != nil {
		return nil, err
	}
	leavePool, err := db.Slot(ctx, priority)
	if err != nil {
		release()
		return nil, err
	}
	return func() { leavePool(); release() }, nil
}

// Load implements [write.Loader].
func (db *DB) Load(ctx context.Context, rule *plan.Rule, keys []plan.Key, patch bool, visit func(at int, items []string) error) error {
	places := make(map[string]int, len(keys))
	for i, k := range keys {
		places[k.Name] = i
	}
	t := rule.Templates[0]
	query, args := rule.LoadQuery(keys, patch)
	db.rules[rule.Index].queries.Inc()
	var visitErr error
	err := db.query(ctx, query, args, func(rows *schema.Rows) error {
		width := len(t.Columns)
		e, items := &plan.Encoder{Rule: rule, Names: plan.ColumnNames(rows.Columns()[width:])}, []string(nil)
		for i, name := range e.Names {
			if rule.HoldsJSON(name) {
				rows.ReadAsJSON(width + i)
			}
		}
		for visitErr == nil && rows.Next() {
			// The key is made from the row: a collation may have found rows of other keys.
			row := rows.Values()
			key, ok := t.Render(row[:width])
			if at, wanted := places[rule.PartKey(key, row[width])]; ok && wanted {
				items = e.Append(items[:0], row[width:])
				visitErr = visit(at, items)
			}
		}
		return visitErr
	})
	if err == nil || visitErr != nil {
		return err
	}
	if schema.Refusal(err) != nil && !write.BlamesRows(err) {
		db.rules[rule.Index].stale.Store(true)
	}
	return write.QueryError{Err: err}
}

// WithoutRow returns the keys for which the rule's table has no row. See [plan.Rule.ExistsQuery] for intact.
func (db *DB) WithoutRow(ctx context.Context, rule *plan.Rule, t *plan.Template, keys []plan.Key, intact bool) ([]plan.Key, error) {
	found := map[string]bool{}
	for chunk := range slices.Chunk(keys, plan.RowsPerQuery) {
		query, args := rule.ExistsQuery(t, chunk, intact)
		err := db.each(ctx, write.Background, query, args, func(row []cdc.Value) {
			key, _ := t.Render(row)
			found[key] = true
		})
		if err != nil {
			return nil, err
		}
	}
	_, without := plan.Divide(keys, func(k plan.Key) bool { return found[k.Name] })
	return without, nil
}
