package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"math"
	"sync"
	"time"
)

// steady compares the time from commit to key gone, through Kafka, at 1,000 commits a second.
func (b *bench) steady(ctx context.Context) error {
	const work, beside = "Commit to key gone through Kafka, 1,000 commits/s", "Debezium and a consumer"
	p99, p50 := b.compare(work, beside, "p99 ms", atMost(0.5)), b.compare(work, beside, "p50 ms", atMost(0))
	ourCost, theirCost := b.cost(work), b.cost("The same by Debezium, whose consumer is not counted")
	debezium, err := b.startConnector(ctx, forLatency())
	if err != nil {
		return err
	}
	if err := debezium.stop(ctx); err != nil {
		return err
	}
	var ours, theirs stretch
	record := func() {
		p99.add(quantile(ours.delays, 0.99), quantile(theirs.delays, 0.99))
		p50.add(median(ours.delays), median(theirs.delays))
		ourCost.add(ours.spent, ours.commits)
		theirCost.add(theirs.spent, theirs.commits)
	}
	return b.rounds(warmUps, record,
		func() (err error) { ours, err = b.steadyOurs(ctx); return err },
		func() (err error) { theirs, err = b.steadyTheirs(ctx, debezium); return err })
}

// stretch is what a run of steady commits took. MySQL's CPU time includes the commits themselves.
type stretch struct {
	delays  []float64
	spent   cpuTimes
	commits int
}

// steadyLoad measures a stretch of commits, with one side's own processes. The delays leave out its first fifth,
// in which it warms up and the first rechecks fall due.
func (b *bench) steadyLoad(ctx context.Context, processes parts) (s stretch, err error) {
	processes[partMySQL], processes[partKafka], processes[partRedis] = b.mysql, b.broker(), b.redis
	before, err := processes.spentSince(nil)
	if err != nil {
		return s, err
	}
	s.commits = b.scaled(12_500)
	if s.delays, err = b.timeDeletions(ctx, s.commits, time.Millisecond, itemKeys); err != nil {
		return s, err
	}
	s.delays = s.delays[s.commits/5:]
	s.spent, err = processes.spentSince(before)
	return s, err
}

func (b *bench) steadyOurs(ctx context.Context) (stretch, error) {
	reader, worker, err := b.startWithKafka(ctx)
	if err != nil {
		return stretch{}, err
	}
	defer reader.Kill()
	defer worker.Kill()
	return b.steadyLoad(ctx, parts{partReader: reader.Process, partWorker: worker.Process})
}

func (b *bench) steadyTheirs(ctx context.Context, debezium *connector) (s stretch, err error) {
	from, err := debezium.topic.ends(ctx)
	if err != nil {
		return s, err
	}
	var consumer sync.WaitGroup
	defer consumer.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var never offsets
	for p := range never {
		never[p] = math.MaxInt64
	}
	consumer.Go(func() { stop(b.deleteKeys(ctx, debezium.topic, from, never)) })

	// It first reads what was written while it was stopped.
	if err = debezium.resume(ctx); err == nil {
		err = b.awaitEveryPartition(ctx)
	}
	if err == nil {
		s, err = b.steadyLoad(ctx, parts{partReader: b.connect})
	}
	if err != nil {
		return s, errors.Join(err, context.Cause(ctx))
	}
	return s, debezium.stop(ctx)
}

// deleteKeys is Debezium's consumer: one UNLINK for each fetch, with no group and no offsets to commit.
func (b *bench) deleteKeys(ctx context.Context, t *topic, from, to offsets) error {
	return t.consume(ctx, from, to, func(messages []message) error {
		names := make([]string, len(messages))
		for i, m := range messages {
			var primaryKey struct{ ID int }
			if err := json.Unmarshal(m.key, &primaryKey); err != nil {
				return err
			}
			names[i] = key(primaryKey.ID)
		}
		return b.rdb.Unlink(ctx, names...).Err()
	})
}

// awaitEveryPartition changes the last 100 rows, which no load touches, and waits for their keys to go.
func (b *bench) awaitEveryPartition(ctx context.Context) error {
	const markers = 100
	names := keys(b.items.rows-markers, b.items.rows)
	for _, name := range names {
		if err := b.rdb.Set(ctx, name, staleValue, 0).Err(); err != nil {
			return err
		}
	}
	if err := b.items.update(ctx, markers, "stock = stock + 1 WHERE id >= ?", b.items.rows-markers); err != nil {
		return err
	}
	return await(ctx, "Debezium to catch up", 10*time.Millisecond, func() (bool, error) {
		left, err := b.rdb.Exists(ctx, names...).Result()
		return left == 0, err
	})
}

