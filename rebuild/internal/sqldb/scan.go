package sqldb

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/scope"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// tableScan is the part of a scan that is in one table.
type tableScan struct {
	rangeScan
	rule  *plan.Rule
	shard *plan.Shard
}

func (db *DB) scanOf(s plan.TableScan, shard *plan.Shard) tableScan {
	return tableScan{rule: s.Rule, shard: shard, rangeScan: rangeScan{
		Pool: db.servers[shard.ID.Server].Pool, From: schema.QuoteTable(shard.Definition.Table),
		Order: shard.Order(), Select: shard.Selects(shard.Templates[0].Columns), Rows: s.Rows,
	}}
}

// hasKeys reports whether a table has any. It fails if that cannot be told now.
func hasKeys(rule *plan.Rule, shard *plan.Shard) (bool, error) {
	if shard != nil && !shard.IsKnown() {
		return false, fmt.Errorf("%s cannot be read: %s", shard.Place(), shard.Problem())
	}
	return shard != nil && len(shard.Templates) == len(rule.Keys), nil
}

// loads is hasKeys for a backfill, which leaves out a table that does not fit.
func loads(rule *plan.Rule, shard *plan.Shard) (bool, error) {
	if shard != nil && shard.IsMisfit() {
		return false, nil
	}
	return hasKeys(rule, shard)
}

// NextRange returns the end of the range after a cursor. Nil is the scan's start as from, and its end as to. No range has rows of two tables.
func (db *DB) NextRange(ctx context.Context, s plan.TableScan, from []cdc.Value) (to []cdc.Value, err error) {
	var down map[string]error
	s.Rule, down = db.Current(ctx, s.Rule, write.Background)
	shard, values := s.Locate(from)
	if ok, err := loads(s.Rule, shard); err != nil {
		return nil, err
	} else if ok {
		if r, err := db.scanOf(s, shard).Next(ctx, values); err != nil || r.To != nil {
			return s.Cursor(shard, r.To), err
		}
	}
	to = s.After(from)
	for _, server := range s.Between(from, to) { // It may have tables that are not known.
		if down[server] != nil {
			return nil, down[server]
		}
	}
	return to, nil
}

// RangeKeys returns the keys of the rows after from, up to and including to.
func (db *DB) RangeKeys(ctx context.Context, s plan.TableScan, from, to []cdc.Value) ([]plan.Key, error) {
	var down map[string]error
	s.Rule, down = db.Current(ctx, s.Rule, write.Background) // Another process may have found the range's table.
	shard, after := s.Locate(from)
	if servers := s.Between(from, from); from != nil && len(servers) > 0 && down[servers[0]] != nil {
		return nil, down[servers[0]]
	}
	if ok, err := loads(s.Rule, shard); !ok {
		return nil, err
	}
	_, until := s.Locate(to)
	scan := db.scanOf(s, shard)
	scan.Where = plan.Map(s.Where, shard.Fill)
	return scan.keys(ctx, bounds{after, until})
}

func (t tableScan) keys(ctx context.Context, r bounds) ([]plan.Key, error) {
	var set plan.KeySet
	err := t.read(ctx, r, func(key string, row []cdc.Value) { set.AddRow(t.rule, key, row, t.shard) })
	return set.Keys, err
}

// read calls visit with each row whose key differs from that of the row before.
func (t tableScan) read(ctx context.Context, r bounds, visit func(key string, row []cdc.Value)) error {
	template, last := t.shard.Templates[0], ""
	add := func(row []cdc.Value) {
		if key, ok := template.Render(row); ok && key != last {
			visit(key, row)
			last = key
		}
	}
	if len(t.Order) == 0 { // The table is one key.
		add(t.shard.GroupValues(template.Columns))
		return nil
	}
	return t.Read(ctx, r, add)
}

// ScanKeys hands visit the keys of each range.
func (db *DB) ScanKeys(ctx context.Context, s plan.TableScan, visit func([]plan.Key) error) error {
	for from := []cdc.Value(nil); ; {
		to, err := db.NextRange(ctx, s, from)
		if err != nil {
			return err
		}
		keys, err := db.RangeKeys(ctx, s, from, to)
		if err == nil && (len(keys) > 0 || !s.Rule.Sharded) {
			err = visit(keys)
		}
		if from = to; err != nil || to == nil {
			return err
		}
	}
}

