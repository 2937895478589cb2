package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"math/rand/v2"
	"strconv"

	"github.com/rebuilder/rebuilder/bloomsync"
	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// filterRows is the length of a range when a table is read only for its keys.
const filterRows = 5000

func (db *DB) ranges(s plan.TableScan) rangeScan {
	return rangeScan{
		Pool: db.Pool, From: schema.QuoteTable(s.Rule.Definition.Table),
		Order: s.Order(), Select: s.Rule.Templates[0].Columns, Rows: s.Rows,
	}
}

// NextRange returns the end of the range after a cursor. Nil is the table's start as from, and its end as to.
func (db *DB) NextRange(ctx context.Context, s plan.TableScan, from []cdc.Value) (to []cdc.Value, err error) {
	r, err := db.ranges(s).Next(ctx, from)
	return r.To, err
}

// RangeKeys returns the keys of the rows after from, up to and including to.
func (db *DB) RangeKeys(ctx context.Context, s plan.TableScan, from, to []cdc.Value) ([]plan.Key, error) {
	var set plan.KeySet
	err := db.readRange(ctx, s, bounds{from, to}, func(key string, row []cdc.Value) { set.AddRow(s.Rule, key, row, cdc.Value{}, true) })
	return set.Keys, err
}

// readRange calls visit with each row whose key differs from that of the row before.
func (db *DB) readRange(ctx context.Context, s plan.TableScan, r bounds, visit func(key string, row []cdc.Value)) error {
	scan, last := db.ranges(s), ""
	add := func(row []cdc.Value) {
		if key, ok := s.Rule.Templates[0].Render(row); ok && key != last {
			visit(key, row)
			last = key
		}
	}
	if len(scan.Select) == 0 {
		add(nil)
		return nil
	}
	scan.Where = s.Where
	return scan.Read(ctx, r, add)
}

// eachRange calls visit with each range after a cursor, in order.
func eachRange(ctx context.Context, scan rangeScan, from []cdc.Value, visit func(bounds) error) error {
	for {
		r, err := scan.Next(ctx, from)
		if err == nil {
			err = visit(r)
		}
		if err != nil || r.To == nil {
			return err
		}
		from = r.To
	}
}

// ScanKeys hands visit the keys of each range.
func (db *DB) ScanKeys(ctx context.Context, s plan.TableScan, visit func([]plan.Key) error) error {
	return db.scanKeys(ctx, s, db.ranges(s), nil, visit)
}

func (db *DB) scanKeys(ctx context.Context, s plan.TableScan, ranges rangeScan, from []cdc.Value, visit func([]plan.Key) error) error {
	return eachRange(ctx, ranges, from, func(r bounds) error {
		keys, err := db.RangeKeys(ctx, s, r.From, r.To)
		if err != nil {
			return err
		}
		return visit(keys)
	})
}

// SampleKeys hands visit up to n keys of rows that follow one another.
func (db *DB) SampleKeys(ctx context.Context, s plan.TableScan, n int, visit func([]plan.Key) error) error {
	enough := errors.New("enough")
	limited := func(keys []plan.Key) error {
		keys = keys[:min(len(keys), n)]
		n -= len(keys)
		if err := visit(keys); err != nil || n > 0 {
			return err
		}
		return enough
	}
	ranges := db.ranges(s)
	start := db.randomCursor(ctx, ranges)
	err := db.scanKeys(ctx, s, ranges, start, limited)
	if err == nil && start != nil {
		// The sample ran off the table's end, and goes on with the rows before its start.
		s.Where = []string{schema.Quote(ranges.Order[0].Name) + " <= " + start[0].Data}
		ranges.Where = s.Where
		err = db.scanKeys(ctx, s, ranges, nil, limited)
	}
	if errors.Is(err, enough) {
		return nil
	}
	return err
}

// randomCursor returns nil, the table's start, unless its order is one integer: only that has a cheap way to a random place.
func (db *DB) randomCursor(ctx context.Context, scan rangeScan) []cdc.Value {
	if len(scan.Order) != 1 || scan.Order[0].Type != schema.Integer {
		return nil
	}
	var low, high float64
	column := schema.Quote(scan.Order[0].Name)
	if db.SQL().QueryRowContext(ctx, "SELECT MIN("+column+"), MAX("+column+") FROM "+scan.From).Scan(&low, &high) != nil {
		return nil
	}
	return []cdc.Value{{Kind: cdc.Number, Data: strconv.FormatFloat(low+rand.Float64()*(high-low), 'f', 0, 64)}}
}

// EstimateKeys returns how many keys the whole table gives if the rest is like its first range, or 0 if that cannot be told.
func (db *DB) EstimateKeys(ctx context.Context, s plan.TableScan) int64 {
	rows, err := tableKeys{db, s.Rule}.Count(ctx)
	if err != nil {
		return 0
	}
	to, err := db.NextRange(ctx, s, nil)
	if err != nil || to == nil {
		return 0
	}
	keys, _ := db.RangeKeys(ctx, s, nil, to)
	return int64(rows) * int64(len(keys)) / int64(s.Rows)
}

// FilterKeys returns the keys of all of a table's rows, whatever the rule's where says, and any more that its query gives.
func (db *DB) FilterKeys(rule *plan.Rule) bloomsync.Keys { return tableKeys{db, rule} }

type tableKeys struct {
	db   *DB
	rule *plan.Rule
}

// Count asks InnoDB for its estimate, which MySQL would otherwise answer from a day-old copy.
func (t tableKeys) Count(ctx context.Context) (uint64, error) {
	conn, err := t.db.SQL().Conn(ctx)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	_, _ = conn.ExecContext(ctx, "SET SESSION information_schema_stats_expiry = 0") // MariaDB has no such copy, and no such variable.
	var rows sql.Null[uint64]
	table := t.rule.Definition
	err = conn.QueryRowContext(ctx, "SELECT TABLE_ROWS FROM information_schema.TABLES WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?", table.Database, table.Name).Scan(&rows)
	return rows.V, err
}

func (t tableKeys) Walk(ctx context.Context, visit func(keys []string) error) error {
	// A demoted primary lacks the newest rows, and no recheck would add their keys.
	if err := t.db.Reconnect(); err != nil {
		return err
	}
	var keys []string
	add := func(row []cdc.Value) {
		if key, ok := t.rule.Templates[0].Render(row); ok {
			keys = append(append(keys, key), t.rule.Templates[0].Spellings(row)...)
		}
	}
	flush := func() error {
		page := keys
		keys = nil
		return visit(page)
	}
	s := plan.TableScan{Rule: t.rule, Rows: filterRows}
	err := eachRange(ctx, t.db.ranges(s), nil, func(r bounds) error {
		if err := t.db.readRange(ctx, s, r, func(_ string, row []cdc.Value) { add(row) }); err != nil {
			return err
		}
		return flush()
	})
	query := t.rule.AllKeysQuery()
	if err != nil || query == "" {
		return err
	}
	// In ranges, MySQL would work out the rest of a UNION again for each.
	leave, err := t.db.Slot(ctx, write.Background)
	if err != nil {
		return err
	}
	defer leave()
	err = t.db.query(ctx, query, nil, func(rows *schema.Rows) (err error) {
		for err == nil && rows.Next() {
			if add(rows.Values()); len(keys) >= filterRows {
				err = flush()
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	return flush()
}
