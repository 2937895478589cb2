// Package envelope reads the JSON that Debezium, Canal and Maxwell put around a change.
// It leaves the rows as they are written, and knows nothing of MySQL.
package envelope

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/go-faster/jx"

	"github.com/rebuilder/rebuilder/cdc"
)

// Format names a producer.
type Format string

// The formats.
const (
	Debezium Format = "debezium"
	Canal    Format = "canal"
	Maxwell  Format = "maxwell"
)

// Formats lists them all.
func Formats() []Format { return []Format{Debezium, Canal, Maxwell} }

// Kind says what a message tells.
type Kind uint8

// The kinds of message.
const (
	// Nothing is a tombstone, a producer's own heartbeat, or the bounds of a transaction or a snapshot.
	Nothing Kind = iota
	Insert
	Update
	Delete
	Truncate
	// Statement is DDL, or a write that MySQL logged as text.
	Statement
	// Query is Canal's text that may be either a Statement, or only a remark on the rows that follow.
	Query
)

// HasRows reports whether such a message lists rows.
func (k Kind) HasRows() bool { return k == Insert || k == Update || k == Delete }

// Message is one decoded message. Its slices are valid until the next is decoded.
type Message struct {
	Kind            Kind
	Database, Table []byte
	// Snapshot says that the producer read it from the table, and not from the binlog.
	Snapshot bool
	// Time is no later than the commit. It is zero if the message has none.
	Time time.Time
	// File and Offset are the start of one of the transaction's events. GTID may be a set. Each may be missing.
	File   []byte
	Offset uint64
	GTID   []byte
	SQL    []byte
	// Before and After are objects, or for Canal lists of them. From Canal and Maxwell, Before has only what an update changed.
	// Read them with [Rows]: Debezium's are split as they are decoded, and stand here as empty objects.
	Before, After jx.Raw
	split         *[2][]Field
	// Schema is nil unless Debezium sends one.
	Schema *Schema
	// OtherKey is set for the delete and the insert into which Debezium turns an update of a primary key. It is the key of the other.
	OtherKey jx.Raw
}

// TableName returns the table that the message names.
func (m *Message) TableName() cdc.Table {
	return cdc.Table{Database: string(m.Database), Name: string(m.Table)}
}

// ReadHeaders takes from a record's headers what its value does not say.
func (m *Message) ReadHeaders(header func(name string) ([]byte, bool)) {
	switch m.Kind {
	case Delete:
		m.OtherKey, _ = header("__debezium.newkey")
	case Insert:
		m.OtherKey, _ = header("__debezium.oldkey")
	}
}

// Decoder decodes the messages of one format. It is not safe for concurrent use.
type Decoder struct {
	Format Format

	json    jx.Decoder
	message Message
	// word is the message's op or type. marks has the other fields that tell what it is.
	word    []byte
	marks   marks
	schemas schemas
	split   [2][]Field
}

type marks struct{ wrapped, source, ddl, clock, bounds, transaction, encrypted, cloudEvent, other bool }

var errSyntax = errors.New("it is not one whole JSON object")

// Decode reads a message's value. With an error, the message has the table if that much could be read.
// The error is a [*FormError] if no message of that form can be used. It never quotes the message.
func (d *Decoder) Decode(value []byte) (*Message, error) {
	err := d.decode(value)
	if err == nil {
		return &d.message, nil
	}
	if form := d.formOf(value, err); form != nil {
		return &d.message, form
	}
	return &d.message, err
}

func (d *Decoder) reset() {
	d.message, d.word, d.marks = Message{}, nil, marks{}
	d.split[0], d.split[1] = d.split[0][:0], d.split[1][:0]
}

func (d *Decoder) decode(value []byte) error {
	if d.reset(); len(value) == 0 || string(bytes.TrimSpace(value)) == "null" {
		return nil
	}
	switch d.Format {
	case Canal:
		return d.canal(value)
	case Maxwell:
		return d.maxwell(value)
	default:
		return d.debezium(value)
	}
}

// object visits the fields of a value that is one object.
func (d *Decoder) object(value []byte, field func(*jx.Decoder, []byte) error) error {
	d.json.ResetBytes(value)
	if d.json.ObjBytes(field) != nil {
		return errSyntax
	}
	if !errors.Is(d.json.Skip(), io.EOF) {
		d.message = Message{} // What follows may be about any table.
		return errSyntax
	}
	return nil
}

// flatField reads the fields that Canal and Maxwell name alike, and skips any other.
func (d *Decoder) flatField(j *jx.Decoder, name []byte) (err error) {
	m := &d.message
	switch string(name) {
	case "data":
		m.After, err = raw(j)
	case "old":
		m.Before, err = raw(j)
	case "database":
		m.Database, err = text(j)
	case "table":
		m.Table, err = text(j)
	case "type":
		d.word, err = text(j)
	case "sql":
		m.SQL, err = text(j)
	case "gtid":
		m.GTID, err = text(j)
	default:
		err = j.Skip()
	}
	return err
}

// checkRows refuses a change that would dirty fewer keys than its kind promises.
func (d *Decoder) checkRows(shape jx.Type) error {
	m := &d.message
	row := m.After
	if m.Kind == Delete {
		row = m.Before
	}
	switch {
	case len(m.Database) == 0 || len(m.Table) == 0:
		return errors.New("it names no database or no table")
	case m.Kind != Truncate && (row.Type() != shape || isEmptyList(row)):
		return errors.New("it lacks its row")
	case m.Before != nil && m.Before.Type() != shape:
		return errors.New("its old values are not a row")
	}
	return nil
}

func isEmptyList(rows jx.Raw) bool { return rows[0] == '[' && len(bytes.TrimSpace(rows[1:])) == 1 }

var errNotChange = errors.New("it is not a change")

func unknownWord(field string) error { return fmt.Errorf("its %s is of no known kind", field) }

// text reads a string, or null as nil.
func text(j *jx.Decoder) ([]byte, error) {
	if j.Next() == jx.Null {
		return nil, j.Null()
	}
	return j.StrBytes()
}

// raw reads any value, and null as nil.
func raw(j *jx.Decoder) (jx.Raw, error) {
	if j.Next() == jx.Null {
		return nil, j.Null()
	}
	return j.Raw()
}

// count reads an integer, or null as 0.
func count(j *jx.Decoder) (uint64, error) {
	if j.Next() == jx.Null {
		return 0, j.Null()
	}
	return j.UInt64()
}

// moment reads a time in Unix seconds or milliseconds. As seconds, any in milliseconds would lie past the year 5000.
func moment(j *jx.Decoder) (time.Time, error) {
	const seconds, millis = 1e11, 1e13
	switch n, err := count(j); {
	case err != nil || n == 0 || n > millis:
		return time.Time{}, err
	case n < seconds:
		return time.Unix(int64(n), 0), nil
	default:
		return time.UnixMilli(int64(n)), nil
	}
}
