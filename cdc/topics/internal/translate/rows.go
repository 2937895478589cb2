package translate

import (
	"bytes"
	"slices"
	"strings"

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
	// wasNull says that it may have been NULL instead.
	wasNull bool
}

// rowReader turns the rows of messages into changes.
type rowReader struct {
	format envelope.Format
	// image is MySQL's binlog_row_image.
	image string
	// showsNulls says that Maxwell has been seen to write NULL, and not since to leave it out.
	// sawNull says that the present row has one.
	showsNulls, sawNull bool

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
		switch m.Kind {
		case envelope.Insert:
			change.Op = cdc.OpInsert
		case envelope.Delete:
			change.Op = cdc.OpDelete
		default:
			change.Op, change.Changed = cdc.OpUpdate, r.compare()
		}
		r.emit(change, run)
	})
}

// place puts the fields of a row into cells, in the table's order. It counts those that the table lacks today as changed.
func (r *rowReader) place(before, after []envelope.Field) {
	r.cells, r.changed = append(r.cells[:0], make([]cell, len(r.def.columns))...), r.changed[:0]
	r.sawNull = false
	for side, fields := range [2][]envelope.Field{before, after} {
		for _, f := range fields {
			if f.Value[0] == 'n' {
				r.showsNulls, r.sawNull = true, true
			}
			switch at := r.def.find(f.Name); {
			case at >= 0 && side == 0:
				r.cells[at].name, r.cells[at].before = f.Name, f.Value
			case at >= 0:
				r.cells[at].name, r.cells[at].after = f.Name, f.Value
			case side == 0:
				r.changed = append(r.changed, string(f.Name))
			}
		}
	}
}

// compare returns the columns that an update may have changed, and fills in the old values that its message only implies.
func (r *rowReader) compare() []string {
	minimal := r.format != envelope.Debezium && r.isMinimal()
	for at := range r.cells {
		if r.hasChanged(&r.cells[at], &r.def.columns[at], minimal) {
			r.changed = append(r.changed, r.def.columns[at].Name)
		}
	}
	if len(r.changed) == 0 { // MySQL logs no update that changes nothing.
		return nil
	}
	if !slices.Equal(r.changed, r.last) {
		r.last = slices.Clone(r.changed)
	}
	return r.last
}

// isMinimal reports whether MySQL may have logged only the primary key of the old row. A session can choose that for itself.
func (r *rowReader) isMinimal() bool {
	var partial, hasOld, hasOther bool
	for at, c := range r.cells {
		column := &r.def.columns[at]
		partial, hasOld = partial || c.after == nil, hasOld || c.before != nil
		hasOther = hasOther || c.before != nil && !r.isKey(column)
		r.showsNulls = r.showsNulls && (c.after != nil || !column.Nullable || r.sawNull)
	}
	return len(r.def.primaryKey) > 0 && !hasOther && (partial || !hasOld || r.image == "MINIMAL")
}

func (r *rowReader) isKey(c *spelling.Column) bool { return slices.Contains(r.def.primaryKey, c.Name) }

func (r *rowReader) hasChanged(c *cell, column *spelling.Column, minimal bool) bool {
	optional := r.image == "MINIMAL" || r.image == "NOBLOB" && isBlob(column)
	switch {
	case c.after == nil: // Unless MySQL has left it out for being the same, the producer is set to leave it out.
		return c.before != nil || !optional
	case c.before != nil:
		return !bytes.Equal(c.before, c.after) || column.MayHide(r.written(c, c.after))
	case r.format == envelope.Debezium, (minimal || r.image == "NOBLOB" && optional) && !r.isKey(column):
		return true
	}
	c.before, c.wasNull = c.after, r.format == envelope.Maxwell && !r.showsNulls && column.Nullable
	return c.wasNull || column.MayHide(r.written(c, c.after))
}

func isBlob(c *spelling.Column) bool {
	return c.Type == schema.JSON || strings.HasSuffix(c.DataType, "blob") || strings.HasSuffix(c.DataType, "text")
}

func (r *rowReader) written(c *cell, text jx.Raw) spelling.Written {
	return spelling.Written{Format: r.format, JSON: text, Hint: r.message.Schema.Hint(c.name)}
}
