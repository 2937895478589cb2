package sqldb

import (
	"context"
	"errors"
	"fmt"
	"maps"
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
	// into gathers keys: at first the work itself, which had own of them, and then what is to be spilled.
	into *plan.Work
	own  int
	// down has the servers that have failed. The keys on the others are found all the same.
	down map[string]error
}

// Find implements [write.Database].
func (db *DB) Find(ctx context.Context, work *plan.Work, priority write.Priority, spill func(*plan.Work) error) error {
	f := &finder{db: db, work: work, priority: priority, spill: spill, into: work, down: map[string]error{}}
	for ; len(work.Unread) > 0; work.Unread = work.Unread[1:] {
		t := work.Unread[0].Trigger
		for chunk := range slices.Chunk(work.Unread[0].Lists, plan.RowsPerQuery) {
			query, args := t.RowsQuery(chunk)
			if err := f.each(ctx, t.Shard(), t.Reads(), query, args, func(row []cdc.Value) { work.AddRead(t, row) }); err != nil {
				return err
			}
		}
	}
	if len(work.Lookups) == 0 {
		return nil
	}
	current, down := db.Current(ctx, work.Rule, priority)
	maps.Copy(f.down, down)
	f.own = work.Count()
	for _, of := range work.Lookups {
		if err := f.find(ctx, current, of); err != nil {
			return err
		}
	}
	if err := f.spillFound(f.into); err != nil || len(f.down) == 0 {
		return err
	}
	return f.down[slices.Min(slices.Collect(maps.Keys(f.down)))]
}

// find finds the keys of one trigger's rows.
func (f *finder) find(ctx context.Context, current *plan.Rule, of *plan.TriggerTuples) error {
	if !of.Trigger.NeedsQuery() {
		return current.EachTenant(of.Trigger, of.Lists, func(from *plan.Shard, row []cdc.Value) error {
			f.into.AddFound(of.Trigger, from, row)
			return f.makeRoom()
		})
	}
	for _, l := range f.work.LookupsFor(current, of.Trigger) {
		for chunk := range slices.Chunk(of.Lists, plan.LookupsPerQuery) {
			server := l.Shard.ID.Server
			if f.down[server] != nil {
				break
			}
			err := f.makeRoom()
			if err == nil {
				err = f.lookUp(ctx, of.Trigger, l, chunk)
			}
			if errors.Is(err, write.ErrDown) && errors.As(err, new(write.QueryError)) {
				f.down[server] = err
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// makeRoom spills the keys so far if they are many. Once the work is full, further keys are not kept, and the recheck runs their lookups again.
func (f *finder) makeRoom() error {
	if f.into.Count()-f.own <= plan.LookupKeys {
		return nil
	}
	err := f.spillFound(f.into)
	f.own, f.into = 0, &plan.Work{Rule: f.work.Rule}
	return err
}

// each runs a query for keys, which reads some tables on the server of a shard.
func (f *finder) each(ctx context.Context, shard *plan.Shard, reads, query string, args []any, visit func(row []cdc.Value)) error {
	on := f.db.servers[shard.ID.Server]
	limited, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	limits := []*semaphore.Weighted{on.slotsOn(reads)}
	if limited = schema.Hasty(limited); f.priority == write.Background { // Its time begins when it has a slot.
		limited, limits = ctx, nil
	}
	release, err := write.Acquire(limited, limits...)
	if err != nil {
		return write.QueryError{Err: err}
	}
	defer release()
	leave, err := on.enter(limited, f.work.Rule, f.priority)
	if err != nil {
		return write.QueryError{Err: err}
	}
	defer leave()
	limited, cancel = context.WithTimeout(limited, backgroundLookupTimeout)
	defer cancel()
	err = schema.UnlessLocked(limited, on.SQL(), query, func(ctx context.Context, query string) error {
		return f.db.queryFor(ctx, f.work.Rule, []*plan.Shard{shard}, query, args, eachRow(visit))
	})
	if schema.IsLocked(err) {
		on.shares[f.work.Rule.Index].suspect()
	}
	if err != nil {
		return write.QueryError{Err: err}
	}
	return nil
}

// lookUp finds the keys of some changed rows.
func (f *finder) lookUp(ctx context.Context, t *plan.Trigger, l *plan.Lookup, lists [][]cdc.Value) error {
	var rows [][]cdc.Value
	query, args := l.Query(t, lists)
	if err := f.each(ctx, l.Shard, l.Reads, fmt.Sprint(query, " LIMIT ", plan.LookupKeys+1), args, func(row []cdc.Value) { rows = append(rows, slices.Clone(row)) }); err != nil {
		return err
	}
	if len(rows) > plan.LookupKeys {
		return f.stream(ctx, t, l.Shard, query, args)
	}
	for _, row := range rows {
		f.into.AddFound(t, l.Shard, row)
	}
	return nil
}

// stream writes the keys of a lookup as its rows come. Reading it in ranges instead would have MySQL sort the whole result for each.
func (f *finder) stream(ctx context.Context, t *plan.Trigger, shard *plan.Shard, query string, args []any) error {
	rule, on := f.work.Rule, f.db.servers[shard.ID.Server]
	release, err := write.Acquire(ctx, on.shares[rule.Index].stream, on.streams)
	if err != nil {
		return err
	}
	defer release()
	leave, err := on.enter(ctx, rule, f.priority)
	if err != nil {
		return err
	}
	leave = sync.OnceFunc(leave)
	defer leave()
	var spillErr error
	found := &plan.Work{Rule: rule}
	err = f.db.queryFor(ctx, rule, []*plan.Shard{shard}, query, args, func(rows *schema.Rows) error {
		for read := 1; spillErr == nil && rows.Next(); read++ {
			if found.AddFound(t, shard, rows.Values()); read%plan.LookupKeys == 0 {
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
func (f *finder) spillFound(found *plan.Work) error {
	if found == f.work {
		return nil
	}
	f.work.Added = append(f.work.Added, found.Added...)
	return f.spill(found)
}
