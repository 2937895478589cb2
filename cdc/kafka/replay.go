package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/acks"
	"github.com/rebuilder/rebuilder/cdc/internal/broker"
)

// Replay delivers the changes between two points again, with the marks among
// them, and returns once the sink has acknowledged them all. It joins no group
// and commits nothing. If part of the range is no longer kept, or is older than
// the topic, it delivers the rest and returns a [*cdc.GoneError].
//
// A time is a commit time; a few earlier changes may be delivered too. A position
// is "PARTITION:OFFSET[,...]" and includes that offset. Only the partitions that
// from lists are read, and those that to leaves out are read to the present.
//
// A message that cannot be decoded is logged, and delivered as [cdc.OpUnknown] if it was a publisher's.
func Replay(ctx context.Context, o Options, from, to cdc.Point, sink cdc.Sink) error {
	return replay{topic: o.Topic, marked: true, from: from, to: to, sink: sink}.run(ctx, o)
}

// ReplayDeadLetters is like [Replay], but reads the dead-letter topic. Positions
// are that topic's, and a range that starts at a time takes the letters written since.
func ReplayDeadLetters(ctx context.Context, o Options, from, to cdc.Point, sink cdc.Sink) error {
	return replay{topic: o.deadTopic().Name, from: from, to: to, sink: sink}.run(ctx, o)
}

type replay struct {
	topic string
	// marked says that the topic has an unbroken chain of marks.
	marked   bool
	from, to cdc.Point
	sink     cdc.Sink
}

func (r replay) run(ctx context.Context, o Options) error {
	o, err := o.resolve()
	if err != nil {
		return err
	}
	client := o.connect()
	defer client.Close()
	partitions, err := r.plan(ctx, client)
	if err != nil {
		return err
	}
	slots := semaphore.NewWeighted(readerSlots)
	group, ctx := errgroup.WithContext(ctx)
	for _, s := range partitions {
		s.client, s.slots, s.log = client, slots, o.Logger
		group.Go(func() error { return s.run(ctx) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	var missing []string
	for _, s := range partitions {
		missing = append(missing, s.missing...)
	}
	if len(missing) > 0 {
		return &cdc.GoneError{Missing: strings.Join(missing, "; ")}
	}
	return nil
}

// partitionReplay is one partition's part of a replay.
type partitionReplay struct {
	partitionReader
	replay replay
	log    *slog.Logger

	// chained says that this partition's marks are checked for ranges that were never published.
	chained bool
	// covered is the time up to which commits are accounted for, or zero before the first mark.
	covered time.Time
	reached int64 // the offset after the last chunk
	missing []string
	acks    acks.Tracker[broker.Point]
}

// errPassed ends a partition reader that has passed the end of the range.
var errPassed = errors.New("passed the end of the range")

func (s *partitionReplay) run(ctx context.Context) error {
	s.deliver = func(ch *chunk) error { return s.apply(ctx, ch) }
	if err := s.partitionReader.run(ctx); err != nil && !errors.Is(err, errPassed) {
		return err
	}
	return s.acks.Wait(ctx)
}

func (s *partitionReplay) apply(ctx context.Context, ch *chunk) error {
	if ch.lost != "" {
		s.missing = append(s.missing, ch.lost)
		if s.At.Offset < s.reached { // the partition was replaced, and the range with it
			return errPassed
		}
		return nil
	}
	s.reached = s.At.Offset
	for _, r := range ch.rejects {
		origin, _ := r.Header(broker.OriginHeader)
		s.log.Warn("a Kafka message cannot be decoded", "topic", s.Topic, "partition", s.Partition, "offset", r.Offset,
			"reason", r.Reason, "origin", string(origin))
	}
	batch := cdc.Batch{Partition: s.Partition, Changes: slices.DeleteFunc(ch.changes, s.tooLate), Mark: ch.mark, Ack: s.acks.Open(ch.next)}
	if err := s.replay.sink.Apply(ctx, batch); err != nil || ch.mark == nil {
		return err
	}
	s.checkChain(ch.mark)
	// However late a commit was published, it comes before the first mark that is later than it.
	if s.replay.marked && s.after(ch.mark.Time) {
		return errPassed
	}
	return nil
}

// tooLate spares a change to any table, since it may report a gap that began inside the range.
func (s *partitionReplay) tooLate(c cdc.Change) bool {
	return c.Table != cdc.Table{} && s.after(c.Origin.Time)
}

func (s *partitionReplay) after(t time.Time) bool {
	to := s.replay.to.Time
	return !to.IsZero() && t.After(to)
}

func (s *partitionReplay) checkChain(mark *cdc.Mark) {
	if s.chained && !s.covered.IsZero() && mark.Since.After(s.covered) {
		s.missing = append(s.missing, fmt.Sprintf("commits between %s and %s were never published to Kafka topic %s",
			clock(s.covered), clock(mark.Since), s.Topic))
	}
	if mark.Time.After(s.covered) {
		s.covered = mark.Time
	}
}

func clock(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }
