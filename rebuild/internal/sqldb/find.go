package sqldb

import (
	"context"
	"slices"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// lookupTimeout is how long one query for keys may hold up the stream.
const lookupTimeout = 10 * time.Second

// Find implements [write.Loader].
func (db *DB) Find(ctx context.Context, work *plan.Work, spill func([]plan.Key) error) error {
	for ; len(work.Unread) > 0; work.Unread = work.Unread[1:] {
		t := work.Unread[0].Trigger
		for chunk := range slices.Chunk(work.Unread[0].Lists, plan.RowsPerQuery) {
			query, args := t.RowsQuery(chunk)
			if err := db.find(ctx, work.Rule, query, args, func(row []cdc.Value) { work.AddRead(t, row) }); err != nil {
				return err
			}
		}
	}
	own := len(work.Keys)
	for _, of := range work.Lookups {
		for chunk := range slices.Chunk(of.Lists, plan.LookupsPerQuery) {
			if err := db.lookUp(ctx, work, of.Trigger, chunk, len(work.Keys)-own > plan.LookupKeys, spill); err != nil {
				return err
			}
		}
	}
	return nil
}

func (db *DB) find(ctx context.Context, rule *plan.Rule, query string, args []any, visit func(row []cdc.Value)) error {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	db.rules[rule.Index].queries.Inc()
	if err := db.each(ctx, write.Live, query, args, visit); err != nil {
		return write.QueryError{Err: err}
	}
	return nil
}

// lookUp finds the keys of some changed rows. If the work is full they are not kept, and the recheck runs the lookup again.
func (db *DB) lookUp(ctx context.Context, work *plan.Work, t *plan.Trigger, lists [][]cdc.Value, full bool, spill func([]plan.Key) error) error {
	var rows [][]cdc.Value
	query, args := t.Lookup.Query(lists)
	if err := db.find(ctx, work.Rule, query, args, func(row []cdc.Value) { rows = append(rows, slices.Clone(row)) }); err != nil {
		return err
	}
	if len(rows) > plan.LookupKeys {
		return db.streamLookups(ctx, work, t, lists, spill)
	}
	into := work
	if full {
		into = &plan.Work{Rule: work.Rule}
	}
	for _, row := range rows {
		into.AddFound(t, row)
	}
	if full {
		return spillFound(work, into, spill)
	}
	return nil
}

// streamLookups reads each lookup's result in ranges, so that no query stays open while keys are written.
func (db *DB) streamLookups(ctx context.Context, work *plan.Work, t *plan.Trigger, lists [][]cdc.Value, spill func([]plan.Key) error) error {
	order := slices.Clone(t.Lookup.Results)
	for i := range order {
		order[i].Nullable = true // A result does not say.
	}
	for _, values := range lists {
		scan := rangeScan{Pool: db.Pool, Priority: write.Live, From: t.Lookup.From, Args: t.Lookup.Args(values), Order: order, Select: order, Rows: plan.LookupKeys}
		for r, first := (bounds{}), true; first || r.To != nil; first = false {
			found := &plan.Work{Rule: work.Rule}
			limited, cancel := context.WithTimeout(ctx, lookupTimeout)
			db.rules[work.Rule.Index].queries.Add(2)
			var err error
			if r, err = scan.Next(limited, r.To); err == nil {
				err = scan.Read(limited, r, func(row []cdc.Value) { found.AddFound(t, row) })
			}
			if cancel(); err != nil {
				return write.QueryError{Err: err}
			}
			if err := spillFound(work, found, spill); err != nil {
				return err
			}
		}
	}
	return nil
}

func spillFound(work, found *plan.Work, spill func([]plan.Key) error) error {
	if len(found.Prefixes.Keys) > 0 {
		work.Ask(plan.Request{Reason: plan.TooManyPrefixes})
	}
	work.Added = append(work.Added, found.Added...)
	return spill(found.Keys)
}
