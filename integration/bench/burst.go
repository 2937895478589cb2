package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

const hotKeys = 100

// burst counts what a burst of single updates to a few hot keys costs MySQL, while they are being read.
func (b *bench) burst(ctx context.Context) error {
	updates := b.scaled(100_000)
	work, beside := fmt.Sprintf("%s updates to %d hot keys", figure(float64(updates)), hotKeys), "one for each update"
	loads, selects := b.compare(work, beside, "queries that load keys", atMost(0.01)), b.compare(work, beside, "SELECTs of any kind", atMost(0))
	for range b.repeats {
		loaded, selected, err := b.burstRound(ctx, updates)
		if err != nil {
			return err
		}
		loads.add(loaded, float64(updates))
		selects.add(float64(selected), float64(updates))
	}
	return nil
}

func (b *bench) burstRound(ctx context.Context, updates int) (loads float64, selects int, err error) {
	if err := b.loadBare(ctx, hotKeys, byRange); err != nil {
		return 0, 0, err
	}
	s, err := b.startService(ctx, itemRule+"    rebuild: hot\n")
	if err != nil {
		return 0, 0, err
	}
	defer s.Kill()
	before, err := b.selects(ctx)
	if err != nil {
		return 0, 0, err
	}
	err = b.whileReading(ctx, func(ctx context.Context) error {
		if err := inChunks(ctx, runtime.NumCPU(), updates, 1, func(i, _ int) error { return b.items.touch(ctx, i%hotKeys) }); err != nil {
			return err
		}
		if err := s.awaitWatermark(ctx, time.Now()); err != nil {
			return err
		}
		return errors.Join(b.requireLoaded(ctx, 0, hotKeys), s.settle(ctx, updates))
	})
	if err != nil {
		return 0, 0, err
	}
	loads, err = s.Metric(ctx, "rebuilder_queries_total")
	after, selectsErr := b.selects(ctx)
	return loads, after - before, errors.Join(err, selectsErr)
}

// selects is MySQL's own count.
func (b *bench) selects(ctx context.Context) (count int, err error) {
	err = b.db.QueryRowContext(ctx, "SHOW GLOBAL STATUS LIKE 'Com_select'").Scan(new(string), &count)
	return count, err
}

// whileReading reads all of the hot keys each millisecond, and fails at a miss.
func (b *bench) whileReading(ctx context.Context, work func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	working, done := context.WithCancel(ctx)
	group.Go(func() error {
		defer done()
		return work(ctx)
	})
	group.Go(func() error {
		names := keys(0, hotKeys)
		return await(ctx, "the burst to end", time.Millisecond, func() (bool, error) {
			values, err := b.rdb.MGet(ctx, names...).Result()
			if missed := slices.Index(values, nil); missed >= 0 {
				err = fmt.Errorf("a reader missed %s", names[missed])
			}
			return working.Err() != nil, err
		})
	})
	return group.Wait()
}
