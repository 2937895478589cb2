package dump

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/packet"
	"github.com/go-mysql-org/go-mysql/replication"
)

const (
	wireBytes        = 64 << 10
	packetHeaderSize = 4
)

var errPacket = errors.New("the server sent a malformed packet")

// wire reads a connection's events where they lie in its buffer. The syncer, which logs in and
// asks for the log, would copy each one three times and allocate for it four times.
type wire struct {
	net.Conn
	in     *bufio.Reader
	client *client.Conn
}

// tap puts the wire beneath a client that has logged in. The client is left with no
// buffer of its own, so the wire can go on from whichever packet the client read last.
func (w *wire) tap(c *client.Conn) {
	w.Conn, w.in, w.client = c.Conn.Conn, bufio.NewReaderSize(c.Conn.Conn, wireBytes), c
	c.Conn = packet.NewTLSConn(w)
}

func (w *wire) Read(p []byte) (int, error) { return w.in.Read(p) }

// follow hands over an event that the syncer has read, and all that come after it, until something fails.
func (w *wire) follow(ctx context.Context, raw []byte, handle func(*replication.BinlogEvent) error) error {
	outline := replication.NewBinlogParser()
	outline.SetRawMode(true)
	e := &replication.BinlogEvent{Header: &replication.EventHeader{}}
	for ctx.Err() == nil {
		err := outlineEvent(outline, e, raw)
		if err == nil {
			if err := handle(e); err != nil {
				return err
			}
			raw, err = w.nextEvent()
		}
		if err != nil {
			return fmt.Errorf("reading the binlog: %w", err)
		}
	}
	return ctx.Err()
}

// outlineEvent makes e the event in raw, and decodes it if it is a rotation or a format description.
func outlineEvent(outline *replication.BinlogParser, e *replication.BinlogEvent, raw []byte) error {
	if e.Header.Decode(raw) != nil || int(e.Header.EventSize) != len(raw) {
		return errPacket
	}
	e.RawData, e.Event = raw, nil
	if e.Header.EventType != replication.ROTATE_EVENT && e.Header.EventType != replication.FORMAT_DESCRIPTION_EVENT {
		return nil
	}
	parsed, err := outline.Parse(bytes.Clone(raw))
	if err == nil {
		e.Event = parsed.Event
	}
	return err
}

// nextEvent returns bytes that are valid until the next read.
func (w *wire) nextEvent() ([]byte, error) {
	for {
		payload, err := w.nextPayload()
		switch {
		case err != nil:
			return nil, err
		case len(payload) == 0:
			return nil, errPacket
		case payload[0] == mysql.OK_HEADER:
			return slices.Clip(payload[1:]), nil
		case payload[0] == mysql.ERR_HEADER:
			return nil, w.client.HandleErrorPacket(payload)
		case payload[0] != mysql.EOF_HEADER: // which a server may send before it hangs up
			return nil, errPacket
		}
	}
}

// nextPayload joins the packets of a payload that is too large for one.
func (w *wire) nextPayload() (payload []byte, err error) {
	for size := mysql.MaxPayloadLen; size == mysql.MaxPayloadLen; {
		if size, err = w.nextSize(); err != nil {
			return nil, err
		}
		if payload == nil && size <= wireBytes {
			return w.take(size)
		}
		payload = slices.Grow(payload, size)[:len(payload)+size]
		if _, err := io.ReadFull(w.in, payload[len(payload)-size:]); err != nil {
			return nil, broken(err)
		}
	}
	return payload, nil
}

func (w *wire) nextSize() (int, error) {
	header, err := w.take(packetHeaderSize)
	if err != nil {
		return 0, err
	}
	if header[3] != w.client.Sequence {
		return 0, errPacket
	}
	w.client.Sequence++
	return int(header[0]) | int(header[1])<<8 | int(header[2])<<16, nil
}

func (w *wire) take(size int) ([]byte, error) {
	data, err := w.in.Peek(size)
	if err != nil {
		return nil, broken(err)
	}
	_, _ = w.in.Discard(size) // They are in the buffer.
	return data, nil
}

func broken(err error) error { return fmt.Errorf("%w: %w", mysql.ErrBadConn, err) }
