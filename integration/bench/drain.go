package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// drained is what a backlog took: the time of its first pass, and the CPU time of both.
type drained struct {
	restart
	spent   cpuTimes
	peakMiB float64
}

// drainAlone runs a stopped deployment without Kafka through its backlog, and stops it again.
// check is called as soon as the watermark has passed.
func (b *bench) drainAlone(ctx context.Context, s *service, changes int, check func() error) (d drained, err error) {
	servers := parts{partMySQL: b.mysql}
	before, err := servers.spentSince(nil)
	redisBefore, redisErr := b.redisTime()
	if err := errors.Join(err, redisErr); err != nil {
		return d, err
	}
	if d.restart, err = s.catchUp(ctx); err != nil {
		return d, err
	}
	if err := check(); err != nil {
		fallbacks, _ := s.Metric(ctx, "rebuilder_fallbacks_total") // It only helps to explain.
		return d, fmt.Errorf("%w; rebuilder counts %.0f fallbacks, and its log ends:\n%s", err, fallbacks, s.Log())
	}
	if err := s.settle(ctx, changes); err != nil {
		return d, err
	}
	servers[partBoth] = s.Process
	if d.spent, err = servers.spentSince(before); err != nil {
		return d, err
	}
	redisAfter, redisErr := b.redisTime()
	d.spent[partRedis] = redisAfter - redisBefore
	d.peakMiB, err = peakMiB(s.Process)
	return d, errors.Join(err, redisErr, s.Stop())
}

// drainDeletions caches every item, and then drains a backlog that updates them all.
func (b *bench) drainDeletions(ctx context.Context, s *service) (drained, error) {
	if err := b.cacheAll(ctx, b.items.rows); err != nil {
		return drained{}, err
	}
	return b.drainAlone(ctx, s, b.items.rows, func() error { return b.requireEmpty(ctx) })
}

// drain compares the deleting of a backlog's keys with MySQL's writing of it, and with the bare commands.
func (b *bench) drain(ctx context.Context) error {
	const work = "Backlog to keys gone, no Kafka"
	mysql := b.compare(work, "MySQL writing it", "rows/s", atLeast(3))
	single := b.compare(work, "pipelined UNLINK", "keys/s", atLeast(0.8))
	grouped := b.compare(work, "UNLINK of 500 keys at a time", "keys/s", atLeast(0))
	spent, rows := b.cost(work), b.items.rows
	s, err := b.stoppedService(ctx, itemRule)
	if err != nil {
		return err
	}
	for round := range b.repeats {
		wrote, err := b.items.write(ctx, rows, 100)
		if err != nil {
			return err
		}
		var ours drained
		var singly, inGroups time.Duration
		err = inTurn(round,
			func() (err error) { singly, err = b.unlinkAll(ctx, 1); return err },
			func() (err error) { ours, err = b.drainDeletions(ctx, s); return err },
			func() (err error) { inGroups, err = b.unlinkAll(ctx, 500); return err })
		if err != nil {
			return err
		}
		rate := perSecond(rows, ours.took())
		mysql.add(rate, perSecond(rows, wrote))
		single.add(rate, perSecond(rows, singly))
		grouped.add(rate, perSecond(rows, inGroups))
		spent.add(ours.spent, rows)
	}
	return nil
}

func (b *bench) unlinkAll(ctx context.Context, perCommand int) (time.Duration, error) {
	if err := b.cacheAll(ctx, b.items.rows); err != nil {
		return 0, err
	}
	began := time.Now()
	err := b.pipelined(ctx, b.items.rows, func(p redis.Pipeliner, first, end int) {
		for names := range slices.Chunk(keys(first, end), perCommand) {
			p.Unlink(ctx, names...)
		}
	})
	return time.Since(began), errors.Join(err, b.requireEmpty(ctx))
}

// drainThroughKafka stops only the reader while MySQL writes, so the backlog crosses Kafka on the clock.
func (b *bench) drainThroughKafka(ctx context.Context) error {
	const work = "Backlog to keys gone, through Kafka"
	mysql, spent, rows := b.compare(work, "MySQL writing it", "rows/s", atLeast(1)), b.cost(work), b.items.rows
	reader, worker, err := b.startWithKafka(ctx)
	if err != nil {
		return err
	}
	for round := range 1 + b.repeats {
		if err := errors.Join(reader.Stop(), b.cacheAll(ctx, rows)); err != nil {
			return err
		}
		wrote, err := b.items.write(ctx, rows, 100)
		if err != nil {
			return err
		}
		ours, err := b.drainInParts(ctx, reader, worker, (round+1)*rows)
		if err != nil {
			return err
		}
		if round > 0 { // The first warms up the broker.
			mysql.add(perSecond(rows, ours.took()), perSecond(rows, wrote))
			spent.add(ours.spent, rows)
		}
	}
	return nil
}

func (b *bench) drainInParts(ctx context.Context, reader, worker *service, changesSoFar int) (d drained, err error) {
	processes := parts{partMySQL: b.mysql, partKafka: b.broker(), partWorker: worker.Process, partRedis: b.redis}
	before, err := processes.spentSince(nil)
	if err != nil {
		return d, err
	}
	if d.restart, err = reader.catchUp(ctx); err != nil {
		return d, err
	}
	if err := errors.Join(b.requireEmpty(ctx), worker.settle(ctx, changesSoFar)); err != nil {
		return d, err
	}
	processes[partReader] = reader.Process
	d.spent, err = processes.spentSince(before)
	return d, err
}

// manyRules drains the same backlog with and without 200 rules on other tables.
func (b *bench) manyRules(ctx context.Context) error {
	speed := b.compare("Backlog with 200 rules on other tables", "1 rule", "rows/s", atLeast(0.9))
	startUp := b.compare("Start-up with 200 rules on other tables", "1 rule", "ms", atMost(8))
	var others strings.Builder
	for i := range 200 {
		fmt.Fprintf(&others, "  - {name: other%d, table: other%[1]d, key: \"other%[1]d:{id}\"}\n", i)
		if err := execute(ctx, b.db, fmt.Sprintf("CREATE TABLE other%d LIKE items", i)); err != nil {
			return err
		}
	}
	one, err := b.stoppedService(ctx, itemRule)
	if err != nil {
		return err
	}
	many, err := b.stoppedService(ctx, itemRule+others.String())
	if err != nil {
		return err
	}
	for round := range b.repeats {
		if _, err := b.items.write(ctx, b.items.rows, 100); err != nil {
			return err
		}
		var withMany, withOne drained
		err := inTurn(round,
			func() (err error) { withMany, err = b.drainDeletions(ctx, many); return err },
			func() (err error) { withOne, err = b.drainDeletions(ctx, one); return err })
		if err != nil {
			return err
		}
		// The first batch checks every rule against its table, so it is counted as starting up.
		speed.add(perSecond(b.items.rows, withMany.done.Sub(withMany.applying)), perSecond(b.items.rows, withOne.done.Sub(withOne.applying)))
		startUp.add(milliseconds(withMany.applying.Sub(withMany.launched)), milliseconds(withOne.applying.Sub(withOne.launched)))
	}
	return nil
}
