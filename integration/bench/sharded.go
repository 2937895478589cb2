package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	// manyTables is how many tables the sharded side has.
	manyTables = 1024
	rebuilding = "    rebuild: cached\n"
)

// shardedAndNot starts a MySQL that has the same rows twice: in manyTables tables, and in one.
func (b *bench) shardedAndNot(ctx context.Context, rows int) (own *bench, many, one *shards, err error) {
	if own, err = b.withShardedMySQL(ctx, manyTables); err != nil {
		return nil, nil, nil, err
	}
	if _, err = createItems(ctx, own.db, rows); err != nil {
		return nil, nil, nil, err
	}
	many, manyErr := createShards(ctx, own.db, "many", manyTables, rows)
	one, oneErr := createShards(ctx, own.db, "one", 1, rows)
	return own, many, one, errors.Join(manyErr, oneErr)
}

// shardedBacklog drains a backlog over many tables, and the same transactions on one.
func (b *bench) shardedBacklog(ctx context.Context) error {
	const beside = "the same rows in one table"
	rows := b.scaled(200_000)
	deleted := b.compare("Backlog over 1,024 tables to keys gone", beside, "rows/s", atLeast(0.9))
	rebuilt := b.compare("Backlog over 1,024 tables to keys rebuilt", beside, "keys/s", atLeast(0.7))
	own, many, one, err := b.shardedAndNot(ctx, rows)
	if err != nil {
		return err
	}
	type sides struct{ deleting, rebuilding drained }
	side := func(s *shards, into *sides) func() error {
		return func() (err error) {
			into.deleting, into.rebuilding, err = own.drainShards(ctx, s)
			return err
		}
	}
	var ours, theirs sides
	costs := []*cost{b.cost(deleted.work), b.cost("The same in one table"), b.cost(rebuilt.work), b.cost("The same in one table")}
	return b.rounds(0, func() {
		deleted.add(perSecond(rows, ours.deleting.took()), perSecond(rows, theirs.deleting.took()))
		rebuilt.add(perSecond(rows, ours.rebuilding.took()), perSecond(rows, theirs.rebuilding.took()))
		for i, d := range []drained{ours.deleting, theirs.deleting, ours.rebuilding, theirs.rebuilding} {
			costs[i].add(d.spent, rows)
		}
	}, side(many, &ours), side(one, &theirs))
}

// drainShards writes one backlog for two new deployments, so neither has to read past the other side's.
func (b *bench) drainShards(ctx context.Context, s *shards) (deleted, rebuilt drained, err error) {
	if err := b.rdb.FlushAll(ctx).Err(); err != nil {
		return deleted, rebuilt, err
	}
	var services [2]*service
	for i, rule := range []string{s.rule(), s.rule() + rebuilding} {
		if services[i], err = b.stoppedService(ctx, rule); err != nil {
			return deleted, rebuilt, err
		}
	}
	if err := errors.Join(s.write(ctx), b.cacheAll(ctx, s.rows)); err != nil {
		return deleted, rebuilt, err
	}
	if deleted, err = b.drainAlone(ctx, services[0], s.rows, func() error { return b.requireEmpty(ctx) }); err != nil {
		return deleted, rebuilt, err
	}
	if err := b.cacheAll(ctx, s.rows); err != nil {
		return deleted, rebuilt, err
	}
	// Comparing takes the servers' time, so only the last keys are compared before the costs are read.
	rebuilt, err = b.drainAlone(ctx, services[1], s.rows, func() error { return b.requireShardsLoaded(ctx, s, s.rows-100, s.rows) })
	return deleted, rebuilt, errors.Join(err, b.requireShardsLoaded(ctx, s, 0, s.rows))
}

// shardedQueries counts what it takes to rebuild a key, one update at a time.
func (b *bench) shardedQueries(ctx context.Context) error {
	const work, beside = "One row of 1,024 tables updated, and its key rebuilt", "one table"
	queries := b.compare(work, beside, "queries, recheck included", atMost(1))
	reads := b.compare(work, beside, "tables read, recheck included", atMost(1))
	own, many, one, err := b.shardedAndNot(ctx, 2*manyTables)
	if err != nil {
		return err
	}
	var ours, theirs loadCounts
	side := func(s *shards, into *loadCounts) func() error {
		return func() (err error) {
			*into, err = own.countLoads(ctx, s)
			return err
		}
	}
	return b.rounds(0, func() {
		queries.add(ours.queries, theirs.queries)
		reads.add(ours.tables, theirs.tables)
	}, side(many, &ours), side(one, &theirs))
}

// loadCounts has rebuilder's count of queries, and MySQL's of the tables that those have read. One query may read many.
type loadCounts struct{ queries, tables float64 }

