package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// The bare side loads as rebuilder does by default: this many rows to a query, and this many queries at once.
	rowsPerQuery, queriesAtOnce = 500, 4
	bareLoad                    = "batched SELECT and pipelined SET"
)

// rebuild compares the rebuilding of a backlog's keys with loading them under no lock.
func (b *bench) rebuild(ctx context.Context) error {
	const work = "Backlog to keys rebuilt"
	speed, spent, rows := b.compare(work, bareLoad, "keys/s", atLeast(0.5)), b.cost(work), b.scaled(200_000)
	s, err := b.stoppedService(ctx, itemRule+"    rebuild: cached\n")
	if err != nil {
		return err
	}
	for round := range b.repeats {
		if _, err := b.items.write(ctx, rows, 100); err != nil {
			return err
		}
		var ours drained
		var bare time.Duration
		stale := func() error { return b.cacheAll(ctx, rows) }
		err := inTurn(round, func() (err error) {
			if err := stale(); err != nil {
				return err
			}
			// Comparing every key takes the servers' time, so only the last ones are compared before the costs are read.
			ours, err = b.drainAlone(ctx, s, rows, func() error { return b.requireLoaded(ctx, max(0, rows-4000), rows) })
			return errors.Join(err, b.requireLoaded(ctx, 0, rows))
		}, func() (err error) {
			bare, err = b.timeLoad(ctx, rows, stale, func() error { return b.loadBare(ctx, rows, byList) })
			return err
		})
		if err != nil {
			return err
		}
		speed.add(perSecond(rows, ours.took()), perSecond(rows, bare))
		spent.add(ours.spent, rows)
	}
	return nil
}

// backfill times the whole command, start-up included, on an empty Redis.
func (b *bench) backfill(ctx context.Context) error {
	speed, rows := b.compare("Backfill", bareLoad, "keys/s", atLeast(0.6)), b.items.rows
	s, err := b.newService(freshName(), "limits: {background_rate: 0}"+itemRule+"    rebuild: cached\n", "backfill")
	if err != nil {
		return err
	}
	empty := func() error { return b.rdb.FlushAll(ctx).Err() }
	command := func() error {
		if output, err := exec.CommandContext(ctx, s.Command[0], s.Command[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("rebuilder backfill: %w\n%s", err, output)
		}
		return nil
	}
	var ours, bare time.Duration
	return b.rounds(0, func() { speed.add(perSecond(rows, ours), perSecond(rows, bare)) }, func() (err error) {
		ours, err = b.timeLoad(ctx, rows, empty, command)
		return err
	}, func() (err error) {
		bare, err = b.timeLoad(ctx, rows, empty, func() error { return b.loadBare(ctx, rows, byRange) })
		return err
	})
}

func (b *bench) timeLoad(ctx context.Context, rows int, prepare, load func() error) (time.Duration, error) {
	if err := prepare(); err != nil {
		return 0, err
	}
	began := time.Now()
	if err := load(); err != nil {
		return 0, err
	}
	return time.Since(began), b.requireLoaded(ctx, 0, rows)
}

// byList is the condition for keys that changes name, and byRange for a walk of the table.
func byList(first, end int) string {
	list := []byte("id IN (")
	for id := first; id < end; id++ {
		list = append(strconv.AppendInt(list, int64(id), 10), ',')
	}
	return string(list[:len(list)-1]) + ")"
}

func byRange(first, end int) string { return fmt.Sprintf("id >= %d AND id < %d", first, end) }

func (b *bench) loadBare(ctx context.Context, rows int, where func(first, end int) string) error {
	return inChunks(ctx, queriesAtOnce, rows, rowsPerQuery, func(first, end int) error {
		_, err := b.rdb.Pipelined(ctx, func(p redis.Pipeliner) error {
			return readItems(ctx, b.db, "items", where(first, end), func(key string, value []byte) { p.Set(ctx, key, value, time.Hour) })
		})
		return err
	})
}

// readItems yields rows as the JSON that rebuilder makes of them. None of their text needs escaping.
func readItems(ctx context.Context, db *sql.DB, table, where string, yield func(key string, value []byte)) error {
	rows, err := db.QueryContext(ctx, "SELECT * FROM "+table+" WHERE "+where)
	if err != nil {
		return err
	}
	defer rows.Close()
	var cells [7]sql.RawBytes
	for rows.Next() {
		if err := rows.Scan(&cells[0], &cells[1], &cells[2], &cells[3], &cells[4], &cells[5], &cells[6]); err != nil {
			return err
		}
		value := make([]byte, 0, 256)
		for i, lead := range [...]string{`{"id":`, `,"version":`, `,"name":"`, `","price":"`, `","stock":`, `,"summary":"`, `","added":"`} {
			value = append(append(value, lead...), cells[i]...)
		}
		yield(keyPrefix+string(cells[0]), append(value, `"}`...))
	}
	return rows.Err()
}

// requireLoaded fails unless each key in a range holds its row, byte for byte.
func (b *bench) requireLoaded(ctx context.Context, from, to int) error {
	return inChunks(ctx, 2, to-from, pipelineKeys, func(first, end int) error {
		want := map[string]string{}
		if err := readItems(ctx, b.db, "items", byRange(from+first, from+end), func(key string, value []byte) { want[key] = string(value) }); err != nil {
			return err
		}
		return b.requireValues(ctx, keys(from+first, from+end), want)
	})
}

func (b *bench) requireValues(ctx context.Context, names []string, want map[string]string) error {
	values, err := b.rdb.MGet(ctx, names...).Result()
	if err != nil {
		return err
	}
	for i, name := range names {
		if values[i] != want[name] {
			return fmt.Errorf("%s holds %v, but its row is %s", name, values[i], want[name])
		}
	}
	return nil
}