// idle compares the time from sending an UPDATE until its key is gone with that of the UPDATE when nothing reads the binlog.
func (b *bench) idle(ctx context.Context) error {
	const gap = 3 * time.Millisecond
	p50 := b.compare("UPDATE sent to key gone, idle, no Kafka", "the UPDATE alone", "p50 ms", atMost(3))
	commits := b.scaled(1000)
	var ours, alone []float64
	return b.rounds(0, func() { p50.add(median(ours), median(alone)) }, func() error {
		s, err := b.startService(ctx, itemRule)
		if err != nil {
			return err
		}
		defer s.Kill()
		ours, err = b.timeDeletions(ctx, commits, gap, itemKeys)
		return err
	}, func() (err error) {
		_, alone, err = b.commitSteadily(ctx, commits, gap)
		return err
	})
}

// commitSteadily updates each of the first rows on a schedule that a slow commit does not hold up.
// It returns when each UPDATE was sent, and the milliseconds that it took.
func (b *bench) commitSteadily(ctx context.Context, commits int, gap time.Duration) (sent []time.Time, took []float64, err error) {
	sent, took = make([]time.Time, commits), make([]float64, commits)
	began := time.Now()
	err = inChunks(ctx, 8, commits, 1, func(id, _ int) error {
		time.Sleep(time.Until(began.Add(time.Duration(id) * gap)))
		sent[id] = time.Now()
		err := b.items.touch(ctx, id)
		took[id] = milliseconds(time.Since(sent[id]))
		return err
	})
	if planned := time.Duration(commits) * gap; time.Since(began) > planned*21/20 {
		log.Printf("the machine is too busy: commits planned for %v took %v", planned, time.Since(began).Round(time.Millisecond))
	}
	return sent, took, err
}

// timeDeletions returns, for each commit, the milliseconds from sending it until Redis announced that the last of its row's keys was gone.
func (b *bench) timeDeletions(ctx context.Context, commits int, gap time.Duration, keysOf func(id int) []string) ([]float64, error) {
	return b.timeDeletionsOf(ctx, commits, keysOf, func() ([]time.Time, error) {
		sent, _, err := b.commitSteadily(ctx, commits, gap)
		return sent, err
	})
}

// timeDeletionsOf is timeDeletions for any load that changes each of the first rows once, and returns when it sent each.
func (b *bench) timeDeletionsOf(ctx context.Context, commits int, keysOf func(id int) []string, load func() ([]time.Time, error)) ([]float64, error) {
	rows := map[string]int{}
	for id := range commits {
		for _, name := range keysOf(id) {
			rows[name] = id
		}
	}
	if err := errors.Join(b.cacheEach(ctx, commits, keysOf), b.rdb.ConfigSet(ctx, "notify-keyspace-events", "Eg").Err()); err != nil {
		return nil, err
	}
	defer b.rdb.ConfigSet(context.WithoutCancel(ctx), "notify-keyspace-events", "")
	events := b.rdb.Subscribe(ctx, "__keyevent@0__:del")
	defer events.Close() //nolint:errcheck // All that it had to deliver has come.
	defer context.AfterFunc(ctx, func() { _ = events.Close() })()
	if _, err := events.Receive(ctx); err != nil {
		return nil, err
	}

	gone, heard := make([]time.Time, commits), make(chan error, 1)
	go func() {
		for len(rows) > 0 {
			event, err := events.ReceiveMessage(ctx)
			if err != nil {
				heard <- fmt.Errorf("%d keys were not deleted: %w", len(rows), err)
				return
			}
			if id, awaited := rows[event.Payload]; awaited {
				gone[id] = time.Now()
				delete(rows, event.Payload)
			}
		}
		heard <- nil
	}()
	delays := make([]float64, commits)
	sent, err := load()
	if err == nil {
		err = <-heard
	}
	for id := 0; err == nil && id < commits; id++ {
		if delays[id] = milliseconds(gone[id].Sub(sent[id])); delays[id] < 0 {
			err = fmt.Errorf("%s was deleted before its row changed", keysOf(id))
		}
	}
	return delays, err
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
