package records

import "encoding/binary"

// batchSize keeps a batch well inside one fetch.
const batchSize = 256 << 10

// Queue packs the records bound for one partition into batches. The zero value is empty.
type Queue struct {
	Compression Compression

	sealed [][]byte

	open               []byte
	count, limit       int
	firstTime, maxTime int64
	head, tail         []byte
}

// Add appends a copy of r. No batch will exceed limit bytes, unless r alone does.
func (q *Queue) Add(r *Record, limit int) {
	if len(q.open)+r.Size() > min(limit, batchSize) {
		q.seal()
	}
	if q.count == 0 {
		q.firstTime, q.maxTime = r.Time, r.Time
	}
	q.maxTime, q.limit = max(q.maxTime, r.Time), limit

	q.head = binary.AppendVarint(append(q.head[:0], 0), r.Time-q.firstTime)
	q.head = binary.AppendVarint(q.head, int64(q.count))
	q.head = appendLength(appendBytes(q.head, r.Key), r.Value)
	q.tail = binary.AppendVarint(q.tail[:0], int64(len(r.Headers)))
	for _, h := range r.Headers {
		q.tail = appendBytes(appendBytes(q.tail, h.Key), h.Value)
	}
	q.open = binary.AppendVarint(q.open, int64(len(q.head)+len(r.Value)+len(q.tail)))
	q.open = append(append(append(q.open, q.head...), r.Value...), q.tail...)
	q.count++
}

// Front returns the oldest batch, or nil. Its bytes are never written to again.
func (q *Queue) Front() []byte {
	if len(q.sealed) == 0 {
		q.seal()
	}
	if len(q.sealed) == 0 {
		return nil
	}
	return q.sealed[0]
}

// Pop removes the oldest batch, and returns the number of its records.
func (q *Queue) Pop() int {
	batch := q.Front()
	q.sealed[0], q.sealed = nil, q.sealed[1:]
	return int(binary.BigEndian.Uint32(batch[atCount:]))
}

// Sealed reports whether a batch is complete, as it is when it is full and after Front.
func (q *Queue) Sealed() bool { return len(q.sealed) > 0 }

// MoveSealed moves the complete batches to the end of a queue to which no record has been added.
func (q *Queue) MoveSealed(to *Queue) { to.sealed, q.sealed = append(to.sealed, q.sealed...), nil }

// Empty reports whether the queue holds no record.
func (q *Queue) Empty() bool { return len(q.sealed) == 0 && q.count == 0 }

// Clear empties the queue.
func (q *Queue) Clear() { q.sealed, q.open, q.count = nil, q.open[:0], 0 }

func (q *Queue) seal() {
	if q.count == 0 {
		return
	}
	batch, attributes := q.Compression.pack(q.open, q.limit)
	be := binary.BigEndian
	be.PutUint32(batch[atLength:], uint32(len(batch)-atEpoch))
	batch[atMagic] = magic
	be.PutUint16(batch[atAttributes:], attributes)
	be.PutUint32(batch[atLastDelta:], uint32(q.count-1))
	be.PutUint64(batch[atFirstTime:], uint64(q.firstTime))
	be.PutUint64(batch[atMaxTime:], uint64(q.maxTime))
	be.PutUint32(batch[atCount:], uint32(q.count))
	setNone(batch[atEpoch:atMagic])
	setNone(batch[atProducer:atCount])
	be.PutUint32(batch[atChecksum:], checksum(batch))
	q.sealed, q.open, q.count = append(q.sealed, batch), q.open[:0], 0
}

// setNone fills fields with -1.
func setNone(fields []byte) {
	for i := range fields {
		fields[i] = 0xff
	}
}

func appendLength(to, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(to, -1)
	}
	return binary.AppendVarint(to, int64(len(field)))
}

func appendBytes(to, field []byte) []byte { return append(appendLength(to, field), field...) }
