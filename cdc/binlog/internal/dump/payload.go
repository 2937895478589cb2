package dump

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

// largestEvent is the server's limit for a packet, with room for a header.
const largestEvent = 1<<30 + 1024

var errPayload = errors.New("malformed transaction payload")

// parsePayload inflates a compressed transaction one event at a time, where
// go-mysql would decode all of it at once.
func (p *Parser) parsePayload(e *replication.BinlogEvent, yield func(Event) error) error {
	events, err := p.openPayload(p.body(e.RawData))
	defer func() { _ = p.zstd.Reset(nil) }() // lets go of the compressed bytes
	for err == nil {
		var header *replication.EventHeader
		var raw []byte
		if header, raw, err = p.nextInner(events); err != nil {
			break
		}
		if err := yield(p.decode(header, raw)); err != nil {
			return err
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return yield(Event{Header: e.Header, Broken: true})
}

// nextInner reads one event, and pads it with the checksum that inner events
// lack and the parser expects.
func (p *Parser) nextInner(events io.Reader) (*replication.EventHeader, []byte, error) {
	const sizeField = 9
	var start [replication.EventHeaderSize]byte
	if _, err := io.ReadFull(events, start[:]); err != nil {
		return nil, nil, err
	}
	header := &replication.EventHeader{}
	if header.Decode(start[:]) != nil || header.EventSize > largestEvent {
		return nil, nil, errPayload
	}
	raw := make([]byte, int(header.EventSize)+p.checksumSize())
	copy(raw, start[:])
	binary.LittleEndian.PutUint32(raw[sizeField:], uint32(len(raw)))
	if _, err := io.ReadFull(events, raw[len(start):header.EventSize]); err != nil {
		return nil, nil, errPayload
	}
	return header, raw, nil
}

// openPayload skips the payload's fields, each a type, a length and a value, and returns its events.
func (p *Parser) openPayload(body []byte) (io.Reader, error) {
	compressed := true
	for len(body) > 0 && body[0] != replication.OTW_PAYLOAD_HEADER_END_MARK {
		if len(body) < 3 || len(body) < 2+int(body[1]) {
			return nil, errPayload
		}
		field, value := body[0], body[2:2+int(body[1])]
		if field == replication.OTW_PAYLOAD_COMPRESSION_TYPE_FIELD {
			compressed = mysql.FixedLengthInt(value) == replication.ZSTD
		}
		body = body[2+len(value):]
	}
	if len(body) < 2 {
		return nil, errPayload
	}
	if !compressed {
		return bytes.NewReader(body[1:]), nil
	}
	return p.zstd, p.zstd.Reset(bytes.NewReader(body[1:]))
}
