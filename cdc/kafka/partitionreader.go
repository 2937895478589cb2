package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"

	"golang.org/x/sync/semaphore"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/broker"
	"github.com/rebuilder/rebuilder/cdc/internal/records"
	"github.com/rebuilder/rebuilder/cdc/kafka/internal/message"
)

// Only a partition reader that holds one of the slots decodes, or fetches much at a time.
// So each further partition costs the memory of one small fetch.
const (
	readerSlots       = 12
	idleFetchBytes    = 64 << 10
	backlogFetchBytes = 512 << 10
)

// partitionReader turns one partition into chunks.
type partitionReader struct {
	cursor
	slots *semaphore.Weighted
	// stop is the first offset that is not to be read.
	stop    int64
	deliver func(*chunk) error

	decoder message.Decoder
	open    chunk
}

const noStop = math.MaxInt64

// run delivers chunks until it reaches stop, or fails.
func (r *partitionReader) run(ctx context.Context) error {
	r.open = chunk{next: r.At}
	for r.At.Offset < r.stop {
		if err := r.step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *partitionReader) step(ctx context.Context) (err error) {
	var found page
	behind := r.At.Offset < r.End
	if !behind {
		if found, err = r.fetch(ctx, idleFetchBytes); err != nil || found == (page{}) {
			return err
		}
	}
	if err := r.slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.slots.Release(1)
	if behind {
		// One try: a partition that is down must not hold a slot while it is waited for.
		if found, err = r.tryFetch(ctx, backlogFetchBytes); err != nil {
			r.End = 0
			return nil
		}
	}
	return r.read(ctx, found)
}

func (r *partitionReader) read(ctx context.Context, found page) error {
	if found.lost != "" {
		return r.reportLoss(found.lost)
	}
	if found.records == nil {
		return nil
	}
	for record := found.records.Next(); record != nil && record.Offset < r.stop; record = found.records.Next() {
		if err := r.add(record); err != nil {
			return err
		}
		if r.open.full() {
			if err := errors.Join(r.flush(), ctx.Err()); err != nil {
				return err
			}
		}
	}
	if next := found.records.Offset(); next > r.At.Offset {
		r.At = broker.Point{Offset: next}
	}
	if err := r.flush(); err != nil {
		return err
	}
	if err := found.records.Err(); err != nil {
		return fmt.Errorf("read offset %d of %s: %w", r.At.Offset, r, err)
	}
	return nil
}

func (r *partitionReader) reportLoss(lost string) error {
	r.open.changes, r.open.lost = []cdc.Change{{Op: cdc.OpUnknown, Reason: lost}}, lost
	return r.flush()
}

func (r *partitionReader) add(record *records.Record) error {
	mark, err := r.decode(record)
	switch {
	case errors.Is(err, message.ErrNewerFormat):
		return errors.Join(r.flush(), fmt.Errorf("the message at offset %d of %s cannot be read: %w", record.Offset, r, err))
	case err != nil:
		r.open.addReject(record, err)
	case mark != nil:
		if !r.open.takesMark(mark) {
			if err := r.flush(); err != nil {
				return err
			}
		}
		r.open.addMark(mark)
	}
	r.open.messages++
	r.open.bytes += record.Size()
	r.At = broker.Point{Offset: record.Offset + 1, Timestamp: record.Time}
	return nil
}

// decode adds a change to the open chunk, or returns a mark.
func (r *partitionReader) decode(record *records.Record) (*cdc.Mark, error) {
	version, ours := record.Header(message.FormatHeader)
	if !ours {
		return nil, errForeign
	}
	if err := message.CheckFormat(version); err != nil {
		return nil, err
	}
	changes := r.open.changes
	if changes == nil {
		changes = make([]cdc.Change, 0, min(max(r.End-record.Offset, 1), chunkMessages))
	}
	changes = append(changes, cdc.Change{})
	last := len(changes) - 1
	mark, err := r.decoder.Decode(record.Value, &changes[last])
	if err != nil || mark != nil {
		changes = changes[:last]
	}
	r.open.changes = changes
	return mark, err
}

// flush delivers the open chunk, unless the cursor has not moved.
func (r *partitionReader) flush() error {
	if r.open.next == r.At && r.open.lost == "" {
		return nil
	}
	done := r.open
	done.next, r.open = r.At, chunk{next: r.At}
	return r.deliver(&done)
}
