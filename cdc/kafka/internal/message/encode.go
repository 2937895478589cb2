package message

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/go-faster/jx"

	"github.com/rebuilder/rebuilder/cdc"
)

// Encoder writes messages. What it returns is valid until its next call. The
// zero value is ready to use.
type Encoder struct {
	key     []byte
	body    jx.Writer
	check   jx.Decoder
	scratch []byte

	before, after written
	// Changes that follow one another share most of their JSON, so the latest of each part is kept.
	table   tablePart
	source  sourcePart
	shape   shapePart
	changed namesPart

	// A watch is large and seldom changes, so its JSON is kept from mark to mark.
	watch     cdc.Watch
	watchJSON []byte
}

// Change returns the key and body of a change's message. Its rows must be nil
// or as long as its Columns.
func (e *Encoder) Change(c *cdc.Change, now time.Time) (key, body []byte) {
	e.table.set(c.Table)
	e.source.set(c.Origin, now)
	e.shape.set(c)
	e.changed.set(`,"changed":`, c.Changed)
	w := &e.body
	w.Buf = append(appendString(append(w.Buf[:0], `{"op":`...), string(c.Op)), `,"before":`...)
	e.row(&e.before, c.Before, nil)
	w.Buf = append(w.Buf, `,"after":`...)
	e.row(&e.after, c.After, c.Before)
	w.Buf = append(append(w.Buf, e.table.source...), e.source.json...)
	w.Buf = append(append(append(w.Buf, e.shape.columns.json...), e.shape.primaryKey.json...), e.changed.json...)
	e.types()
	if c.Empty {
		w.RawStr(`,"empty":true`)
	}
	if c.Gone {
		w.RawStr(`,"gone":true`)
	}
	if c.UnloggedCascades {
		w.RawStr(`,"unlogged_cascades":true`)
	}
	w.Buf = append(appendOptional(w.Buf, `,"reason":`, c.Reason), '}')
	return e.keyOf(c), w.Buf
}

// keyOf returns ["database","table",primary key...], for the change whose body has just been written.
func (e *Encoder) keyOf(c *cdc.Change) []byte {
	key := e.key[:0]
	key = append(key, e.table.key...)
	for _, column := range e.shape.keyColumns {
		switch key = append(key, ','); {
		case has(c.After, column):
			key = append(key, e.after.values[column].in(e.body.Buf)...)
		case has(c.Before, column):
			key = append(key, e.before.values[column].in(e.body.Buf)...)
		default:
			key = append(key, "null"...)
		}
	}
	key = append(key, ']')
	e.key = key
	return key
}

func has(row []cdc.Value, column int) bool {
	return column >= 0 && row != nil && row[column].Kind != cdc.Absent
}

// written is a row of the message being written.
type written struct {
	values []writtenValue // by column
	types  []byte         // its members of "types"
}

type writtenValue struct {
	start, end int
	valueType  valueType
}

func (v *writtenValue) in(body []byte) []byte { return body[v.start:v.end] }

// row writes a row. A value that is the same in before, which has been written, is copied from there.
func (e *Encoder) row(r *written, values, before []cdc.Value) {
	w := &e.body
	r.types, r.values = r.types[:0], slices.Grow(r.values[:0], len(values))[:len(values)]
	if values == nil {
		w.Null()
		return
	}
	brace := len(w.Buf)
	for i, v := range values {
		if v.Kind == cdc.Absent {
			continue
		}
		w.Buf = append(w.Buf, e.shape.label(i)...)
		to := &r.values[i]
		if to.start = len(w.Buf); before != nil && before[i] == v {
			w.Buf, to.valueType = append(w.Buf, e.before.values[i].in(w.Buf)...), e.before.values[i].valueType
		} else {
			to.valueType = e.value(w, v)
		}
		if to.end = len(w.Buf); to.valueType != typePlain {
			r.types = appendString(append(r.types, e.shape.label(i)...), string(to.valueType))
		}
	}
	if len(w.Buf) == brace {
		w.Buf = append(w.Buf, '{')
	}
	w.Buf[brace] = '{' // in place of the first label's comma
	w.Buf = append(w.Buf, '}')
}

func (e *Encoder) types() {
	if len(e.before.types)+len(e.after.types) == 0 {
		return
	}
	w := &e.body
	w.RawStr(`,"types":{"before":{`)
	w.Raw(bytes.TrimPrefix(e.before.types, []byte(",")))
	w.RawStr(`},"after":{`)
	w.Raw(bytes.TrimPrefix(e.after.types, []byte(",")))
	w.RawStr(`}}`)
}

// Mark returns the body of a mark's message, which has no key.
func (e *Encoder) Mark(m *cdc.Mark, now time.Time) []byte {
	w := &e.body
	w.Reset()
	w.RawStr(`{"op":"` + string(opMark) + `","before":null,"after":null`)
	e.table.set(cdc.Table{})
	e.source.set(cdc.Origin{Time: m.Time}, now)
	w.Buf = append(append(w.Buf, e.table.source...), e.source.json...)
	if !m.Since.IsZero() {
		w.RawStr(`,"since_ns":`)
		w.Int64(m.Since.UnixNano())
	}
	w.RawStr(`,"partitions":`)
	w.Int(m.Partitions)
	if w.RawStr(`,"watch":`); m.Unproven {
		w.RawStr(`[],"unproven":`) // A release that knows no such marks sees one that covers no rule.
	}
	w.Raw(e.watchOf(m.Watch))
	if len(m.Doubts) > 0 {
		doubts, _ := json.Marshal(m.Doubts) // It cannot fail for this type.
		w.RawStr(`,"doubts":`)
		w.Raw(doubts)
	}
	w.ObjEnd()
	return w.Buf
}

// watchOf returns [["database","table",column...],...].
func (e *Encoder) watchOf(watch cdc.Watch) []byte {
	if e.watchJSON != nil && SameWatch(watch, e.watch) {
		return e.watchJSON
	}
	e.watch = make(cdc.Watch, len(watch))
	var w jx.Writer
	w.ArrStart()
	for i, table := range slices.SortedFunc(maps.Keys(watch), compareTables) {
		if i > 0 {
			w.Comma()
		}
		e.watch[table] = slices.Clone(watch[table])
		w.Buf = appendNames(w.Buf, append([]string{table.Database, table.Name}, watch[table]...))
	}
	w.ArrEnd()
	e.watchJSON = w.Buf
	return e.watchJSON
}

// SameWatch reports whether two watches list the same tables and columns.
func SameWatch(a, b cdc.Watch) bool { return maps.EqualFunc(a, b, slices.Equal) }

func compareTables(a, b cdc.Table) int {
	return cmp.Or(cmp.Compare(a.Database, b.Database), cmp.Compare(a.Name, b.Name))
}
