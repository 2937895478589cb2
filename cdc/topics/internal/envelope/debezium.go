package envelope

import (
	"bytes"

	"github.com/go-faster/jx"
)

func (d *Decoder) debezium(value []byte) error {
	m := &d.message
	if err := d.debeziumFields(value); err != nil {
		return err
	}
	switch marks := d.marks; {
	case marks.source && d.word != nil:
		return d.debeziumChange()
	case marks.source && len(m.SQL) > 0:
		m.Kind = Statement
	case marks.other || marks.source || d.word != nil || m.After != nil || m.Before != nil:
		return errNotChange
	case marks.transaction:
	case marks.bounds || !marks.clock && !marks.wrapped:
		return errNotChange
	}
	return nil
}

// debeziumFields reads only the payload, if the rest of the value is as in the last.
func (d *Decoder) debeziumFields(value []byte) error {
	if payload, ok := d.schemas.cut(value); ok {
		d.message.Schema, d.marks.wrapped = d.schemas.last, true
		if d.object(payload, d.debeziumField) == nil {
			return nil
		}
		d.reset()
	}
	return d.object(value, d.debeziumField)
}

func (d *Decoder) debeziumChange() error {
	m := &d.message
	switch string(d.word) {
	case "r":
		m.Kind, m.Snapshot = Insert, true
	case "c":
		m.Kind = Insert
	case "u":
		m.Kind = Update
	case "d":
		m.Kind = Delete
	case "t":
		m.Kind = Truncate
	default:
		return unknownWord("op")
	}
	return d.checkRows(jx.Object)
}

func (d *Decoder) debeziumField(j *jx.Decoder, name []byte) (err error) {
	m := &d.message
	switch string(name) {
	case "before":
		m.Before, err = d.debeziumRow(j, &d.split[0])
	case "after":
		m.After, err = d.debeziumRow(j, &d.split[1])
	case "op":
		d.word, err = text(j)
	case "source":
		if d.marks.source = j.Next() == jx.Object; !d.marks.source {
			d.marks.other = true
			return j.Skip()
		}
		err = j.ObjBytes(d.debeziumSource)
	case "ddl":
		m.SQL, err = text(j)
	case "databaseName":
		m.Database, err = text(j)
	case "schema":
		var schema jx.Raw
		if schema, err = raw(j); schema.Type() == jx.Object {
			m.Schema = d.schemas.of(schema)
		}
	case "payload":
		return d.debeziumPayload(j)
	case "ts_ms", "ts_us", "ts_ns": // A heartbeat has nothing else.
		d.marks.clock = true
		return j.Skip()
	case "status", "id", "event_count", "data_collections": // The bounds of a transaction have these.
		d.marks.transaction = d.marks.transaction || string(name) == "event_count"
		d.marks.bounds = true
		return j.Skip()
	default:
		d.marks.other, d.marks.cloudEvent = true, d.marks.cloudEvent || string(name) == "specversion"
		return j.Skip()
	}
	return err
}

var splitRow = jx.Raw("{}")

// debeziumRow splits a row at once. The table is named only after it, and a second pass would cost a sixth of a backlog's time.
func (d *Decoder) debeziumRow(j *jx.Decoder, into *[]Field) (_ jx.Raw, err error) {
	if j.Next() != jx.Object {
		return raw(j)
	}
	d.message.split = &d.split
	if *into, err = appendFields((*into)[:0], j); err != nil {
		return nil, err
	}
	return splitRow, nil
}

func (d *Decoder) debeziumPayload(j *jx.Decoder) error {
	if d.marks.wrapped || j.Next() != jx.Object && j.Next() != jx.Null { // It is a row's column.
		d.marks.other = true
		return j.Skip()
	}
	if d.marks.wrapped = true; j.Next() == jx.Null {
		return j.Null()
	}
	return j.ObjBytes(d.debeziumField)
}

func (d *Decoder) debeziumSource(j *jx.Decoder, name []byte) (err error) {
	m := &d.message
	switch string(name) {
	case "db":
		m.Database, err = text(j)
	case "table":
		m.Table, err = text(j)
	case "ts_ms", "ts_sec":
		m.Time, err = moment(j)
	case "file":
		m.File, err = text(j)
	case "pos":
		m.Offset, err = count(j)
	case "gtid":
		m.GTID, err = text(j)
	case "snapshot": // a word, or before 1.0 a boolean
		var word jx.Raw
		word, err = raw(j)
		m.Snapshot = word != nil && !bytes.Contains(word, []byte("false"))
	default:
		err = j.Skip()
	}
	return err
}
