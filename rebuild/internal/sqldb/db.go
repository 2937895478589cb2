// Package sqldb is MySQL as the parts see it: it reads the catalog, loads values, looks keys up and scans tables.
package sqldb

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/go-sql-driver/mysql"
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
	shares []*share
	// suspects has the slots that the rules with a locked table or a slow query may hold between them.
	suspects *semaphore.Weighted
	// streams limits the lookups that stay open while their keys are written.
	streams *semaphore.Weighted

	tablesMu sync.Mutex
	tables   map[string]*semaphore.Weighted
}

// Open returns a DB that runs up to queries at once, which the caller closes. It does not connect.
func Open(config *mysql.Config, binder *Binder, queries int, metrics *telemetry.Metrics, log *slog.Logger) (*DB, error) {
	pool, err := openPool(config, queries, log)
	db := &DB{
		Pool: pool, Binder: binder, tables: map[string]*semaphore.Weighted{},
		suspects: semaphore.NewWeighted(int64(max(1, queries/2))), streams: semaphore.NewWeighted(streamsAtOnce),
	}
	for _, rule := range binder.Plan().Rules {
		db.shares = append(db.shares, newShare(queries, metrics.Queries.WithLabelValues(rule.Name)))
	}
	return db, err
}

// Rebind binds rules to their tables as they are now, and checks their SQL. It reports false if MySQL does not answer, and they are then left unsettled.
func (db *DB) Rebind(ctx context.Context, rules ...*plan.Rule) bool {
	return db.Refresh(schema.Hasty(ctx), db.SQL(), Queries, rules) == nil
}

// Reread is Rebind without the check, so it does not wait for a locked table.
func (db *DB) Reread(ctx context.Context, rules ...*plan.Rule) {
	_ = db.Refresh(schema.Hasty(ctx), db.SQL(), Definitions, rules)
}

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

// Load implements [write.Loader].
func (db *DB) Load(ctx context.Context, rule *plan.Rule, keys []plan.Key, patch bool, visit func(at int, items []string) error) error {
	places := make(map[string]int, len(keys))
	for i, k := range keys {
		places[k.Name] = i
	}
	t := rule.Templates[0]
	query, args := rule.LoadQuery(keys, patch)
	db.shares[rule.Index].queries.Inc()
	var visitErr error
	err := db.queryFor(ctx, rule, query, args, func(rows *schema.Rows) error {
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
	return write.QueryError{Err: err}
}

// WithoutRow returns the keys for which the rule's table has no row. See [plan.Rule.ExistsQuery] for intact.
func (db *DB) WithoutRow(ctx context.Context, rule *plan.Rule, t *plan.Template, keys []plan.Key, intact bool) ([]plan.Key, error) {
	found := map[string]bool{}
	for chunk := range slices.Chunk(keys, plan.RowsPerQuery) {
		query, args := rule.ExistsQuery(t, chunk, intact)
		err := db.each(ctx, query, args, func(row []cdc.Value) {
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
