package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/rebuilder/rebuilder/internal/outage"
)

// listRule deletes all of a row's pages.
const listRule = `
rules:
  - {name: item, table: items, key: "list:{id}:*"}
`

const scanCalls = "cmdstat_scan:calls="

func listKeys(id int) []string {
	start := "list:" + strconv.Itoa(id)
	return []string{start + ":page=1", start + ":page=2", start + ":page=1&sort=price"}
}

// startIndexed is startService, and then waits until so many rules have their index.
func (b *bench) startIndexed(ctx context.Context, config string, rules int) (*service, error) {
	s, err := b.startService(ctx, config)
	if err != nil {
		return nil, err
	}
	return s, s.awaitMetric(ctx, "rebuilder_index_ready", rules)
}

func (s *service) awaitMetric(ctx context.Context, name string, want int) error {
	return await(ctx, fmt.Sprint(name, " to be ", want), 50*time.Millisecond, func() (bool, error) {
		have, err := s.Metric(ctx, name)
		return int(have) == want, err
	})
}

// scanAndUnlink changes a row, and clears its pages as an application does by itself. It returns the milliseconds that this took.
func (b *bench) scanAndUnlink(ctx context.Context, id int) (float64, error) {
	if err := b.cacheEach(ctx, 1, func(int) []string { return listKeys(id) }); err != nil {
		return 0, err
	}
	began := time.Now()
	err, removed := b.items.touch(ctx, id), 0
	found := b.rdb.Scan(ctx, 0, fmt.Sprintf("list:%d:*", id), 1000).Iterator()
	for name := range found.Vals(ctx) {
		removed += int(b.rdb.Unlink(ctx, name).Val())
	}
	if removed != len(listKeys(id)) {
		err = errors.Join(err, fmt.Errorf("SCAN and UNLINK removed %d keys", removed))
	}
	return milliseconds(time.Since(began)), errors.Join(err, found.Err())
}

