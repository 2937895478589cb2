package kafka

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/broker"
)

// Consumer is a [cdc.Source] that reads its share of a topic's partitions, as
// a member of a consumer group. A new group starts at the earliest message.
type Consumer struct {
	options Options
	metrics consumerMetrics
	ready   atomic.Bool
}

// NewConsumer returns a consumer, which connects when it is run.
func NewConsumer(o Options) (*Consumer, error) {
	o, err := o.resolve()
	if err != nil {
		return nil, err
	}
	metrics, err := newConsumerMetrics(o.Metrics)
	if err != nil {
		return nil, err
	}
	return &Consumer{options: o, metrics: metrics}, nil
}

// Ready reports whether the running consumer has joined its group and applied
// a mark from each of its partitions. It stays true through later rebalances.
func (c *Consumer) Ready() bool { return c.ready.Load() }

// Run implements [cdc.Source]. It also drains at each rebalance, and then ends
// the context that it has passed to the sink; later batches get a new one.
//
// It waits out outages, and fails on what only an operator can fix, such as a
// missing ACL or a message in a newer format.
func (c *Consumer) Run(ctx context.Context, sink cdc.Sink) error {
	defer c.ready.Store(false)
	client := c.options.connect()
	defer client.Close()
	w := &worker{
		Consumer: c, client: client, sink: sink,
		member: client.Member(c.options.Group, c.options.Topic),
		slots:  semaphore.NewWeighted(readerSlots), placed: map[int]bool{},
	}
	defer w.member.Leave()
	for ctx.Err() == nil {
		generation, err := w.join(ctx)
		if err != nil {
			return unlessEnded(ctx, err)
		}
		if err := w.serve(ctx, generation); err != nil {
			return err
		}
	}
	return nil
}

// worker is the state of one call to Run.
type worker struct {
	*Consumer
	client *broker.Client
	member *broker.Member
	sink   cdc.Sink
	slots  *semaphore.Weighted

	arrived bool
	// placed holds the partitions in which the group is known to have had a committed offset.
	placed map[int]bool
}

func (w *worker) join(ctx context.Context) (generation *broker.Generation, err error) {
	err = w.client.Retry(ctx, func() error {
		if _, err := w.client.Ensure(ctx, w.options.changeTopic()); err != nil {
			return err
		}
		if !w.arrived {
			w.arrived = true
			w.evictDead(ctx)
		}
		generation, err = w.member.Next(ctx)
		return err
	})
	return generation, err
}

func (w *worker) evictDead(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	switch evicted, err := w.client.EvictDead(ctx, w.options.Group); {
	case err != nil:
		w.options.Logger.Debug("could not look for crashed workers", "error", err)
	case evicted > 0:
		w.options.Logger.Info("removed this host's crashed workers from the Kafka group", "workers", evicted)
	}
}

// unlessEnded drops an error that only follows from the end of ctx.
func unlessEnded(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