func (b *bench) loadsSoFar(ctx context.Context, service *service, s *shards) (c loadCounts, err error) {
	const query = "SELECT SUM(COUNT_READ_EXTERNAL) FROM performance_schema.table_lock_waits_summary_by_table WHERE OBJECT_SCHEMA LIKE ?"
	c.queries, err = service.Metric(ctx, "rebuilder_queries_total")
	return c, errors.Join(err, b.db.QueryRowContext(ctx, query, s.prefix+"%").Scan(&c.tables))
}

// countLoads returns the counts for an update. Each has had its recheck before the next, so no two share a query.
func (b *bench) countLoads(ctx context.Context, s *shards) (loadCounts, error) {
	const updates, stride = 10, 199
	if err := b.rdb.FlushAll(ctx).Err(); err != nil {
		return loadCounts{}, err
	}
	service, err := b.startService(ctx, "verify: {rate: 0}"+s.rule()+rebuilding+"    recheck: 100ms\n")
	if err != nil {
		return loadCounts{}, err
	}
	var before loadCounts
	for i := 0; i <= updates && err == nil; i++ {
		if err = b.rebuildOne(ctx, service, s, i*stride, i+1); i == 0 && err == nil { // The first also checks the format of cached values.
			before, err = b.loadsSoFar(ctx, service, s)
		}
	}
	if err != nil {
		return loadCounts{}, err
	}
	after, err := b.loadsSoFar(ctx, service, s)
	for i := range updates + 1 { // This reads the tables, so it comes after the count.
		err = errors.Join(err, b.requireShardsLoaded(ctx, s, i*stride, i*stride+1))
	}
	return loadCounts{(after.queries - before.queries) / updates, (after.tables - before.tables) / updates}, errors.Join(err, service.Stop())
}

// rebuildOne updates a row whose key is cached, and waits for the recheck.
func (b *bench) rebuildOne(ctx context.Context, service *service, s *shards, id, changesSoFar int) error {
	if err := errors.Join(b.rdb.Set(ctx, key(id), staleValue, time.Hour).Err(), s.touch(ctx, id)); err != nil {
		return err
	}
	return errors.Join(service.awaitWatermark(ctx, time.Now()), service.settle(ctx, changesSoFar))
}

// shardedStartUp starts new deployments on two servers, so that the smaller does not pay for the catalog of the larger.
func (b *bench) shardedStartUp(ctx context.Context) error {
	const factor = 10
	few := int(manyTables * min(1, b.scale))
	work, beside := "Start-up with "+humanize.Comma(int64(factor*few))+" tables", humanize.Comma(int64(few))+" tables"
	took, memory := b.compare(work, beside, "ms", atMost(factor)), b.compare(work, beside, "peak MiB", atMost(factor))
	var started [2]startUp
	var sides []func() error
	for i, tables := range []int{factor * few, few} {
		own, err := b.withShardedMySQL(ctx, tables)
		if err != nil {
			return err
		}
		if _, err = createItems(ctx, own.db, tables); err != nil {
			return err
		}
		s, err := createShards(ctx, own.db, "many", tables, tables)
		if err != nil {
			return err
		}
		sides = append(sides, func() (err error) {
			started[i], err = own.startOn(ctx, s)
			return err
		})
	}
	return b.rounds(0, func() {
		took.add(milliseconds(started[0].took), milliseconds(started[1].took))
		memory.add(started[0].peakMiB, started[1].peakMiB)
	}, sides...)
}

type startUp struct {
	took    time.Duration
	peakMiB float64
}

// startOn times a first start until its watermark has passed the launch. The memory is read once every table has had a change.
func (b *bench) startOn(ctx context.Context, s *shards) (u startUp, err error) {
	if err := b.rdb.FlushAll(ctx).Err(); err != nil {
		return u, err
	}
	service, err := b.newService(freshName(), s.rule()+rebuilding, "run")
	if err != nil {
		return u, err
	}
	launched := time.Now()
	if err := service.Launch(); err != nil {
		return u, err
	}
	if err := service.awaitWatermark(ctx, launched); err != nil {
		return u, err
	}
	u.took = time.Since(launched)
	if err := errors.Join(b.cacheAll(ctx, s.rows), s.write(ctx)); err != nil {
		return u, err
	}
	if err := errors.Join(service.awaitWatermark(ctx, time.Now()), service.settle(ctx, s.rows), b.requireShardsLoaded(ctx, s, 0, s.rows)); err != nil {
		return u, fmt.Errorf("with %d tables: %w", s.tables, err)
	}
	u.peakMiB, err = peakMiB(service.Process)
	return u, errors.Join(err, service.Stop())
}