// patternLatency compares the time from commit to keys gone for a pattern and for an exact key, in a small Redis and in a large one.
func (b *bench) patternLatency(ctx context.Context) error {
	const gap = 3 * time.Millisecond
	commits := b.scaled(2000)
	var p99s []*comparison
	for _, others := range []int{b.scaled(100_000), b.scaled(3_000_000)} {
		if err := b.cacheOthers(ctx, others); err != nil {
			return err
		}
		work := "Commit to a pattern's keys gone, among " + figure(float64(others)) + " other keys"
		p99 := b.compare(work, "an exact key", "p99 ms", atMost(3))
		p50, own := b.compare(work, "an exact key", "p50 ms", atMost(0)), b.compare(work, "SCAN and UNLINK", "p50 ms", atMost(0))
		p99s = append(p99s, p99)
		var ours, exact, scanning []float64
		side := func(config string, indexes int, keysOf func(int) []string, delays *[]float64) func() error {
			return func() error {
				s, err := b.startService(ctx, config)
				if err == nil && indexes > 0 {
					err = s.awaitMetric(ctx, "rebuilder_index_ready", indexes)
				}
				if err != nil {
					return err
				}
				defer s.Kill()
				*delays, err = b.timeDeletions(ctx, commits, gap, keysOf)
				return err
			}
		}
		record := func() {
			p99.add(quantile(ours, 0.99), quantile(exact, 0.99))
			p50.add(median(ours), median(exact))
			own.add(median(ours), median(scanning))
		}
		err := b.rounds(0, record, side(listRule, 1, listKeys, &ours), side(itemRule, 0, itemKeys, &exact), func() (err error) {
			scanning = make([]float64, 3)
			for id := 0; id < len(scanning) && err == nil; id++ {
				scanning[id], err = b.scanAndUnlink(ctx, id)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	sizes := b.compare(p99s[1].work, "among "+figure(float64(b.scaled(100_000))), "p99 ms", atMost(1.25))
	sizes.ours, sizes.theirs = p99s[1].ours, p99s[0].ours
	return nil
}

// manyLists changes a quarter of the lists, 500 a second. It fails on any SCAN, and on any other list that is lost.
func (b *bench) manyLists(ctx context.Context) error {
	lists, others := b.scaled(20_000), b.scaled(300_000)
	writes := lists / 4
	work := fmt.Sprintf("500 writes/s over %s lists, among %s other keys", figure(float64(lists)), figure(float64(others)))
	scans, cpu := b.compare(work, "SCAN and UNLINK", "SCANs a write", atMost(0)), b.compare(work, "SCAN and UNLINK", "µs of Redis's CPU a write", atMost(0))
	if err := b.cacheOthers(ctx, others); err != nil {
		return err
	}
	var ours, theirs usage
	record := func() {
		scans.add(ours.scans, theirs.scans)
		cpu.add(ours.micros, theirs.micros)
	}
	return b.rounds(0, record, func() error {
		if err := b.cacheEach(ctx, lists, listKeys); err != nil {
			return err
		}
		s, err := b.startIndexed(ctx, listRule, 1)
		if err != nil {
			return err
		}
		defer s.Kill()
		before := b.rdb.DBSize(ctx).Val()
		ours, err = b.redisUsage(ctx, writes, func() error {
			_, _, err := b.commitSteadily(ctx, writes, 2*time.Millisecond)
			return errors.Join(err, s.awaitWatermark(ctx, time.Now()), s.settle(ctx, writes))
		})
		if gone := int(before - b.rdb.DBSize(ctx).Val()); err == nil && (ours.scans > 0 || gone != writes*len(listKeys(0))) {
			err = fmt.Errorf("%d keys went for %d lists, with %v SCANs for each", gone, writes, ours.scans)
		}
		for id := 0; id < writes && err == nil; id++ {
			if b.rdb.Exists(ctx, listKeys(id)...).Val() > 0 {
				err = fmt.Errorf("list %d was not deleted", id)
			}
		}
		return err
	}, func() (err error) {
		const changes = 10
		theirs, err = b.redisUsage(ctx, changes, func() (err error) {
			for id := 0; id < changes && err == nil; id++ {
				_, err = b.scanAndUnlink(ctx, id)
			}
			return err
		})
		return err
	})
}

// usage is what Redis spent on each of some units of work.
type usage struct{ scans, micros float64 }

func (b *bench) redisUsage(ctx context.Context, units int, work func() error) (usage, error) {
	redis, scans := parts{partRedis: b.redis}, b.redisCount(ctx, scanCalls)
	before, beforeErr := redis.spentSince(nil)
	workErr := work()
	spent, err := redis.spentSince(before)
	return usage{
		scans: (b.redisCount(ctx, scanCalls) - scans) / float64(units), micros: float64(spent[partRedis].Microseconds()) / float64(units),
	}, errors.Join(beforeErr, workErr, err)
}

// indexMemory measures the heap of a worker that has heard of many names, each under a pattern of its own.
func (b *bench) indexMemory(ctx context.Context) error {
	names, text := b.scaled(1_000_000), 0
	c := b.compare("An index of "+figure(float64(names))+" names", "a limit", "bytes a name, beyond its text", atMost(1))
	firstPage := func(id int) []string { return listKeys(id)[:1] }
	for id := range names {
		text += len(firstPage(id)[0])
	}
	var each float64
	return b.rounds(0, func() { c.add(each, 150) }, func() error {
		s, err := b.newService(freshName(), listRule, "run")
		if err != nil {
			return err
		}
		defer s.Kill()
		s.Env = []string{"GOGC=5"} // The heap then holds little but what is live.
		if err := errors.Join(b.rdb.FlushAll(ctx).Err(), s.Start(ctx), s.awaitMetric(ctx, "rebuilder_index_ready", 1)); err != nil {
			return err
		}
		before, beforeErr := s.Metric(ctx, "go_memstats_heap_alloc_bytes")
		// In steps, since a worker that collects so often could fall behind and be cut off.
		const step = 50_000
		for done := 0; done < names && err == nil; done += step {
			count := min(step, names-done)
			err = errors.Join(b.cacheEach(ctx, count, func(id int) []string { return firstPage(done + id) }), s.awaitMetric(ctx, "rebuilder_index_names", done+count))
		}
		after, afterErr := s.Metric(ctx, "go_memstats_heap_alloc_bytes")
		each = (after - before - float64(text)) / float64(names)
		return errors.Join(beforeErr, err, afterErr)
	})
}

// trackingTax compares what an application's SETs of new keys cost Redis, with the index and without.
func (b *bench) trackingTax(ctx context.Context) error {
	sets := b.scaled(500_000)
	for _, rules := range []int{2, siteRules} {
		config := "rules:\n"
		for i := range rules { // Seven first letters give the most prefixes that are ever tracked.
			config += fmt.Sprintf("  - {name: %s, table: digits, key: '%clist%d:{d}:*'}\n", siteRule(i), 'a'+i%7, i)
		}
		for _, keys := range []struct{ kind, start string }{{"a rule's", "alist0:1:"}, {"other", "other:"}} {
			work := fmt.Sprintf("SETs of %s keys, %d rules with a *", keys.kind, rules)
			c, worker := b.compare(work, "no tracking", "µs of Redis's CPU a SET", atMost(0)), b.cost(work)
			side := func(limit string, indexes int, spent *usage) func() error {
				return func() error {
					if err := b.rdb.FlushAll(ctx).Err(); err != nil {
						return err
					}
					s, err := b.startIndexed(ctx, config+"limits: {index_bytes: "+limit+"}", indexes)
					if err != nil {
						return err
					}
					defer s.Kill()
					process := parts{partBoth: s.Process}
					before, beforeErr := process.spentSince(nil)
					*spent, err = b.redisUsage(ctx, sets, func() error {
						err := b.cacheEach(ctx, sets, func(id int) []string { return []string{keys.start + strconv.Itoa(id)} })
						if indexes > 0 && keys.kind != "other" {
							err = errors.Join(err, s.awaitMetric(ctx, "rebuilder_index_names", sets))
						}
						return errors.Join(err, outage.Sleep(ctx, 2*time.Second)) // The names are looked for afterwards.
					})
					own, afterErr := process.spentSince(before)
					if indexes > 0 {
						worker.add(own, sets)
					}
					return errors.Join(beforeErr, err, afterErr)
				}
			}
			var on, off usage
			if err := b.rounds(0, func() { c.add(on.micros, off.micros) }, side("256MB", rules, &on), side("0", 0, &off)); err != nil {
				return err
			}
		}
	}
	return nil
}
