package main

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rebuilder/rebuilder/internal/localserver"
)

// warmUps is how many rounds the JVMs get before one counts.
const warmUps = 2

func (b *bench) publishBatches(ctx context.Context) error {
	return b.publish(ctx, "Backlog into Kafka, 100-row transactions", b.items.rows, 100)
}

func (b *bench) publishSingles(ctx context.Context) error {
	return b.publish(ctx, "Backlog into Kafka, 1-row transactions", b.scaled(100_000), 1)
}

// publisher is one side of a publish line.
type publisher struct {
	process     *localserver.Process
	topic       *topic
	start, stop func(context.Context) error
	cost        *cost

	// These are of the latest round.
	rate, peakMiB float64
}

// publish has rebuilder and Debezium carry the same backlog of whole rows into Kafka.
func (b *bench) publish(ctx context.Context, work string, rows, perTransaction int) error {
	speed, memory := b.compare(work, "Debezium", "rows/s", atLeast(5)), b.compare(work, "Debezium", "peak MiB", atMost(0.2))
	ours, err := b.ourPublisher(ctx, b.cost(work+", whole rows"))
	if err != nil {
		return err
	}
	debezium, err := b.startConnector(ctx, forThroughput())
	if err != nil {
		return err
	}
	theirs := &publisher{process: b.connect, topic: debezium.topic, start: debezium.resume, stop: debezium.stop, cost: b.cost("The same by Debezium")}
	if err := theirs.stop(ctx); err != nil {
		return err
	}
	for round := -warmUps; round < b.repeats; round++ {
		if _, err := b.items.write(ctx, rows, perTransaction); err != nil {
			return err
		}
		err := inTurn(round,
			func() error { return b.publishRound(ctx, ours, rows, round >= 0) },
			func() error { return b.publishRound(ctx, theirs, rows, round >= 0) })
		if err != nil {
			return err
		}
		if round >= 0 {
			speed.add(ours.rate, theirs.rate)
			memory.add(ours.peakMiB, theirs.peakMiB)
		}
	}
	return nil
}

func (b *bench) ourPublisher(ctx context.Context, spent *cost) (*publisher, error) {
	name := freshName()
	config := fmt.Sprintf("kafka: {brokers: [%q], topic: %s, columns: all}", b.broker().Addr(), name) + itemRule
	s, err := b.newService(name, config, "run", "--role", "reader")
	if err != nil {
		return nil, err
	}
	if err := s.Start(ctx); err != nil {
		return nil, err
	}
	p := &publisher{
		process: s.Process, cost: spent,
		start: func(context.Context) error { return s.Launch() },
		stop:  func(context.Context) error { return s.Stop() },
	}
	if p.topic, err = b.openTopic(ctx, name); err != nil {
		return nil, err
	}
	return p, s.Stop()
}

// publishRound times the stretch between the first tenth of the rows and the last, which leaves out starting up.
func (b *bench) publishRound(ctx context.Context, p *publisher, rows int, counts bool) error {
	from, err := p.topic.ends(ctx)
	if err != nil {
		return err
	}
	if err := p.start(ctx); err != nil {
		return err
	}
	processes := parts{partMySQL: b.mysql, partReader: p.process, partKafka: b.broker()}
	first, err := p.reach(ctx, from.sum()+rows/10, processes, nil)
	if err != nil {
		return err
	}
	last, err := p.reach(ctx, max(first.messages+1, from.sum()+rows*9/10), processes, first.spent)
	if err != nil {
		return err
	}
	p.rate = perSecond(last.messages-first.messages, last.at.Sub(first.at))
	if counts {
		p.cost.add(last.spent, last.messages-first.messages)
	}
	if err := b.awaitRows(ctx, p.topic, from, rows); err != nil {
		return err
	}
	if p.peakMiB, err = peakMiB(p.process); err != nil {
		return err
	}
	return p.stop(ctx)
}

// milestone is a moment at which a topic was seen to hold some messages.
type milestone struct {
	messages int
	at       time.Time
	spent    cpuTimes
}

func (p *publisher) reach(ctx context.Context, messages int, processes parts, since cpuTimes) (m milestone, err error) {
	err = await(ctx, "messages in "+p.topic.name, 20*time.Millisecond, func() (bool, error) {
		ends, err := p.topic.ends(ctx)
		if err != nil {
			return false, err
		}
		m.messages, m.at = ends.sum(), time.Now()
		m.spent, err = processes.spentSince(since)
		return m.messages >= messages, err
	})
	return m, err
}

// awaitRows reads a topic until it has shown each of the first rows, whole, before and after the latest write.
func (b *bench) awaitRows(ctx context.Context, t *topic, from offsets, rows int) error {
	type row struct {
		ID, Version          int
		Name, Price, Summary string
	}
	var found atomic.Int64
	seen := make([]atomic.Bool, rows)
	check := func(messages []message) error {
		for _, m := range messages {
			var change struct{ Before, After row }
			if err := json.Unmarshal(m.value, &change); err != nil {
				return err
			}
			before, after := change.Before, change.After
			if before.Summary != "" && after.Summary == before.Summary && after.Name != "" && after.Price != "" &&
				after.Version == b.items.version && after.ID < rows && !seen[after.ID].Swap(true) {
				found.Add(1)
			}
		}
		return nil
	}
	return await(ctx, "every row in "+t.name, 100*time.Millisecond, func() (bool, error) {
		to, err := t.ends(ctx)
		if err == nil {
			from, err = to, t.consume(ctx, from, to, check)
		}
		return found.Load() == int64(rows), err
	})
}
