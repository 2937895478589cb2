package kafka

import (
	"fmt"
	"slices"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/broker"
	"github.com/rebuilder/rebuilder/cdc/internal/records"
	"github.com/rebuilder/rebuilder/cdc/kafka/internal/message"
)

// maxClockLead keeps a timestamp inside the hour that brokers allow it to be ahead.
const maxClockLead = 30 * time.Minute

// router turns a batch into messages, and assigns them to partitions. It does no I/O.
type router struct {
	outboxes []broker.Outbox
	// staged has the messages that come after those in the outboxes, and rest what is yet to become messages.
	staged []records.Queue
	rest   cdc.Batch
	now    time.Time
	// full says that some partition has a whole batch of records staged.
	full bool

	partitions  []int // 0 to len(outboxes)-1
	limit       int   // the topic's max.message.bytes
	encoder     message.Encoder
	compression Compression

	cut  int  // changes of the latest batch that did not fit whole
	lost bool // see takeLoss
}

func (r *router) resize(count int) {
	if count < len(r.outboxes) {
		r.outboxes, r.lost = nil, true
	}
	r.outboxes = append(r.outboxes, broker.NewOutboxes(count-len(r.outboxes), r.compression)...)
	r.staged, r.partitions = slices.Repeat([]records.Queue{{Compression: r.compression}}, count), sequence(count)
}

// takeLoss reports whether the topic was found to have lost messages since the last call.
func (r *router) takeLoss() bool {
	lost := r.lost
	r.lost = false
	for p := range r.outboxes {
		lost = lost || r.outboxes[p].Rewound
		r.outboxes[p].Rewound = false
	}
	return lost
}

// begin drops every message that has not been stored, and starts on a batch.
func (r *router) begin(batch cdc.Batch, now time.Time) {
	for p := range r.outboxes {
		r.outboxes[p].Clear()
		r.staged[p].Clear()
	}
	r.rest, r.now, r.cut = batch, now, 0
}

// more reports whether the batch has messages that have not reached the outboxes.
func (r *router) more() bool {
	return len(r.rest.Changes) > 0 || r.rest.Mark != nil || r.anyStaged()
}

func (r *router) anyStaged() bool {
	for p := range r.staged {
		if !r.staged[p].Empty() {
			return true
		}
	}
	return false
}

// stage prepares as much as one request can take. It leaves the outboxes alone, so they may be sent meanwhile.
func (r *router) stage() error {
	record := records.Record{Headers: formatHeaders()}
	room := r.limit - record.Size()
	for r.full = false; len(r.rest.Changes) > 0 && !r.full; r.rest.Changes = r.rest.Changes[1:] {
		if err := r.routeChange(&r.rest.Changes[0], &record, room); err != nil {
			return err
		}
	}
	if len(r.rest.Changes) == 0 {
		if err := r.routeMark(&record, room); err != nil {
			return err
		}
		r.rest = cdc.Batch{}
	}
	for p := range r.staged {
		r.staged[p].Front()
	}
	return nil
}

// advance moves what has been prepared to the outboxes.
func (r *router) advance() {
	for p := range r.staged {
		r.staged[p].MoveSealed(&r.outboxes[p].Queue)
	}
}

func (r *router) routeMark(record *records.Record, room int) error {
	if r.rest.Mark == nil {
		return nil
	}
	mark := *r.rest.Mark
	mark.Partitions = len(r.outboxes)
	record.Key, record.Value, record.Time = nil, r.encoder.Mark(&mark, r.now), timestamp(r.now, mark.Time)
	if len(record.Value) > room {
		return fmt.Errorf("the list of watched tables needs a message of %d bytes: raise max.message.bytes", record.Size())
	}
	r.broadcast(record)
	return nil
}

func (r *router) routeChange(c *cdc.Change, record *records.Record, room int) error {
	if n := len(c.Columns); c.Before != nil && len(c.Before) != n || c.After != nil && len(c.After) != n {
		return fmt.Errorf("a change to %s names %d columns, but its rows have %d and %d values", c.Table, n, len(c.Before), len(c.After))
	}
	key, body, cut := r.encoder.Fit(c, r.now, room)
	if cut {
		r.cut++
	}
	record.Key, record.Value, record.Time = key, body, timestamp(r.now, c.Origin.Time)
	if c.Op == cdc.OpSchema {
		r.broadcast(record)
		return nil
	}
	r.add(kafkago.Murmur2Balancer{}.Balance(kafkago.Message{Key: key}, r.partitions...), record)
	return nil
}

func (r *router) broadcast(record *records.Record) {
	for p := range r.staged {
		r.add(p, record)
	}
}

func (r *router) add(p int, record *records.Record) {
	r.staged[p].Add(record, r.limit)
	r.full = r.full || r.staged[p].Sealed()
}

// timestamp is not before the commit even if MySQL's clock is ahead, so that a replay can start by time.
func timestamp(now, commit time.Time) int64 {
	ms := now.UnixMilli()
	return min(max(ms, commit.UnixMilli()), ms+maxClockLead.Milliseconds())
}

func formatHeaders() []records.Header {
	return []records.Header{records.NewHeader(message.FormatHeader, message.Format)}
}

// sequence returns 0 to n-1.
func sequence(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}
