package envelope

import (
	"errors"

	"github.com/go-faster/jx"
)

// Field is one column of a row, as it is written.
type Field struct {
	Name  []byte
	Value jx.Raw
}

// Rows splits a message's rows into their fields. It is not safe for concurrent use.
type Rows struct {
	json          jx.Decoder
	before, after []Field
	olds, news    []jx.Raw
}

var errRows = errors.New("its rows are not objects, one for each old row")

// Each visits the old and new fields of each row of a message that has some. They are valid during the call.
func (r *Rows) Each(m *Message, visit func(before, after []Field)) (err error) {
	if m.split != nil {
		visit(m.split[0], m.split[1])
		return nil
	}
	var oldErr, newErr error
	r.olds, oldErr = r.elements(r.olds[:0], m.Before)
	r.news, newErr = r.elements(r.news[:0], m.After)
	if oldErr != nil || newErr != nil || m.Kind == Update && len(r.olds) > 0 && len(r.olds) != len(r.news) {
		return errRows
	}
	for i := range max(len(r.olds), len(r.news)) {
		r.before, oldErr = r.fields(r.before[:0], r.olds, i)
		r.after, newErr = r.fields(r.after[:0], r.news, i)
		if oldErr != nil || newErr != nil {
			return errRows
		}
		visit(r.before, r.after)
	}
	return nil
}

// OtherKey returns the fields of a message's OtherKey, as far as they can be read.
func (r *Rows) OtherKey(m *Message) []Field {
	fields, _ := r.fields(nil, []jx.Raw{m.OtherKey}, 0)
	return fields
}

// elements appends the rows of a list, or the one row that is not in a list.
func (r *Rows) elements(into []jx.Raw, rows jx.Raw) ([]jx.Raw, error) {
	switch rows.Type() {
	case jx.Invalid:
		return into, nil
	case jx.Array:
		r.json.ResetBytes(rows)
		err := r.json.Arr(func(j *jx.Decoder) error {
			row, err := raw(j)
			into = append(into, row)
			return err
		})
		return into, err
	default:
		return append(into, rows), nil
	}
}

func (r *Rows) fields(into []Field, rows []jx.Raw, i int) ([]Field, error) {
	if i >= len(rows) || rows[i] == nil {
		return into, nil
	}
	r.json.ResetBytes(rows[i])
	return appendFields(into, &r.json)
}

func appendFields(into []Field, j *jx.Decoder) ([]Field, error) {
	err := j.ObjBytes(func(j *jx.Decoder, name []byte) error {
		value, err := j.Raw()
		if err == nil {
			into = append(into, Field{name, value})
		}
		return err
	})
	return into, err
}
