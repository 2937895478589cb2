package sqldb

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/search"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// Load implements [write.Loader].
func (db *DB) Load(ctx context.Context, rule *plan.Rule, keys []plan.Key, r write.Reading, visit func(at int, items []string) error) error {
	return search.Load(ctx, db, rule, keys, r, visit)
}

// WithoutRow returns the keys for which the rule's tables have no row. See [plan.Existence] for intact.
func (db *DB) WithoutRow(ctx context.Context, rule *plan.Rule, t *plan.Template, keys []plan.Key, intact bool) (without []plan.Key, err error) {
	for chunk := range slices.Chunk(keys, plan.RowsPerQuery) {
		leave, err := db.Slot(ctx, rule, write.Background)
		if err != nil {
			return nil, err
		}
		chunk, err = search.WithoutRow(ctx, db, rule, t, chunk, plan.Existence{Intact: intact})
		if leave(); err != nil {
			return nil, err
		}
		without = append(without, chunk...)
	}
	return without, nil
}

// Select implements [search.Tables].
func (db *DB) Select(ctx context.Context, rule *plan.Rule, ask plan.Ask, how plan.Selection, p write.Priority, visit func(int, []string, plan.Rank) error) error {
	shard, places := ask.Shard, places{keys: ask.Keys}
	t := shard.Template(rule.Templates[0])
	query, args := shard.LoadQuery(t, ask.Keys, how)
	var visitErr error
	err := db.queryOn(ctx, rule, []*plan.Shard{shard}, p, query, args, func(rows *schema.Rows) error {
		width := len(t.Columns)
		e, items := &plan.Encoder{Rule: rule, Names: plan.ColumnNames(rows.Columns()[width:])}, []string(nil)
		for i, name := range e.Names {
			if shard.HoldsJSON(name) {
				rows.ReadAsJSON(width + i)
			}
		}
		for visitErr == nil && rows.Next() {
			// The key is made from the row: a collation may have found rows of other keys.
			row, rank := rows.Values(), plan.Rank(nil)
			if how.Ranked {
				row, rank = shard.CutRank(row)
			}
			key, ok := t.Render(row[:width])
			if at, wanted := places.of(rule.PartKey(key, row[width])); ok && wanted {
				items = e.Append(items[:0], row[width:])
				visitErr = visit(at, items, rank)
			}
		}
		return visitErr
	})
	if err == nil || visitErr != nil {
		return err
	}
	return write.QueryError{Err: err}
}

// places finds keys by name. Rows mostly come in the order of their keys, and no map is then needed.
type places struct {
	keys   []plan.Key
	last   int
	byName map[string]int
}

func (p *places) of(name string) (at int, ok bool) {
	for at = p.last; p.byName == nil && at < min(p.last+2, len(p.keys)); at++ {
		if p.keys[at].Name == name {
			p.last = at
			return at, true
		}
	}
	if p.byName == nil {
		p.byName = make(map[string]int, len(p.keys))
		for i, k := range p.keys {
			p.byName[k.Name] = i
		}
	}
	at, ok = p.byName[name]
	return at, ok
}

// Exists implements [search.Tables].
func (db *DB) Exists(ctx context.Context, rule *plan.Rule, t *plan.Template, asks []plan.Ask, how plan.Existence, p write.Priority, visit func(int, string)) error {
	query, args := plan.ExistsQuery(t, asks, how)
	err := db.queryOn(ctx, rule, plan.Map(asks, func(a plan.Ask) *plan.Shard { return a.Shard }), p, query, args, eachRow(func(row []cdc.Value) {
		ask, _ := strconv.Atoi(row[0].Data)
		key, _ := t.Render(row[1:])
		visit(ask, key)
	}))
	if err != nil {
		return write.QueryError{Err: err}
	}
	return nil
}

// queryOn runs a query of a load on the server of some shards. Where the rule has only one, the load has its slot already.
func (db *DB) queryOn(ctx context.Context, rule *plan.Rule, shards []*plan.Shard, p write.Priority, query string, args []any, read func(*schema.Rows) error) error {
	s := db.servers[shards[0].ID.Server]
	if len(rule.Servers) == 1 {
		return db.queryFor(ctx, rule, shards, query, args, read)
	}
	leave, err := s.enter(ctx, rule, p)
	if err != nil {
		return err
	}
	defer leave()
	// The load also holds keys whose rows are on other servers, so it does not wait long for one that has gone silent.
	asking, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	defer time.AfterFunc(livePatience, func() {
		if err := s.ping(asking, bindTimeout); err != nil {
			giveUp(write.ErrDown)
		}
	}).Stop()
	if err = db.queryFor(asking, rule, shards, query, args, read); err != nil && asking.Err() != nil {
		return context.Cause(asking)
	}
	return err
}
