package topics

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/broker"
	"github.com/rebuilder/rebuilder/cdc/internal/records"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/translate"
)

// chunkChanges is the size at which a run of changes is passed on.
const chunkChanges = 2000

// rejectBytes is how much of unreadable messages is kept before they are handed over.
const rejectBytes = 4 << 20

// decoding turns records into runs of changes, for a reader and for a replay.
type decoding struct {
	translator *translate.Translator
	decoder    envelope.Decoder
	// wants, if set, chooses the messages. pass takes each run that is full.
	wants func(m *envelope.Message, r *records.Record) bool
	pass  func(ctx context.Context, run translate.Run) error

	// received is when the records that are being read were fetched.
	received time.Time
	run      translate.Run
	rejects  map[broker.Place][]broker.Reject
	rejected int // in bytes
	letters  *broker.DeadLetters
	buried   prometheus.Counter
	// unusable counts for each topic the last messages that were of a form which cannot be used.
	unusable map[string]int
}

func (f *follower) newDecoding(t *translate.Translator) *decoding {
	return &decoding{
		translator: t, decoder: envelope.Decoder{Format: f.Format}, letters: f.deadLetters, buried: f.metrics.deadLetters,
		rejects: map[broker.Place][]broker.Reject{}, unusable: map[string]int{},
	}
}

// read returns the record's message, or nil if it is unreadable or not wanted.
func (d *decoding) read(ctx context.Context, from broker.Place, r *records.Record) (_ *envelope.Message, err error) {
	m, unreadable := d.decoder.Decode(r.Value)
	if m.ReadHeaders(r.Header); d.wants != nil && !d.wants(m, r) {
		return nil, nil
	}
	if d.run.Target.Received = d.received; unreadable == nil {
		if unreadable, err = d.translator.Message(ctx, from.Topic, m, &d.run); err != nil {
			return nil, err
		}
	}
	if unreadable != nil {
		if d.reject(ctx, from, r, unreadable); m.Time.IsZero() {
			m.Time = millis(r.Time)
		}
		return nil, d.translator.Unreadable(ctx, from.Topic, m, unreadable, &d.run)
	}
	if len(d.unusable) > 0 && m.Kind != envelope.Nothing {
		delete(d.unusable, from.Topic)
	}
	if len(d.run.Changes) >= chunkChanges {
		err = d.flush(ctx)
		d.run.Changes = make([]cdc.Change, 0, chunkChanges) // In a backlog, the next is likely to be full too.
	}
	return m, err
}

func (d *decoding) reject(ctx context.Context, from broker.Place, r *records.Record, why error) {
	if errors.As(why, new(*envelope.FormError)) {
		d.unusable[from.Topic]++
	}
	d.rejects[from] = append(d.rejects[from], broker.NewReject(r, why))
	if d.rejected += r.Size(); d.rejected > rejectBytes {
		d.bury(ctx)
	}
}

// take returns the run so far, and begins the next.
func (d *decoding) take() translate.Run {
	run := d.run
	d.run = translate.Run{}
	return run
}

// flush passes on the run so far, unless it is empty.
func (d *decoding) flush(ctx context.Context) error {
	if len(d.run.Changes) == 0 && d.run.Target.IsEmpty() {
		return nil
	}
	return d.pass(ctx, d.take())
}

// bury hands over the messages that could not be read.
func (d *decoding) bury(ctx context.Context) {
	for from, rejects := range d.rejects {
		d.letters.Send(ctx, from, rejects)
		d.buried.Add(float64(len(rejects)))
	}
	clear(d.rejects)
	d.rejected = 0
}
