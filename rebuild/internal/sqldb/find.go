package sqldb

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

const (
	// lookupTimeout is how long a live change waits for one query for keys. A catch-up has longer.
	lookupTimeout, backgroundLookupTimeout = 10 * time.Second, 50 * time.Second
	streamsAtOnce                          = 2
)

// finder finds the keys of one work.
type finder struct {
	db       *DB
	work     *plan.Work
	priority write.Priority
	spill    func(*plan.Work) error
}

// Find implements [write.Database].
func (db *DB) Find(ctx context.Context, work *plan.Work, priority write.Priority, spill func(*plan.Work) error) error {
	f := finder{db, work, priority, spill}
	for ; len(work.Unread) > 0; work.Unread = work.Unread[1:] {
		t := work.Unread[0].Trigger
		for chunk := range slices.Chunk(work.Unread[0].Lists, plan.RowsPerQuery) {
			query, args := t.RowsQuery(chunk)
			if err := f.each(ctx, t.Reads(), query, args, func(row []cdc.Value) { work.AddRead(t, row) }); err != nil {
				return err
			}
		}
	}
	own, into := work.Count(), work
	for _, of := range work.Lookups {
		for chunk := range slices.Chunk(of.Lists, plan.LookupsPerQuery) {
			// Once the work is full, further keys are not kept, and the recheck runs their lookups again.
			if into.Count()-own > plan.LookupKeys {
				if err := f.spillFound(into); err != nil {
					return err
				}
				own, into = 0, &plan.Work{Rule: work.Rule}
			}
			if err := f.lookUp(ctx, of.Trigger, chunk, into); err != nil {
				return err
			}
		}
	}
	return f.spillFound(into)
}

// each runs a query for keys, which reads some tables.
func (f finder) each(ctx context.Context, reads, query string, args []any, visit func(row []cdc.Value)) error {
	limited, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	limits := []*semaphore.Weighted{f.db.slotsOn(reads)}
	if limited = schema.Hasty(limited); f.priority == write.Background { // Its time begins when it has a slot.
		limited, limits = ctx, nil
	}
	release, err := write.Acquire(limited, limits...)
	if err != nil {
		return write.QueryError{Err: err}
	}
	defer release()
	leave, err := f.db.Enter(limited, f.work.Rule, f.priority)
	if err != nil {
		return write.QueryError{Err: err}
	}
	defer leave()
	limited, cancel = context.WithTimeout(limited, backgroundLookupTimeout)
	defer cancel()
	f.db.shares[f.work.Rule.Index].queries.Inc()
	err = schema.UnlessLocked(limited, f.db.SQL(), query, func(ctx context.Context, query string) error {
		return f.db.queryFor(ctx, f.work.Rule, query, args, eachRow(visit))
	})
	if schema.IsLocked(err) {
		f.db.shares[f.work.Rule.Index].suspect()
	}
	if err != nil {
		return write.QueryError{Err: err}
	}
	return nil
}

// lookUp finds the keys of some changed rows.
func (f finder) lookUp(ctx context.Context, t *plan.Trigger, lists [][]cdc.Value, into *plan.Work) error {
	var rows [][]cdc.Value
	query, args := t.Lookup.Query(lists)
	if err := f.each(ctx, t.Lookup.Reads, fmt.Sprint(query, " LIMIT ", plan.LookupKeys+1), args, func(row []cdc.Value) { rows = append(rows, slices.Clone(row)) }); err != nil {
		return err
	}
	if len(rows) > plan.LookupKeys {
		return f.stream(ctx, t, query, args)
	}
	for _, row := range rows {
		into.AddFound(t, row)
	}
	return nil
}

// stream writes the keys of a lookup as its rows come. Reading it in ranges instead would have MySQL sort the whole result for each.
func (f finder) stream(ctx context.Context, t *plan.Trigger, query string, args []any) error {
	rule, share := f.work.Rule, f.db.shares[f.work.Rule.Index]
	release, err := write.Acquire(ctx, share.stream, f.db.streams)
	if err != nil {
		return err
	}
	defer release()
	leave, err := f.db.Enter(ctx, rule, f.priority)
	if err != nil {
		return err
	}
	leave = sync.OnceFunc(leave)
	defer leave()
	share.queries.Inc()
	var spillErr error
	found := &plan.Work{Rule: rule}
	err = f.db.queryFor(ctx, rule, query, args, func(rows *schema.Rows) error {
		for read := 1; spillErr == nil && rows.Next(); read++ {
			if found.AddFound(t, rows.Values()); read%plan.LookupKeys == 0 {
				leave() // The loads of these keys need the slot.
				spillErr, found = f.spillFound(found), &plan.Work{Rule: rule}
			}
		}
		return spillErr
	})
	switch leave(); {
	case spillErr != nil:
		return spillErr
	case err != nil:
		return write.QueryError{Err: err}
	}
	return f.spillFound(found)
}

// spillFound leaves the work itself to the caller.
func (f finder) spillFound(found *plan.Work) error {
	if found == f.work {
		return nil
	}
	f.work.Added = append(f.work.Added, found.Added...)
	return f.spill(found)
}
