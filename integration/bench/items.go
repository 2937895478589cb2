package main

import (
	"context"
	"database/sql"
	"fmt"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/rebuilder/rebuilder/internal/keyspace"
)

const (
	keyPrefix = "item:"
	// pipelineKeys is how many commands the bare side, and the benchmark itself, send at once.
	pipelineKeys = 1000
	// staleValue is as long as a row's JSON.
	staleValue = `{"id":0,"version":0,"name":"Item number 0 of the catalogue","price":"24.90","stock":17,` +
		`"summary":"0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef","added":"2025-01-01 00:00:00"}`
)

// items is the table that most lines change. Its ids start at 0.
type items struct {
	db   *sql.DB
	rows int
	// version is what the latest write set.
	version int
}

func createItems(ctx context.Context, db *sql.DB, rows int) (*items, error) {
	return &items{db: db, rows: rows}, execute(ctx, db,
		"CREATE TABLE digits (d INT PRIMARY KEY)",
		"INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)",
		`CREATE TABLE items (id BIGINT PRIMARY KEY, version INT NOT NULL, name VARCHAR(80) NOT NULL, price DECIMAL(10, 2) NOT NULL,
			stock INT NOT NULL, summary VARCHAR(255) NOT NULL, added DATETIME NOT NULL)`,
		`INSERT INTO items SELECT n, 0, CONCAT('Item number ', n, ' of the catalogue'), n % 9973 / 7, n % 101, SHA2(n, 256),
			'2025-01-01' + INTERVAL n SECOND FROM `+numbers(rows))
}

// numbers returns the end of a SELECT whose column n counts from 0.
func numbers(count int) string {
	sum, tables := "0", "(SELECT 0) zero"
	for power := 1; power < count; power *= 10 {
		sum, tables = fmt.Sprintf("%s + d%d.d * %[2]d", sum, power), fmt.Sprintf("%s, digits d%d", tables, power)
	}
	return fmt.Sprintf("(SELECT %s AS n FROM %s) numbers WHERE n < %d ORDER BY n", sum, tables, count)
}

func execute(ctx context.Context, db *sql.DB, statements ...string) error {
	for _, statement := range statements {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// write updates the first rows as fast as MySQL can, with a connection for each core, and returns how long that took.
func (t *items) write(ctx context.Context, rows, perTransaction int) (time.Duration, error) {
	t.version++
	began := time.Now()
	err := inChunks(ctx, runtime.NumCPU(), rows, perTransaction, func(first, end int) error {
		return t.update(ctx, end-first, "version = ? WHERE id BETWEEN ? AND ?", t.version, first, end-1)
	})
	return time.Since(began), err
}

// touch updates one row.
func (t *items) touch(ctx context.Context, id int) error {
	return t.update(ctx, 1, "stock = stock + 1 WHERE id = ?", id)
}

func (t *items) update(ctx context.Context, rows int, set string, args ...any) error {
	result, err := t.db.ExecContext(ctx, "UPDATE items SET "+set, args...)
	if err != nil {
		return err
	}
	if changed, _ := result.RowsAffected(); changed != int64(rows) {
		return fmt.Errorf("an update changed %d rows, not %d", changed, rows)
	}
	return nil
}

// inChunks deals out the numbers below n, in order, to several goroutines.
func inChunks(ctx context.Context, goroutines, n, size int, do func(first, end int) error) error {
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range goroutines {
		group.Go(func() error {
			for ctx.Err() == nil {
				first := int(next.Add(int64(size))) - size
				if first >= n {
					return nil
				}
				if err := do(first, min(first+size, n)); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}

func key(id int) string { return keyPrefix + strconv.Itoa(id) }

func keys(first, end int) []string {
	names := make([]string, 0, end-first)
	for id := first; id < end; id++ {
		names = append(names, key(id))
	}
	return names
}

// cacheAll gives the first keys a stale value, with a TTL as an application would.
func (b *bench) cacheAll(ctx context.Context, n int) error { return b.cacheEach(ctx, n, itemKeys) }

func itemKeys(id int) []string { return []string{key(id)} }

// cacheEach is cacheAll for any keys of the first rows.
func (b *bench) cacheEach(ctx context.Context, n int, keysOf func(id int) []string) error {
	return b.pipelined(ctx, n, func(p redis.Pipeliner, first, end int) {
		for id := first; id < end; id++ {
			for _, name := range keysOf(id) {
				p.Set(ctx, name, staleValue, time.Hour)
			}
		}
	})
}

// cacheOthers stores so many keys that no rule owns.
func (b *bench) cacheOthers(ctx context.Context, n int) error {
	return b.pipelined(ctx, n, func(p redis.Pipeliner, first, end int) {
		for i := first; i < end; i++ {
			p.Set(ctx, fmt.Sprint("other:", i), "", time.Hour)
		}
	})
}

// pipelined sends commands for the numbers below n. Two pipelines are under way, so that Redis never waits.
func (b *bench) pipelined(ctx context.Context, n int, queue func(p redis.Pipeliner, first, end int)) error {
	return inChunks(ctx, 2, n, pipelineKeys, func(first, end int) error {
		p := b.rdb.Pipeline()
		queue(p, first, end)
		_, err := p.Exec(ctx)
		return err
	})
}

// requireEmpty fails if Redis holds an item. With all of them gone, the walk is too short to add to Redis's cost.
func (b *bench) requireEmpty(ctx context.Context) error {
	masters, err := keyspace.Masters(ctx, b.rdb)
	for i := 0; i < len(masters) && err == nil; i++ {
		left := masters[i].Scan(ctx, 0, keyPrefix+"*", 10_000).Iterator()
		for name := range left.Vals(ctx) {
			return fmt.Errorf("%s was not deleted", name)
		}
		err = left.Err()
	}
	return err
}
