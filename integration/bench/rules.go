package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/outage"
)

// siteRules is how many rules a large site has.
const siteRules = 200

// site makes a table with two rows for each of siteRules rules, unless an earlier line has. It returns the config of the first so many.
// The first rule is named item, and rule n has the keys site:n:{id}.
func (b *bench) site(ctx context.Context, rules int) (string, error) {
	config := "rules:\n"
	for i := range rules {
		err := execute(ctx, b.db, fmt.Sprintf("CREATE TABLE IF NOT EXISTS site%d (id INT PRIMARY KEY, v INT)", i), fmt.Sprintf("REPLACE INTO site%d VALUES (1, 0), (2, 0)", i))
		if err != nil {
			return "", err
		}
		config += fmt.Sprintf("  - {name: %s, table: site%d, key: 'site:%[2]d:{id}', where: 'v >= 0'}\n", siteRule(i), i)
	}
	return config, nil
}

func siteRule(i int) string { return strings.TrimSuffix(fmt.Sprint("item-", i), "-0") }

// awaitSite waits until the watermark of each rule has passed the present.
func (s *service) awaitSite(ctx context.Context, rules int) error {
	now := time.Now()
	for i := range rules {
		if err := s.awaitRule(ctx, siteRule(i), keyspace.WatermarkField, now); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) startSite(ctx context.Context, rules int) (*service, error) {
	config, err := b.site(ctx, rules)
	if err != nil {
		return nil, err
	}
	s, err := b.startService(ctx, config)
	if err != nil {
		return nil, err
	}
	return s, s.awaitSite(ctx, rules)
}

// mysqlCount sums the global status variables that match a pattern.
func (b *bench) mysqlCount(ctx context.Context, pattern string) (sum float64, err error) {
	const query = "SELECT SUM(VARIABLE_VALUE) FROM performance_schema.global_status WHERE VARIABLE_NAME LIKE ?"
	err = b.db.QueryRowContext(ctx, query, pattern).Scan(&sum)
	return sum, err
}

// redisCount returns the number that follows a text in INFO, or 0 if that is not there.
func (b *bench) redisCount(ctx context.Context, text string) float64 {
	_, rest, _ := strings.Cut(b.rdb.Info(ctx, "stats", "commandstats").Val(), text)
	n, _ := strconv.ParseFloat(rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))], 64)
	return n
}

// newIndexes counts the queries that 20 new indexes lead to, less those that the same time costs when nothing happens.
func (b *bench) newIndexes(ctx context.Context) error {
	const indexes = 20
	c, made := b.compare("20 new indexes, with 200 rules", "20 rules", "queries", atMost(1.1)), 0
	side := func(rules int, queries *float64) func() error {
		return func() error {
			s, err := b.startSite(ctx, rules)
			if err != nil {
				return err
			}
			count := func(work func() error) (float64, error) {
				before, beforeErr := b.mysqlCount(ctx, "Questions")
				workErr := work()
				after, afterErr := b.mysqlCount(ctx, "Questions")
				return after - before, errors.Join(beforeErr, workErr, afterErr)
			}
			began := time.Now()
			busy, err := count(func() (err error) {
				for i := 0; i < indexes && err == nil; i++ {
					made++
					err = execute(ctx, b.db, fmt.Sprintf("CREATE INDEX by_v%d ON site%d (v)", made, i))
				}
				return errors.Join(err, s.awaitSite(ctx, indexes), outage.Sleep(ctx, time.Second))
			})
			took := time.Since(began)
			idle, idleErr := count(func() error { return outage.Sleep(ctx, took) })
			*queries = busy - idle
			return errors.Join(err, idleErr, s.settle(ctx, indexes), s.Stop())
		}
	}
	var many, few float64
	return b.rounds(0, func() { c.add(many, few) }, side(siteRules, &many), side(indexes, &few))
}

// sweepAll has one statement sweep every rule.
func (b *bench) sweepAll(ctx context.Context) error {
	others := b.scaled(100_000)
	work := "All of 200 rules swept, among " + figure(float64(others)) + " other keys"
	took, scans := b.compare(work, "a limit", "s", atMost(1)), b.compare(work, "one walk", "SCANs, recheck included", target{lowerIsGood: true})
	err := execute(ctx, b.db, "CREATE TABLE IF NOT EXISTS plain (n INT)", "CREATE FUNCTION IF NOT EXISTS touch() RETURNS INT DETERMINISTIC BEGIN INSERT INTO plain VALUES (1); RETURN 1; END")
	if err != nil {
		return err
	}
	s, err := b.startSite(ctx, siteRules)
	if err != nil {
		return err
	}
	err = b.cacheOthers(ctx, others)
	for round := 0; round < b.repeats && err == nil; round++ {
		var cached []string
		for i := range siteRules {
			cached = append(cached, fmt.Sprintf("site:%d:1", i))
			b.rdb.Set(ctx, cached[i], staleValue, time.Hour)
		}
		began, before := time.Now(), b.redisCount(ctx, "cmdstat_scan:calls=")
		if err = errors.Join(b.asText(ctx, "SELECT touch()"), s.awaitSite(ctx, siteRules)); err != nil {
			break
		}
		took.add(time.Since(began).Seconds(), 20)
		if left := b.rdb.Exists(ctx, cached...).Val(); left > 0 {
			return fmt.Errorf("%d keys were not swept", left)
		}
		// The recheck sweeps again. The next round must not wait for the pause after that.
		err = errors.Join(outage.Sleep(ctx, 3*time.Second), s.awaitSite(ctx, siteRules), outage.Sleep(ctx, 3*time.Second))
		scans.add(b.redisCount(ctx, "cmdstat_scan:calls=")-before, float64(others)/1000)
	}
	return err
}

// asText runs a statement that is logged as text.
func (b *bench) asText(ctx context.Context, statement string) error {
	conn, err := b.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	for _, step := range []string{"SET binlog_format = STATEMENT", statement, "SET binlog_format = ROW"} {
		if _, err := conn.ExecContext(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

// idleRules counts Redis's commands, those in scripts too, while nothing changes.
func (b *bench) idleRules(ctx context.Context) error {
	const span = 5 * time.Second
	c := b.compare("200 idle rules", "a limit", "Redis commands/s", atMost(1))
	s, err := b.startSite(ctx, siteRules)
	for round := 0; round < b.repeats && err == nil; round++ {
		before := b.redisCount(ctx, "total_commands_processed:")
		err = outage.Sleep(ctx, span)
		c.add((b.redisCount(ctx, "total_commands_processed:")-before)/span.Seconds(), 1000)
		err = errors.Join(err, s.awaitSite(ctx, siteRules))
	}
	return err
}
