package message

import (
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
	key, body jx.Writer
	check     jx.Decoder
	scratch   []byte

	// The members of "types" for the message being written.
	beforeTypes, afterTypes jx.Writer

	// A watch is large and seldom changes, so its JSON is kept from mark to mark.
	watch     cdc.Watch
	watchJSON []byte
}

// Change returns the key and body of a change's message. Its rows must be nil
// or as long as its Columns.
func (e *Encoder) Change(c *cdc.Change, now time.Time) (key, body []byte) {
	w := &e.body
	w.Reset()
	w.RawStr(`{"op":`)
	w.Str(string(c.Op))
	w.RawStr(`,"before":`)
	e.row(c.Columns, c.Before, &e.beforeTypes)
	w.RawStr(`,"after":`)
	e.row(c.Columns, c.After, &e.afterTypes)
	writeSource(w, c)
	w.RawStr(`,"ts_ms":`)
	w.Int64(now.UnixMilli())
	writeNames(w, `,"columns":`, c.Columns)
	writeNames(w, `,"pk":`, c.PrimaryKey)
	writeNames(w, `,"changed":`, c.Changed)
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
	writeOptional(w, `,"reason":`, c.Reason)
	w.ObjEnd()
	return e.keyOf(c), w.Buf
}

// keyOf returns ["database","table",primary key...].
func (e *Encoder) keyOf(c *cdc.Change) []byte {
	w := &e.key
	w.Reset()
	w.ArrStart()
	w.Str(c.Table.Database)
	w.Comma()
	w.Str(c.Table.Name)
	for _, column := range c.PrimaryKey {
		w.Comma()
		e.value(w, latest(c, c.Index(column)))
	}
	w.ArrEnd()
	return w.Buf
}

func latest(c *cdc.Change, column int) cdc.Value {
	switch {
	case column < 0:
		return cdc.Value{}
	case c.After != nil && c.After[column].Kind != cdc.Absent:
		return c.After[column]
	case c.Before != nil:
		return c.Before[column]
	}
	return cdc.Value{}
}

func (e *Encoder) row(columns []string, values []cdc.Value, types *jx.Writer) {
	w := &e.body
	types.Reset()
	if values == nil {
		w.Null()
		return
	}
	w.ObjStart()
	start := len(w.Buf)
	for i, v := range values {
		if v.Kind == cdc.Absent {
			continue
		}
		writeField(w, start, columns[i])
		if t := e.value(w, v); t != typePlain {
			writeField(types, 0, columns[i])
			types.Str(string(t))
		}
	}
	w.ObjEnd()
}

func (e *Encoder) types() {
	if len(e.beforeTypes.Buf)+len(e.afterTypes.Buf) == 0 {
		return
	}
	w := &e.body
	w.RawStr(`,"types":{"before":{`)
	w.Raw(e.beforeTypes.Buf)
	w.RawStr(`},"after":{`)
	w.Raw(e.afterTypes.Buf)
	w.RawStr(`}}`)
}

// Mark returns the body of a mark's message, which has no key.
func (e *Encoder) Mark(m *cdc.Mark, now time.Time) []byte {
	w := &e.body
	w.Reset()
	w.RawStr(`{"op":"` + string(opMark) + `","before":null,"after":null`)
	writeSource(w, &cdc.Change{Origin: cdc.Origin{Time: m.Time}})
	w.RawStr(`,"ts_ms":`)
	w.Int64(now.UnixMilli())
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
		writeNames(&w, "", append([]string{table.Database, table.Name}, watch[table]...))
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

func writeSource(w *jx.Writer, c *cdc.Change) {
	w.RawStr(`,"source":{"db":`)
	w.Str(c.Table.Database)
	w.RawStr(`,"table":`)
	w.Str(c.Table.Name)
	writeOptional(w, `,"server":`, c.Origin.Server)
	writeOptional(w, `,"file":`, c.Origin.File)
	if c.Origin.Offset != 0 {
		w.RawStr(`,"pos":`)
		w.UInt64(c.Origin.Offset)
	}
	writeOptional(w, `,"gtid":`, c.Origin.GTID)
	if t := c.Origin.Time; !t.IsZero() {
		w.RawStr(`,"ts_ms":`)
		w.Int64(t.UnixMilli())
		w.RawStr(`,"ts_ns":`)
		w.Int64(t.UnixNano())
	}
	w.ObjEnd()
}

func writeOptional(w *jx.Writer, label, text string) {
	if text != "" {
		w.RawStr(label)
		w.Str(text)
	}
}

// writeNames leaves out a nil list, which differs from an empty one.
func writeNames(w *jx.Writer, label string, names []string) {
	if names == nil {
		return
	}
	w.RawStr(label)
	w.ArrStart()
	for i, name := range names {
		if i > 0 {
			w.Comma()
		}
		w.Str(name)
	}
	w.ArrEnd()
}

// writeField begins a member of the object whose members begin at start.
func writeField(w *jx.Writer, start int, name string) {
	if len(w.Buf) > start {
		w.Comma()
	}
	w.FieldStart(name)
}
