package topics

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rebuilder/rebuilder/cdc/internal/broker"
	"github.com/rebuilder/rebuilder/cdc/internal/records"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/feed"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/translate"
)

// recentMessages is how many of a partition's last messages show the form of its topic.
const recentMessages = 10

// formMessages is how many offsets are read to find those, since a delete may be followed by a tombstone, and a transaction by a marker.
const formMessages = 3 * recentMessages

// glancer is a [feed.Visitor] that minds no gap.
type glancer func(from broker.Place, r *records.Record)

func (g glancer) Record(_ context.Context, from broker.Place, r *records.Record) error {
	g(from, r)
	return nil
}

func (glancer) Lost(context.Context, string, string) error { return nil }

// readRecent visits up to n of the last messages of each span.
func readRecent(ctx context.Context, client *broker.Client, o *Options, spans map[broker.Place]broker.Span, n int64, visit glancer) error {
	recent := map[broker.Place]broker.Span{}
	for p, span := range spans {
		recent[p] = broker.Span{Start: max(span.Start, span.End-n), End: span.End}
	}
	return feed.ReadSpans(ctx, client, o.Logger, recent, visit, func() error { return nil })
}

// stamp gives the points at the ends of spans the timestamps of the messages before them.
func (f *follower) stamp(ctx context.Context, ends map[broker.Place]broker.Point, spans map[broker.Place]broker.Span) error {
	return readRecent(ctx, f.client, &f.Options, spans, 1, func(from broker.Place, r *records.Record) {
		ends[from] = broker.Point{Offset: r.Offset + 1, Timestamp: r.Time}
	})
}

// dropStrangers stops the implying of a topic that only has the name of Debezium's for DDL.
func (f *follower) dropStrangers(seen forms) {
	for _, prefix := range f.choice.prefixes {
		if t := seen[prefix]; t == nil || t.unusable == 0 || t.usable > 0 || f.worked {
			continue
		}
		f.choice.implied = slices.DeleteFunc(f.choice.implied, func(topic string) bool { return topic == prefix })
		if !f.choice.has(prefix) {
			f.Logger.Warn("not reading a topic that is named like Debezium's for DDL, and holds something else", "topic", prefix)
			delete(seen, prefix)
		}
	}
}

// forms judges topics by their recent messages.
type forms map[string]*topicForm

type topicForm struct {
	usable, unusable int
	form             *envelope.FormError
}

// add takes the outcome of decoding a message. Tombstones and heartbeats look alike in every form.
func (f forms) add(topic string, m *envelope.Message, err error) {
	if f[topic] == nil {
		f[topic] = &topicForm{}
	}
	if form, ok := errors.AsType[*envelope.FormError](err); ok {
		f[topic].form = form
		f[topic].unusable++
	} else if err == nil && m.Kind != envelope.Nothing {
		f[topic].usable++
	}
}

// refusal names a topic that has at least so many messages of a form which cannot be used, and none that can.
func (f forms) refusal(least int) error {
	for _, topic := range slices.Sorted(maps.Keys(f)) {
		if t := f[topic]; t.unusable >= least && t.usable == 0 {
			return fmt.Errorf("topic %s cannot be used, since each of its last messages is %s: %s, and change a row; or leave the topic out of changes.topics",
				topic, t.form.Form, t.form.Fix)
		}
	}
	return nil
}

// refuseUnusable returns a fatal error if there is such a topic, and a rule may need it.
func (f *follower) refuseUnusable(ctx context.Context, t *translate.Translator, least int) error {
	_, spans, err := f.choice.measure(ctx, f.client)
	if err != nil {
		return feed.NewFatal(err)
	}
	decoder, seen := envelope.Decoder{Format: f.Format}, forms{}
	err = readRecent(ctx, f.client, &f.Options, spans, formMessages, func(from broker.Place, r *records.Record) {
		m, err := decoder.Decode(r.Value)
		seen.add(from.Topic, m, err)
	})
	if err != nil {
		return feed.NewFatal(err)
	}
	f.dropStrangers(seen)
	for topic, form := range seen {
		if form.unusable == 0 {
			continue
		}
		if needed, err := t.Needs(ctx, topic); err != nil {
			return err
		} else if !needed {
			delete(seen, topic)
		}
	}
	return feed.NewFatal(seen.refusal(least))
}