var errEnough = errors.New("enough")

// SampleKeys hands visit up to n keys of rows that follow one another, from tables in a random order.
func (db *DB) SampleKeys(ctx context.Context, s plan.TableScan, n int, visit func([]plan.Key) error) error {
	limited := func(keys []plan.Key) error {
		keys = keys[:min(len(keys), n)]
		n -= len(keys)
		if err := visit(keys); err != nil || n > 0 {
			return err
		}
		return errEnough
	}
	for _, at := range rand.Perm(len(s.Rule.Shards)) {
		ok, err := loads(s.Rule, s.Rule.Shards[at])
		if ok {
			err = db.scanOf(s, s.Rule.Shards[at]).sample(ctx, limited)
		}
		if errors.Is(err, errEnough) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

// sample hands visit the keys of each range from a random place on, and then those before it.
func (t tableScan) sample(ctx context.Context, visit func([]plan.Key) error) error {
	read := func(r bounds) error {
		keys, err := t.keys(ctx, r)
		if err != nil {
			return err
		}
		return visit(keys)
	}
	start := t.randomCursor(ctx)
	if err := t.each(ctx, start, read); err != nil || start == nil {
		return err
	}
	t.Where = []string{schema.Quote(t.Order[0].Name) + " <= " + start[0].Data}
	return t.each(ctx, nil, read)
}

// randomCursor returns nil, the table's start, unless its order is one integer: only that has a cheap way to a random place.
func (t tableScan) randomCursor(ctx context.Context) []cdc.Value {
	if len(t.Order) != 1 || t.Order[0].Type != schema.Integer {
		return nil
	}
	var low, high float64
	column := schema.Quote(t.Order[0].Name)
	if t.Pool.SQL().QueryRowContext(ctx, "SELECT MIN("+column+"), MAX("+column+") FROM "+t.From).Scan(&low, &high) != nil {
		return nil
	}
	return []cdc.Value{{Kind: cdc.Number, Data: strconv.FormatFloat(low+rand.Float64()*(high-low), 'f', 0, 64)}}
}

// EstimateKeys returns how many keys the tables give if the rest is like the first range of one, or 0 if that cannot be told.
func (db *DB) EstimateKeys(ctx context.Context, s plan.TableScan) int64 {
	rows, err := tableKeys{db, s.Rule}.Count(ctx)
	if err != nil || !s.Rule.Fits() || s.Scope != scope.Whole {
		return 0
	}
	scan := db.scanOf(s, s.Rule.First())
	first, err := scan.Next(ctx, nil)
	switch {
	case err == nil && first.To == nil && s.Rule.Sharded && !s.Rule.IsGroup():
		return int64(rows)
	case err != nil || first.To == nil:
		return 0
	}
	scan.Where = plan.Map(s.Where, scan.shard.Fill)
	keys, _ := scan.keys(ctx, first)
	return int64(rows) * int64(len(keys)) / int64(s.Rows)
}

// HasRows reports whether a table of a rule, or of its dependencies, on a server has any.
func (db *DB) HasRows(ctx context.Context, rule *plan.Rule, server string) (has bool, err error) {
	on := db.servers[server]
	if err := db.Refresh(schema.Hasty(ctx), Catalogs{server: on.SQL()}, Focus{List: true}, []*plan.Rule{rule}); err != nil {
		return false, err
	}
	rule = db.Plan().Rules[rule.Index]
	for _, shard := range rule.ShardsOn(server) {
		if !shard.IsKnown() || rule.HasKeysWithoutRows() {
			return true, nil
		}
		if err = on.each(ctx, "SELECT 1 FROM "+schema.QuoteTable(shard.Definition.Table)+" LIMIT 1", nil, func([]cdc.Value) { has = true }); has || err != nil {
			break
		}
	}
	return has, err
}
