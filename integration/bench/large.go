package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// largeTransactions compares one transaction with another of a tenth of its rows. Each is measured until its last recheck is done.
func (b *bench) largeTransactions(ctx context.Context) error {
	small, large := b.scaled(500_000), 10*b.scaled(500_000)
	work, beside := "One transaction of "+figure(float64(large))+" rows", "one of "+figure(float64(small))
	cpu := b.compare(work, beside, "µs of CPU a row, recheck included", atMost(1.25))
	memory, ceiling := b.compare(work, beside, "peak MiB, recheck included", atMost(1.25)), b.compare(work, "a limit", "peak MiB", atMost(1))
	smalls, err := b.largeTransaction(ctx, small)
	if err != nil {
		return err
	}
	larges, err := b.largeTransaction(ctx, large)
	if err != nil {
		return err
	}
	each := func(d time.Duration, rows int) float64 { return float64(d.Microseconds()) / float64(rows) }
	for round, l := range larges {
		s := smalls[round]
		cpu.add(each(l.spent[partBoth], large), each(s.spent[partBoth], small))
		memory.add(l.peakMiB, s.peakMiB)
		ceiling.add(l.peakMiB, 200)
	}
	return nil
}

// largeTransaction inserts rows once, and has a deployment for each round read them. One key in a hundred is cached.
func (b *bench) largeTransaction(ctx context.Context, rows int) ([]drained, error) {
	table := fmt.Sprint("large", rows)
	if err := execute(ctx, b.db, "CREATE TABLE "+table+" (id BIGINT PRIMARY KEY, version INT NOT NULL)"); err != nil {
		return nil, err
	}
	services, rounds := make([]*service, b.repeats), make([]drained, b.repeats)
	for round := range services {
		var err error
		if services[round], err = b.stoppedService(ctx, strings.Replace(itemRule, "items", table, 1)); err != nil {
			return nil, err
		}
	}
	if err := execute(ctx, b.db, "INSERT INTO "+table+" SELECT n, 0 FROM "+numbers(rows)); err != nil {
		return nil, err
	}
	for round, s := range services {
		err := b.pipelined(ctx, rows/100, func(p redis.Pipeliner, first, end int) {
			for i := first; i < end; i++ {
				p.Set(ctx, key(100*i+99), staleValue, time.Hour)
			}
		})
		if err != nil {
			return nil, err
		}
		if rounds[round], err = b.drainAlone(ctx, s, rows, func() error { return b.requireEmpty(ctx) }); err != nil {
			return nil, err
		}
	}
	return rounds, nil
}
