package records

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/segmentio/kafka-go/compress"
)

var errMalformed = errors.New("a record batch is malformed")

// Scanner reads the records of a fetched run of batches, which may end in part of one.
type Scanner struct {
	rest     []byte // the batches not yet opened
	records  []byte // the unread part of the open one
	unpacked bytes.Buffer

	baseOffset, firstTime int64
	next, batchEnd        int64
	record                Record
	control, malformed    bool
	removed               bool
	err                   error
}

// NewScanner returns a scanner that passes over the records before offset.
func NewScanner(batches []byte, offset int64) *Scanner {
	return &Scanner{rest: batches, next: offset}
}

// Next returns the next record, which is valid until the call after, or nil at the end.
func (s *Scanner) Next() *Record {
	for s.err == nil {
		if len(s.records) == 0 {
			s.removed = s.removed || s.batchEnd > s.next && !s.control
			s.next = max(s.next, s.batchEnd)
			if !s.openBatch() {
				break
			}
			continue
		}
		if s.readRecord(); s.malformed {
			s.err = errMalformed
		} else if s.record.Offset >= s.next {
			s.removed, s.next = s.removed || s.record.Offset > s.next, s.record.Offset+1
			return &s.record
		}
	}
	return nil
}

// Offset returns where to fetch from next. At the end it is also past the
// offsets that hold no record, such as those of transaction markers.
func (s *Scanner) Offset() int64 { return s.next }

// Removed reports whether the scan has passed offsets whose records compaction has removed.
func (s *Scanner) Removed() bool { return s.removed }

// Err returns what ended the scan early, if anything did.
func (s *Scanner) Err() error { return s.err }

func (s *Scanner) openBatch() bool {
	be := binary.BigEndian
	if len(s.rest) < atEpoch {
		return false
	}
	size := atEpoch + int64(be.Uint32(s.rest[atLength:]))
	if int64(len(s.rest)) < size {
		return false
	}
	batch := s.rest[:size]
	s.rest = s.rest[size:]
	if size < headerSize || batch[atMagic] != magic || be.Uint32(batch[atChecksum:]) != checksum(batch) {
		s.err = errMalformed
		return false
	}
	s.baseOffset, s.firstTime = int64(be.Uint64(batch)), int64(be.Uint64(batch[atFirstTime:]))
	s.batchEnd = s.baseOffset + int64(be.Uint32(batch[atLastDelta:])) + 1
	s.removed = s.removed || s.baseOffset > s.next
	attributes := be.Uint16(batch[atAttributes:])
	if s.control = attributes&controlBit != 0; !s.control {
		s.records, s.err = s.unpack(batch[headerSize:], compress.Compression(attributes&compressionBits))
	}
	return s.err == nil
}

func (s *Scanner) unpack(records []byte, compression compress.Compression) ([]byte, error) {
	if compression == compress.None {
		return records, nil
	}
	codec := compression.Codec()
	if codec == nil {
		return nil, fmt.Errorf("a record batch has the unknown compression %d", compression)
	}
	r := codec.NewReader(bytes.NewReader(records))
	s.unpacked.Reset()
	_, err := s.unpacked.ReadFrom(r)
	if err = errors.Join(err, r.Close()); err != nil {
		return nil, fmt.Errorf("decompress a record batch: %w", err)
	}
	return s.unpacked.Bytes(), nil
}

func (s *Scanner) readRecord() {
	r := &s.record
	s.varint() // length
	s.take(1)  // attributes
	r.Time = s.firstTime + s.varint()
	r.Offset = s.baseOffset + s.varint()
	r.Key = s.take(s.varint())
	r.Value = s.take(s.varint())
	r.Headers = r.Headers[:0]
	for n := s.varint(); n > 0 && !s.malformed; n-- {
		key := s.take(s.varint())
		r.Headers = append(r.Headers, Header{Key: key, Value: s.take(s.varint())})
	}
}

func (s *Scanner) varint() int64 {
	v, n := binary.Varint(s.records)
	if n <= 0 {
		s.malformed = true
		return 0
	}
	s.records = s.records[n:]
	return v
}

// take returns the next n bytes, or nil for the length -1.
func (s *Scanner) take(n int64) []byte {
	if n > int64(len(s.records)) {
		s.malformed = true
		return nil
	}
	if n < 0 {
		return nil
	}
	field := s.records[:n:n]
	s.records = s.records[n:]
	return field
}
