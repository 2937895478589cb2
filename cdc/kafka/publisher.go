package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/broker"
)

// Publisher writes changes to a topic. It is a [cdc.Sink] for a source with
// one partition, and keeps that source's position as its [cdc.Positions].
// It creates the topics that are missing.
type Publisher struct {
	options Options
	client  *broker.Client
	metrics publisherMetrics

	mu     sync.Mutex
	router router
	// shrunkAt is when the topic was first seen with fewer partitions than the router has.
	shrunkAt time.Time
}

// shrinkAfter tells a topic that was recreated smaller from a broker whose metadata lags.
const shrinkAfter = 3 * time.Second

// NewPublisher returns a publisher, which connects when it is first used.
func NewPublisher(o Options) (*Publisher, error) {
	o, err := o.resolve()
	if err != nil {
		return nil, err
	}
	metrics, err := newPublisherMetrics(o.Metrics)
	if err != nil {
		return nil, err
	}
	return &Publisher{options: o, client: o.connect(), metrics: metrics, router: router{compression: o.Compression}}, nil
}

// Close ends the publisher's connections. Nothing is buffered between calls, and the error is always nil.
func (p *Publisher) Close() error {
	p.client.Close()
	return nil
}

// Apply stores a batch on every replica that is in sync, and acknowledges it.
// It waits out outages, and fails on what only an operator can fix, such as a missing ACL.
func (p *Publisher) Apply(ctx context.Context, batch cdc.Batch) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(batch.Changes) > 0 || batch.Mark != nil {
		if err := p.store(ctx, batch); err != nil {
			return err
		}
		p.metrics.published.Add(float64(len(batch.Changes)))
		p.metrics.cut.Add(float64(p.router.cut))
	}
	if err := p.reportLoss(ctx); err != nil {
		return err
	}
	batch.Ack()
	return nil
}

// reportLoss tells the workers if the topic has lost messages, which they may never have seen.
func (p *Publisher) reportLoss(ctx context.Context) error {
	for p.router.takeLoss() {
		const reason = "the Kafka topic lost published changes: it was recreated, or a replica that was behind became leader"
		p.options.Logger.Warn(reason, "topic", p.options.Topic)
		if err := p.store(ctx, cdc.Batch{Changes: []cdc.Change{{Op: cdc.OpUnknown, Reason: reason}}}); err != nil {
			p.router.lost = true
			return err
		}
	}
	return nil
}

func (p *Publisher) store(ctx context.Context, batch cdc.Batch) error {
	routed := false
	return p.client.Retry(ctx, func() error {
		// New partitions come into use with a mark, which tells the workers to wait for them.
		resized, err := p.prepare(ctx, !routed && batch.Mark != nil)
		if err != nil {
			return err
		}
		if resized || !routed {
			p.router.begin(batch, time.Now())
			if err := p.stage(); err != nil {
				return err
			}
			p.router.advance()
			routed = true
		}
		err = p.send(ctx)
		if broker.TooLarge(err) {
			routed = false
			return errors.Join(err, p.lowerLimit(ctx))
		}
		return err
	})
}

// send stores the outboxes and the rest of the batch. It prepares each request while the brokers work on the one before.
func (p *Publisher) send(ctx context.Context) error {
	for p.router.more() {
		staged := make(chan error, 1)
		go func() { staged <- p.stage() }()
		err := p.client.Produce(ctx, p.options.Topic, p.router.outboxes)
		if err := cmp.Or(<-staged, err); err != nil {
			return err
		}
		p.router.advance()
	}
	return p.client.Produce(ctx, p.options.Topic, p.router.outboxes)
}

func (p *Publisher) stage() error {
	if err := p.router.stage(); err != nil {
		return broker.Permanent(fmt.Errorf("write to topic %s: %w", p.options.Topic, err))
	}
	return nil
}

// prepare makes sure of the topic, and fits the router to it.
func (p *Publisher) prepare(ctx context.Context, mayGrow bool) (resized bool, err error) {
	partitions, err := p.client.Ensure(ctx, p.options.changeTopic())
	if err != nil {
		return false, err
	}
	if p.router.limit == 0 {
		if err := p.inspectTopics(ctx); err != nil {
			return false, err
		}
	}
	have, found := len(p.router.outboxes), len(partitions)
	switch {
	case found >= have:
		p.shrunkAt = time.Time{}
		resized = found > have && (mayGrow || have == 0)
	case p.shrunkAt.IsZero():
		p.shrunkAt = time.Now()
	default:
		resized = time.Since(p.shrunkAt) > shrinkAfter
	}
	if resized {
		p.router.resize(found)
	}
	return resized, nil
}

func (p *Publisher) inspectTopics(ctx context.Context) error {
	settings, err := p.client.Settings(ctx, p.options.Topic)
	if err != nil {
		return err
	}
	if settings.Compacted {
		return broker.Permanent(fmt.Errorf("topic %s is compacted, which would drop changes unseen: set its cleanup.policy to delete", p.options.Topic))
	}
	// Whoever uses one of these makes sure of it again, and reports a failure.
	_, _ = p.client.Ensure(ctx, p.options.positionTopic())
	_, _ = p.client.Ensure(ctx, p.options.deadTopic())
	return p.setLimit(settings.MaxMessageBytes)
}

// lowerLimit follows a max.message.bytes that was lowered, or feels for one that an ACL hides.
func (p *Publisher) lowerLimit(ctx context.Context) error {
	settings, err := p.client.Settings(ctx, p.options.Topic)
	if err != nil {
		return err
	}
	if settings.MaxMessageBytes < p.router.limit {
		return p.setLimit(settings.MaxMessageBytes)
	}
	return p.setLimit(p.router.limit / 2)
}

func (p *Publisher) setLimit(limit int) error {
	if limit < broker.MinMessageBytes {
		return broker.Permanent(fmt.Errorf("topic %s refuses messages of %d bytes: raise its max.message.bytes", p.options.Topic, broker.MinMessageBytes))
	}
	p.router.limit = limit
	return nil
}
