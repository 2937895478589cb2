// Package records writes and reads Kafka's record batches (magic 2) in place.
//
// kafka-go's own reader gives every batch of a response a 64 KiB page at once,
// so a megabyte of one-row batches takes over a hundred megabytes. This one
// holds the response and one decompressed batch.
package records

import "hash/crc32"

// Record is one Kafka message.
type Record struct {
	Offset int64
	// Time is in Unix milliseconds.
	Time       int64
	Key, Value []byte
	Headers    []Header
}

// Header is one header of a record.
type Header struct{ Key, Value []byte }

// NewHeader returns a header with some text.
func NewHeader(name, value string) Header { return Header{Key: []byte(name), Value: []byte(value)} }

// Header returns the value of the last header of that name.
func (r *Record) Header(name string) (value []byte, ok bool) {
	for _, h := range r.Headers {
		if string(h.Key) == name {
			value, ok = h.Value, true
		}
	}
	return value, ok
}

// Size returns at least the number of bytes that a batch of only r takes.
func (r *Record) Size() int {
	size := headerSize + 36 + len(r.Key) + len(r.Value) // 36: six varints at their longest, and a flag byte
	for _, h := range r.Headers {
		size += 10 + len(h.Key) + len(h.Value)
	}
	return size
}

// Where the fields of a batch's header begin.
const (
	atLength     = 8
	atEpoch      = 12
	atMagic      = 16
	atChecksum   = 17
	atAttributes = 21
	atLastDelta  = 23
	atFirstTime  = 27
	atMaxTime    = 35
	atProducer   = 43
	atCount      = 57
	headerSize   = 61
)

const (
	magic           = 2
	compressionBits = 0x07
	controlBit      = 0x20
)

func checksum(batch []byte) uint32 {
	return crc32.Checksum(batch[atAttributes:], crc32.MakeTable(crc32.Castagnoli))
}
