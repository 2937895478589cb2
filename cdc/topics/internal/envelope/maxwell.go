package envelope

import (
	"bytes"
	"strconv"

	"github.com/go-faster/jx"
)

func (d *Decoder) maxwell(value []byte) error {
	if err := d.object(value, d.maxwellField); err != nil {
		return err
	}
	m := &d.message
	if d.word == nil || m.Database == nil || d.marks.encrypted {
		return errNotChange
	}
	switch string(d.word) {
	case "insert":
		m.Kind = Insert
	case "bootstrap-insert":
		m.Kind, m.Snapshot = Insert, true
	case "update":
		m.Kind = Update
	case "delete":
		m.Kind, m.Before, m.After = Delete, m.After, nil
	case "bootstrap-start", "bootstrap-complete", "heartbeat":
		return nil
	case "table-create", "table-alter", "table-drop", "database-create", "database-alter", "database-drop":
		if m.Kind, m.Before = Statement, nil; len(m.SQL) == 0 {
			return errNotChange
		}
		return nil
	default:
		return unknownWord("type")
	}
	return d.checkRows(jx.Object)
}

func (d *Decoder) maxwellField(j *jx.Decoder, name []byte) (err error) {
	m := &d.message
	switch string(name) {
	case "ts":
		m.Time, err = moment(j)
	case "position":
		var position []byte
		position, err = text(j)
		colon := bytes.LastIndexByte(position, ':')
		if offset, err := strconv.ParseUint(string(position[colon+1:]), 10, 64); err == nil && colon > 0 {
			m.File, m.Offset = position[:colon], offset
		}
	case "encrypted":
		d.marks.encrypted = true
		err = j.Skip()
	default:
		err = d.flatField(j, name)
	}
	return err
}
