package translate

import (
	"bytes"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/spelling"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// omissions says which old values MySQL may have left out of an update. A session can choose that for itself.
type omissions struct{ allButKey, blobs bool }

// compare returns the columns that an update may have changed, and fills in the old values that its message only implies.
func (r *rowReader) compare() []string {
	var omitted omissions
	if r.format != envelope.Debezium {
		omitted = r.omissions()
	}
	for at := range r.cells {
		if r.hasChanged(&r.cells[at], &r.def.columns[at], omitted) {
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

func (r *rowReader) omissions() omissions {
	partial, blobs := r.image == "MINIMAL", r.image == "NOBLOB"
	var hasOld, hasOther bool
	for at, c := range r.cells {
		column := &r.def.columns[at]
		partial, blobs = partial || c.after == nil, blobs || c.name == nil && isBlob(column)
		hasOld, hasOther = hasOld || c.before != nil, hasOther || c.before != nil && !slices.Contains(r.def.identity, column.Name)
	}
	return omissions{allButKey: len(r.def.identity) > 0 && !hasOther && (partial || !hasOld), blobs: blobs}
}

func (r *rowReader) hasChanged(c *cell, column *spelling.Column, omitted omissions) bool {
	switch {
	case c.after == nil: // Unless MySQL has left it out for being the same, the producer is set to leave it out.
		return c.before != nil || !r.mayBeUnlogged(column) || column.Generated || r.hidesNulls && column.MayBeWrittenNull()
	case c.before != nil: // Maxwell compares the values before it spells them.
		return r.format == envelope.Maxwell || !bytes.Equal(c.before, c.after) || column.MayHide(r.written(c, c.after))
	case r.format == envelope.Debezium, (omitted.allButKey || omitted.blobs && isBlob(column)) && !slices.Contains(r.def.primaryKey, column.Name):
		return true
	}
	c.before, c.wasNull = c.after, r.hidesNulls && column.MayBeWrittenNull()
	return c.wasNull || column.MayHide(r.written(c, c.after))
}

// mayBeUnlogged reports whether the server is set to leave the column out of an update that does not set it.
func (r *rowReader) mayBeUnlogged(c *spelling.Column) bool {
	return r.image == "MINIMAL" || r.image == "NOBLOB" && isBlob(c)
}

func isBlob(c *spelling.Column) bool {
	return c.Type == schema.JSON || strings.HasSuffix(c.DataType, "blob") || strings.HasSuffix(c.DataType, "text")
}
