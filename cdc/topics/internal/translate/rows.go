package translate

import (
	"github.com/go-faster/jx"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/spelling"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// cell is one column of a row. Each side is nil if it is not known.
type cell struct {
	name          []byte
	before, after jx.Raw
	// wasNull says that it may have been a null instead, which Maxwell has left out.
	wasNull bool
}

// rowReader turns the rows of messages into changes.
type rowReader struct {
	format envelope.Format
	// image is MySQL's binlog_row_image.
	image string
	// hidesNulls says that Maxwell has not been seen to write null since it may last have left one out.
	hidesNulls bool

	splitter envelope.Rows
	def      *table
	message  *envelope.Message
	cells    []cell
	// changed is being gathered. last is the one before, which changes share while it stays the same.
	changed, last []string
	images        [2]images
}

func (r *rowReader) read(def *table, m *envelope.Message, origin cdc.Origin, run *Run) error {
	r.def, r.message = def, m
	change := cdc.Change{Table: def.entry.Table, Columns: def.names, PrimaryKey: def.primaryKey, UnloggedCascades: true, Origin: origin}
	return r.splitter.Each(m, func(before, after []envelope.Field) {
		r.place(before, after)
		if r.format == envelope.Maxwell {
			r.noteNulls()
		}
		switch m.Kind {
		case envelope.Insert:
			change.Op = cdc.OpInsert
		case envelope.Delete:
			change.Op = cdc.OpDelete
		default:
			change.Op, change.Changed = cdc.OpUpdate, r.compare()
		}
		if r.emit(change, run); m.OtherKey != nil {
			r.rejoin(change, run)
		}
	})
}

// place puts the fields of a row into cells, in the table's order. It counts the old values of columns that the table lacks today as changed.
func (r *rowReader) place(before, after []envelope.Field) {
	r.cells, r.changed = resized(r.cells, len(r.def.columns)), r.changed[:0]
	for i, f := range before {
		if at := r.def.findNear(i, f.Name); at >= 0 {
			r.cells[at].name, r.cells[at].before = f.Name, f.Value
		} else if r.message.Kind == envelope.Update {
			r.changed = append(r.changed, string(f.Name))
		}
	}
	for i, f := range after {
		if at := r.def.findNear(i, f.Name); at >= 0 {
			r.cells[at].name, r.cells[at].after = f.Name, f.Value
		}
	}
}

// resized returns n zero values, in the room of a slice if they fit.
func resized[T any](room []T, n int) []T {
	if cap(room) < n {
		return make([]T, n)
	}
	clear(room[:n])
	return room[:n]
}

// noteNulls learns from a row whether Maxwell has output_nulls=false. That setting does not hide JSON's own null.
func (r *rowReader) noteNulls() {
	for at, c := range r.cells {
		switch column := &r.def.columns[at]; {
		case column.Type != schema.JSON && (string(c.before) == "null" || string(c.after) == "null"):
			r.hidesNulls = false
			return
		case c.name == nil && column.MayBeWrittenNull() && !r.mayBeUnlogged(column):
			r.hidesNulls = true
		}
	}
}

// rejoin adds the update of a primary key that Debezium has split into a delete and an insert. Without it, ON UPDATE CASCADE would go unseen.
func (r *rowReader) rejoin(half cdc.Change, run *Run) {
	for at := range r.cells {
		if c := &r.cells[at]; half.Op == cdc.OpInsert {
			c.before = c.after
		} else {
			c.after = c.before
		}
	}
	for _, f := range r.splitter.OtherKey(r.message) {
		if at := r.def.find(f.Name); at >= 0 && half.Op == cdc.OpInsert {
			r.cells[at].before = f.Value
		} else if at >= 0 {
			r.cells[at].after = f.Value
		}
	}
	half.Op = cdc.OpUpdate
	r.emit(half, run)
}

func (r *rowReader) written(c *cell, text jx.Raw) spelling.Written {
	return spelling.Written{Format: r.format, JSON: text, Hint: r.message.Schema.Hint(c.name)}
}
