package translate

import (
	"github.com/go-faster/jx"

	"github.com/rebuilder/rebuilder/cdc"
)

// maxImages bounds the ways to read one row. Past it, a column with several readings counts as having none.
const maxImages = 64

// images holds every way to read one side of a row: count of them, one after another.
type images struct {
	values   []cdc.Value
	count    int
	readings []cdc.Value
}

// emit adds a change for each way to read the row. An update gets one for each way to read either side.
func (r *rowReader) emit(c cdc.Change, run *Run) {
	before, after := &r.images[0], &r.images[1]
	if before.count, after.count = 0, 0; c.Op != cdc.OpInsert {
		r.spell(before, true)
		c.Before = run.keep(before, 0)
	}
	if c.Op != cdc.OpDelete {
		r.spell(after, false)
		c.After = run.keep(after, 0)
	}
	run.Changes = append(run.Changes, c)
	for i, other := 1, c; i < before.count; i++ {
		other.Before = run.keep(before, i)
		run.Changes = append(run.Changes, other)
	}
	for i, other := 1, c; i < after.count; i++ {
		other.After = run.keep(after, i)
		run.Changes = append(run.Changes, other)
	}
}

func (r *rowReader) spell(into *images, old bool) {
	width := len(r.def.places)
	into.values, into.count = resized(into.values, width), 1
	for i, at := range r.def.places {
		if at < 0 {
			continue
		}
		into.readings = r.readings(into.readings[:0], at, old)
		if n := len(into.readings); n == 1 || n > 1 && i < r.def.needed && n*into.count <= maxImages {
			into.multiply(i, width)
		}
	}
}

// readings fills an empty slice with those of one side of a cell.
func (r *rowReader) readings(into []cdc.Value, at int, old bool) []cdc.Value {
	c, column := &r.cells[at], &r.def.columns[at]
	text := c.after
	if old {
		text = c.before
	}
	if text == nil {
		return into
	}
	if into = column.Readings(into, r.written(c, text)); old && c.wasNull && len(into) > 0 {
		into = column.Readings(into, r.written(c, jx.Raw("null")))
	}
	return into
}

// multiply gives a column each of its readings, in a copy of all the images so far.
func (s *images) multiply(column, width int) {
	size := s.count * width
	for n, reading := range s.readings {
		if n > 0 {
			s.values = append(s.values, s.values[:size]...)
		}
		for at := n*size + column; at < len(s.values); at += width {
			s.values[at] = reading
		}
	}
	s.count *= len(s.readings)
}

// keep returns a copy of an image that lasts.
func (r *Run) keep(all *images, n int) []cdc.Value {
	width := len(all.values) / all.count
	if r.values == nil || cap(r.values)-len(r.values) < width {
		r.values = make([]cdc.Value, 0, width*min(2+len(r.Changes), 512))
	}
	start := len(r.values)
	r.values = append(r.values, all.values[n*width:][:width]...)
	return r.values[start:len(r.values):len(r.values)]
}
