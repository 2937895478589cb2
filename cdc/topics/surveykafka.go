package topics

import (
	"context"
	"errors"
	"slices"

	"github.com/rebuilder/rebuilder/cdc/internal/broker"
	"github.com/rebuilder/rebuilder/cdc/internal/records"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
)

// mostSettings bounds the topics whose settings are asked for, since each takes a request.
const mostSettings = 100

// measure is that of a choice, but fails at once on a cluster that is down.
func (s *surveyor) measure(ctx context.Context) (found layout, spans map[broker.Place]broker.Span, err error) {
	err = s.ask(ctx, func() (err error) {
		found, spans, err = s.choice().findSpans(ctx, s.client, true)
		return err
	})
	return found, spans, err
}

func (s *surveyor) ask(ctx context.Context, request func() error) error {
	if err := broker.RetryTransient(ctx, request); err != nil {
		return s.client.Explain(err)
	}
	return nil
}

// recognise returns the format of most of the last messages. If none can be used, it is the one that best explains why.
func (s *surveyor) recognise(ctx context.Context) (best Format, err error) {
	_, spans, err := s.measure(ctx)
	if err != nil {
		return "", err
	}
	votes := map[Format]int{}
	var suspected Format
	err = readRecent(ctx, s.client, &s.Options, spans, formMessages, func(_ broker.Place, r *records.Record) {
		if format, ok := envelope.Recognise(r.Value); ok {
			votes[format]++
		} else if suspected == "" {
			suspected = suspect(r.Value)
		}
	})
	best = slices.MaxFunc(envelope.Formats(), func(a, b Format) int { return votes[a] - votes[b] })
	if votes[best] == 0 {
		best = suspected
	}
	return best, err
}

// suspect returns the producer that may have written a value in a form which cannot be used, or "".
func suspect(value []byte) Format {
	isUnusable := func(format Format) bool {
		_, err := (&envelope.Decoder{Format: format}).Decode(value)
		return errors.As(err, new(*FormError))
	}
	switch {
	case isUnusable(Maxwell) && !isUnusable(Canal): // Any object looks like one of Debezium's bare rows.
		return Maxwell
	case isUnusable(Debezium):
		return Debezium
	}
	return ""
}

func (s *surveyor) tryGroup(ctx context.Context) {
	if s.Group != "" {
		s.sample.GroupErr = s.ask(ctx, func() error { _, err := group{s.client, s.Group}.load(ctx); return err })
	}
}

func (s *surveyor) readSettings(ctx context.Context, matters func(topic string) bool) error {
	asked := 0
	for i := range s.sample.Topics {
		topic := &s.sample.Topics[i]
		if asked == mostSettings || !matters(topic.Name) {
			continue
		}
		asked++
		if err := s.ask(ctx, func() (err error) { topic.Settings, err = s.client.Settings(ctx, topic.Name); return err }); err != nil {
			return err
		}
	}
	return nil
}
