package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// drainDebezium compares the deleting of the keys for a backlog in Debezium's topic with a consumer that only sends UNLINK.
func (b *bench) drainDebezium(ctx context.Context) error {
	const work = "Debezium's backlog to keys gone"
	speed, spent, rows := b.compare(work, "a consumer that only sends UNLINK", "messages/s", atLeast(0.7)), b.cost(work), b.items.rows
	debezium, err := b.startConnector(ctx, forThroughput())
	if err != nil {
		return err
	}
	changes := fmt.Sprintf("  changes: {format: debezium, brokers: [%q], topics: [%s]}", b.broker().Addr(), debezium.topic.name)
	s, err := b.newService(freshName(), changes+itemRule, "run")
	if err == nil {
		err = errors.Join(debezium.stop(ctx), s.Start(ctx), s.awaitField(ctx, "stream", time.Now()), s.Stop())
	}
	for round := -1; err == nil && round < b.repeats; round++ { // The first warms up the broker.
		var from, to offsets
		if from, to, err = b.produceBacklog(ctx, debezium); err != nil {
			return err
		}
		var ours drained
		var bare time.Duration
		err = inTurn(round,
			func() (err error) { ours, err = b.drainTopic(ctx, s); return err },
			func() (err error) { bare, err = b.unlinkTopic(ctx, debezium.topic, from, to); return err })
		if err == nil && round >= 0 {
			speed.add(perSecond(rows, ours.took()), perSecond(rows, bare))
			spent.add(ours.spent, rows)
		}
	}
	return err
}

// produceBacklog updates every item, and stops the connector again once it has sent all that.
func (b *bench) produceBacklog(ctx context.Context, debezium *connector) (from, to offsets, err error) {
	if from, err = debezium.topic.ends(ctx); err != nil {
		return from, to, err
	}
	if _, err := b.items.write(ctx, b.items.rows, 100); err != nil {
		return from, to, err
	}
	err = errors.Join(debezium.resume(ctx), await(ctx, "Debezium's backlog", 250*time.Millisecond, func() (_ bool, err error) {
		to, err = debezium.topic.ends(ctx)
		return to.sum()-from.sum() >= b.items.rows, err
	}), debezium.stop(ctx))
	return from, to, err
}

// drainTopic runs a stopped deployment to the topic's end, and stops it again.
func (b *bench) drainTopic(ctx context.Context, s *service) (d drained, err error) {
	if err := b.cacheAll(ctx, b.items.rows); err != nil {
		return d, err
	}
	processes := parts{partMySQL: b.mysql, partKafka: b.broker(), partRedis: b.redis}
	before, err := processes.spentSince(nil)
	if err != nil {
		return d, err
	}
	d.launched = time.Now()
	if err := errors.Join(s.Launch(), s.awaitField(ctx, "stream", d.launched)); err != nil {
		return d, err
	}
	d.done = time.Now()
	if err := errors.Join(b.requireEmpty(ctx), s.settle(ctx, b.items.rows)); err != nil {
		return d, err
	}
	if d.reading, err = s.beganReading(d.launched); err != nil {
		return d, err
	}
	processes[partBoth] = s.Process
	d.spent, err = processes.spentSince(before)
	return d, errors.Join(err, s.Stop())
}

func (b *bench) unlinkTopic(ctx context.Context, t *topic, from, to offsets) (time.Duration, error) {
	if err := b.cacheAll(ctx, b.items.rows); err != nil {
		return 0, err
	}
	began := time.Now()
	err := b.deleteKeys(ctx, t, from, to)
	return time.Since(began), errors.Join(err, b.requireEmpty(ctx))
}
