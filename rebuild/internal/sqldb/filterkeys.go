package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"

	"github.com/rebuilder/rebuilder/bloomsync"
	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

const (
	// filterRows is the length of a range when a table is read only for its keys.
	filterRows = 5000
	// countedTables is how many of a rule's tables stand for all in a count.
	countedTables = 64
)

// FilterKeys returns the keys of all rows of a rule's tables, whatever its where says, and any more that its query gives.
func (db *DB) FilterKeys(rule *plan.Rule) bloomsync.Keys { return tableKeys{db, rule} }

type tableKeys struct {
	db   *DB
	rule *plan.Rule
}

// Count asks some of the tables, evenly spread.
func (t tableKeys) Count(ctx context.Context) (uint64, error) {
	shards := t.rule.Shards
	total, asked := uint64(0), min(len(shards), countedTables)
	for i := range asked {
		rows, err := t.count(ctx, shards[i*len(shards)/asked].Place())
		if err != nil {
			return 0, err
		}
		total += rows
	}
	return total * uint64(len(shards)) / uint64(max(1, asked)), nil
}

// count asks InnoDB for its estimate, which MySQL would otherwise answer from a day-old copy.
func (t tableKeys) count(ctx context.Context, table plan.Place) (uint64, error) {
	conn, err := t.db.servers[table.Server].SQL().Conn(ctx)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	_, _ = conn.ExecContext(ctx, "SET SESSION information_schema_stats_expiry = 0") // MariaDB has no such copy, and no such variable.
	var rows sql.Null[uint64]
	err = conn.QueryRowContext(ctx, "SELECT TABLE_ROWS FROM information_schema.TABLES WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?", table.Database, table.Name).Scan(&rows)
	if errors.Is(err, sql.ErrNoRows) && t.rule.Sharded { // It has left the rule.
		return 0, nil
	}
	return rows.V, err
}

func (t tableKeys) Walk(ctx context.Context, visit func(keys []string) error) error {
	// A demoted primary lacks the newest rows, and no recheck would add their keys.
	if err := t.db.Reconnect(); err != nil {
		return err
	}
	// The list must be later than the call, and so have every table with a row from before it.
	if t.rule.Sharded {
		if err := outage.Sleep(ctx, write.ListLife); err != nil {
			return err
		}
	}
	rule, down := t.db.Current(ctx, t.rule, write.Background)
	if len(down) > 0 {
		return errors.Join(slices.Collect(maps.Values(down))...)
	}
	if err := rule.NeedServers(); err != nil {
		return err
	}
	w := &walk{visit: visit}
	for _, shard := range rule.Shards {
		ok, err := hasKeys(rule, shard)
		if ok {
			err = w.table(ctx, t.db.scanOf(plan.TableScan{Rule: rule, Rows: filterRows}, shard))
		}
		if err != nil {
			return err
		}
	}
	return w.flush()
}

// walk gathers keys into pages.
type walk struct {
	keys  []string
	visit func(keys []string) error
}

func (w *walk) add(t *plan.Template, row []cdc.Value) {
	if key, ok := t.Render(row); ok {
		w.keys = append(append(w.keys, key), t.Spellings(row)...)
	}
}

func (w *walk) flush() error {
	page := w.keys
	w.keys = nil
	return w.visit(page)
}

func (w *walk) table(ctx context.Context, scan tableScan) error {
	template := scan.shard.Templates[0]
	err := scan.each(ctx, nil, func(r bounds) error {
		if err := scan.read(ctx, r, func(_ string, row []cdc.Value) { w.add(template, row) }); err != nil {
			return err
		}
		return w.flush()
	})
	query := scan.shard.AllKeysQuery()
	if err != nil || query == "" {
		return err
	}
	// In ranges, MySQL would work out the rest of a UNION again for each.
	leave, err := scan.Pool.Slot(ctx, write.Background)
	if err != nil {
		return err
	}
	defer leave()
	return scan.Pool.query(ctx, query, nil, func(rows *schema.Rows) (err error) {
		for err == nil && rows.Next() {
			if w.add(template, rows.Values()); len(w.keys) >= filterRows {
				err = w.flush()
			}
		}
		return err
	})
}
