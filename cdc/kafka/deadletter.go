package kafka

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rebuilder/rebuilder/cdc/kafka/internal/broker"
	"github.com/rebuilder/rebuilder/cdc/kafka/internal/message"
	"github.com/rebuilder/rebuilder/cdc/kafka/internal/records"
)

// The headers that a dead letter has beside those of its message.
const (
	reasonHeader = "rebuilder-reason"
	originHeader = "rebuilder-origin"
	cutHeader    = "rebuilder-cut"
)

// A dead-letter topic that fails holds up a partition for at most deadLetterTimeout in each deadLetterPause.
const (
	deadLetterTimeout = 5 * time.Second
	deadLetterPause   = time.Minute
)

// deadLetters copies one partition's undecodable messages to the dead-letter
// topic. The copy is for an operator: the cache is repaired with or without it.
type deadLetters struct {
	client  *broker.Client
	options Options

	failure  error
	failedAt time.Time
}

func (d *deadLetters) send(ctx context.Context, partition int, rejects []reject) {
	if time.Since(d.failedAt) > deadLetterPause {
		if d.failure = d.store(ctx, partition, rejects); d.failure != nil {
			d.failedAt = time.Now()
		}
	}
	log := d.options.Logger.With("messages", len(rejects), "partition", partition,
		"first_offset", rejects[0].Offset, "first_reason", rejects[0].reason, "dead_letter_topic", d.options.deadTopic().Name)
	if d.failure != nil {
		log.Error("passed over Kafka messages that cannot be decoded, and could not copy them to the dead-letter topic", "error", d.failure)
		return
	}
	log.Warn("passed over Kafka messages that cannot be decoded, and copied them to the dead-letter topic")
}

func (d *deadLetters) store(ctx context.Context, partition int, rejects []reject) error {
	ctx, cancel := context.WithTimeout(ctx, deadLetterTimeout)
	defer cancel()
	var cause error
	limit := 0
	err := d.client.Retry(ctx, func() error {
		if limit == 0 {
			if limit, cause = d.prepare(ctx); cause != nil {
				return cause
			}
		}
		outbox := make([]broker.Outbox, 1)
		for _, r := range rejects {
			outbox[0].Add(letter(r, fmt.Sprintf("%s:%d:%d", d.options.Topic, partition, r.Offset), limit), limit)
		}
		if cause = d.client.Produce(ctx, d.options.deadTopic().Name, outbox); broker.TooLarge(cause) {
			limit = minMessageBytes
		}
		return cause
	})
	if err != nil && ctx.Err() != nil {
		return cause
	}
	return err
}

func (d *deadLetters) prepare(ctx context.Context) (limit int, err error) {
	topic := d.options.deadTopic()
	if _, err := d.client.Ensure(ctx, topic); err != nil {
		return 0, err
	}
	settings, err := d.client.Settings(ctx, topic.Name)
	return settings.MaxMessageBytes, err
}

// letter returns the dead letter for a message. If that exceeds limit, it keeps
// only what a replay needs to report the message's table.
func letter(r reject, origin string, limit int) *records.Record {
	ours := []records.Header{header(reasonHeader, r.reason.Error()), header(originHeader, origin)}
	l := &records.Record{Time: time.Now().UnixMilli(), Key: r.Key, Value: r.Value, Headers: slices.Concat(r.Headers, ours)}
	if l.Size() <= limit {
		return l
	}
	l.Value, l.Headers = nil, slices.Concat(ours, []records.Header{header(cutHeader, "true")})
	if _, ok := r.Header(message.FormatHeader); ok {
		l.Headers = append(l.Headers, formatHeaders()...)
	}
	if l.Size() > limit {
		l.Key = nil
	}
	return l
}
