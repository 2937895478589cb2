package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/broker"
)

// brokerClockSlack is how far behind MySQL's a broker's clock may be, on a topic that the broker stamps.
const brokerClockSlack = time.Minute

// bounds is what a replay needs to know of a topic.
type bounds struct {
	spans map[int]broker.Span
	// from and to hold the offsets of the points that are positions.
	from, to map[int]int64
	// byTime holds the first offset stamped at or after the start, or -1, if the start is a time.
	byTime map[int]int64
}

// plan finds the offsets of the range in each partition.
func (r replay) plan(ctx context.Context, client *broker.Client) ([]*partitionReplay, error) {
	if from, to := r.from.Time, r.to.Time; !to.IsZero() && to.Before(from) {
		return nil, fmt.Errorf("the range ends at %s, before it starts at %s", clock(to), clock(from))
	}
	from, fromErr := parsePosition(r.from)
	to, toErr := parsePosition(r.to)
	if err := errors.Join(fromErr, toErr); err != nil {
		return nil, err
	}
	b := bounds{from: from, to: to}
	if err := client.Retry(ctx, func() error { return r.measure(ctx, client, &b) }); err != nil {
		return nil, err
	}
	if err := b.check(r.topic); err != nil {
		return nil, err
	}
	var partitions []*partitionReplay
	for _, p := range slices.Sorted(maps.Keys(b.spans)) {
		if _, listed := from[p]; listed || from == nil {
			partitions = append(partitions, r.partition(p, b))
		}
	}
	return partitions, nil
}

func (r replay) measure(ctx context.Context, client *broker.Client, b *bounds) error {
	found, err := client.Partitions(ctx, r.topic)
	if errors.Is(err, broker.ErrNoTopic) {
		return broker.Permanent(fmt.Errorf("there is no topic %s to replay", r.topic))
	}
	if err != nil {
		return err
	}
	partitions := sequence(len(found))
	if b.spans, err = client.Spans(ctx, r.topic, partitions...); err != nil || r.from.Time.IsZero() {
		return err
	}
	settings, err := client.Settings(ctx, r.topic)
	if err != nil {
		return err
	}
	start := r.from.Time
	if settings.BrokerTime {
		start = start.Add(-brokerClockSlack)
	}
	b.byTime, err = client.Offsets(ctx, r.topic, max(0, start.UnixMilli()), partitions...)
	return err
}

func (b bounds) check(topic string) error {
	for _, position := range []map[int]int64{b.from, b.to} {
		for p := range position {
			if _, ok := b.spans[p]; !ok {
				return fmt.Errorf("topic %s has no partition %d: it has 0 to %d", topic, p, len(b.spans)-1)
			}
		}
	}
	for p, start := range b.from {
		if end := b.spans[p].End; start > end {
			return fmt.Errorf("partition %d of topic %s has no offset %d: its next message will get %d", p, topic, start, end)
		}
		if last, ok := b.to[p]; ok && last < start {
			return fmt.Errorf("in partition %d the range ends at offset %d, before it starts at %d", p, last, start)
		}
	}
	return nil
}

func (r replay) partition(p int, b bounds) *partitionReplay {
	span := b.spans[p]
	// Partition 0 is as old as the topic. The marks of one added later begin later, with nothing missing.
	s := &partitionReplay{replay: r, chained: r.marked && p == 0, covered: r.from.Time}
	s.Topic, s.Partition, s.stop = r.topic, p, span.End
	if last, ok := b.to[p]; ok && last < span.End {
		s.stop = last + 1
	}
	switch {
	case b.from != nil:
		s.At.Offset = b.from[p] // the cursor reports it if it has expired
	case b.byTime == nil:
		if s.At.Offset = span.Start; s.stop <= span.Start && span.Start < span.End {
			s.missing = append(s.missing, fmt.Sprintf("%s no longer keeps offset %d", s, s.stop-1))
		}
	default:
		s.startByTime(span, b.byTime[p])
	}
	s.reached = s.At.Offset
	return s
}

func (s *partitionReplay) startByTime(span broker.Span, first int64) {
	if s.At.Offset = first; first < 0 {
		s.At.Offset = span.End
	}
	if s.At.Offset > span.Start {
		return // an older message is kept, so nothing in the range has expired
	}
	switch {
	case span.Start > 0:
		s.missing = append(s.missing, fmt.Sprintf("%s keeps nothing as old as %s: offsets before %d have expired", s, clock(s.covered), span.Start))
		s.covered = time.Time{}
	case span.End == 0 && s.chained:
		s.missing = append(s.missing, fmt.Sprintf("nothing was ever published to Kafka topic %s", s.Topic))
	}
}

// parsePosition returns nil unless the point is a position.
func parsePosition(point cdc.Point) (map[int]int64, error) {
	if !point.Time.IsZero() || point.Position == "" {
		return nil, nil
	}
	offsets := map[int]int64{}
	for part := range strings.SplitSeq(point.Position, ",") {
		left, right, _ := strings.Cut(strings.TrimSpace(part), ":")
		partition, partitionErr := strconv.ParseUint(left, 10, 31)
		offset, offsetErr := strconv.ParseUint(right, 10, 63)
		if _, repeated := offsets[int(partition)]; repeated || partitionErr != nil || offsetErr != nil {
			return nil, fmt.Errorf("%q is not a Kafka position: write PARTITION:OFFSET once for each partition, as in 0:1200,1:985", point.Position)
		}
		offsets[int(partition)] = int64(offset)
	}
	return offsets, nil
}
