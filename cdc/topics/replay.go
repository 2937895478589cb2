package topics

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/acks"
	"github.com/rebuilder/rebuilder/cdc/internal/broker"
	"github.com/rebuilder/rebuilder/cdc/internal/reader"
	"github.com/rebuilder/rebuilder/cdc/internal/records"
	"github.com/rebuilder/rebuilder/cdc/internal/server"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/feed"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/gate"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/translate"
)

// clockSlack is how far behind MySQL's the clock may be that stamps the messages.
const clockSlack = time.Minute

// Replay delivers the changes between two times again, with no marks, and returns once the sink has acknowledged
// them all. It commits nothing. If part of the range may no longer be kept, it delivers the rest and returns a [*cdc.GoneError].
//
// A time is a commit time, as the messages give it. A few earlier changes may be delivered too.
// A message that cannot be decoded is logged, and delivered as [cdc.OpUnknown].
func Replay(ctx context.Context, o Options, from, to cdc.Point, sink cdc.Sink) error {
	return (&replay{from: from, to: to, sink: sink}).run(ctx, o)
}

// ReplayDeadLetters is like [Replay], but reads the dead-letter topic.
func ReplayDeadLetters(ctx context.Context, o Options, from, to cdc.Point, sink cdc.Sink) error {
	if o.DeadLetters == "" {
		return errors.New("topics: Options.DeadLetters is empty, so there are none to replay")
	}
	return (&replay{from: from, to: to, sink: sink, dead: true}).run(ctx, o)
}

// CatchUp is [Replay] up to the present, for a worker that must miss nothing. It trusts no clock to within a minute.
// It reports as gone any time before the group began, since the topics may not be as old as that.
func CatchUp(ctx context.Context, o Options, from time.Time, sink cdc.Sink) error {
	return (&replay{from: cdc.Point{Time: from}, sink: sink, thorough: true}).run(ctx, o)
}

type replay struct {
	from, to       cdc.Point
	sink           cdc.Sink
	dead, thorough bool

	*follower
	*decoding
	server  *server.Server
	keeper  gate.Keeper
	acks    acks.Tracker[struct{}]
	missing []string
	// unfenced says that missing tells of a transaction which MySQL does not show.
	unfenced bool
}

func (r *replay) run(ctx context.Context, o Options) error {
	if err := o.complete(); err != nil {
		return err
	}
	switch from, to := r.from, r.to; {
	case from.Time.IsZero() && from.Position != "" || to.Time.IsZero() && to.Position != "":
		return errors.New("another producer's topics are replayed by time: give times, not positions")
	case !to.Time.IsZero() && to.Time.Before(from.Time):
		return fmt.Errorf("the range ends at %s, before it starts at %s", clock(to.Time), clock(from.Time))
	}
	r.follower = newFollower(o, reader.NewMonitor(), newMetrics())
	defer r.close()
	if r.deadLetters.Topic.Name = ""; r.dead {
		r.choice = choice{named: []string{o.DeadLetters}}
	}
	if err := r.deliver(ctx); err != nil {
		return err
	}
	if len(r.missing) > 0 {
		return errors.Join(&cdc.GoneError{Missing: summary(r.missing)}, r.replicas.Missed())
	}
	return r.replicas.Missed()
}

func (r *replay) deliver(ctx context.Context) (err error) {
	if r.server, err = server.Connect(ctx, r.MySQL); err != nil {
		return fmt.Errorf("MySQL at %s: %w", r.MySQL.Addr, err)
	}
	defer r.server.Close()
	if r.keeper.Gate, err = gate.New(ctx, r.server); err != nil {
		return err
	}
	translator, err := translate.New(ctx, r.server, r.keeper.Gate, r.translation())
	if err != nil {
		return err
	}
	r.decoding = r.newDecoding(translator)
	spans, err := r.plan(ctx)
	if err != nil {
		return err
	}
	r.wants, r.pass, r.received = r.isInRange, r.apply, time.Now() // All of it had been sent by now.
	err = feed.ReadSpans(ctx, r.client, r.Logger, spans, r, func() error {
		r.bury(ctx)
		return r.flush(ctx)
	})
	if err != nil {
		return err
	}
	return r.acks.Wait(ctx)
}

// isInRange goes by the time of the message and that of its record. The first may be cut to the second, or be when the statement began.
func (r *replay) isInRange(m *envelope.Message, record *records.Record) bool {
	if to := r.to.Time; !to.IsZero() && (m.Time.After(to) || m.Time.IsZero() && millis(record.Time).After(to.Add(clockSlack))) {
		return false
	}
	from := r.from.Time
	if m.Time.Nanosecond() == 0 {
		from = from.Truncate(time.Second)
	}
	return r.thorough || !m.Time.Before(from) || record.Time >= r.from.Time.UnixMilli()
}

// Record implements [feed.Visitor].
func (r *replay) Record(ctx context.Context, from broker.Place, record *records.Record) error {
	if origin, ok := record.Header(broker.OriginHeader); ok && r.dead {
		from.Topic, _, _ = strings.Cut(string(origin), ":")
		if record.Value == nil { // It was too large to keep.
			return r.translator.Gap(ctx, "a dead letter has lost its message", &r.decoding.run)
		}
	}
	_, err := r.read(ctx, from, record)
	return err
}

// Lost implements [feed.Visitor].
func (r *replay) Lost(ctx context.Context, topic, what string) error {
	needed, err := r.translator.Needs(ctx, topic)
	if needed {
		r.missing = append(r.missing, what)
	}
	return err
}

func (r *replay) apply(ctx context.Context, run translate.Run) error {
	const unfenced = "MySQL does not show some transactions that the topics have, so their keys may have been loaded too early"
	switch outcome, err := r.keeper.Wait(ctx, run.Target); {
	case err != nil:
		return err
	case outcome != gate.Passed && !r.unfenced:
		r.unfenced, r.missing = true, append(r.missing, unfenced)
	}
	if _, err := r.awaitReplicas(ctx, r.server, r.keeper.Gate); err != nil {
		return err
	}
	return r.sink.Apply(ctx, cdc.Batch{Changes: run.Changes, Ack: r.acks.Open(struct{}{})})
}

func summary(missing []string) string {
	const shown = 5
	if len(missing) > shown {
		missing = append(missing[:shown:shown], fmt.Sprintf("and %d more", len(missing)-shown))
	}
	return strings.Join(missing, "; ")
}

func clock(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }
