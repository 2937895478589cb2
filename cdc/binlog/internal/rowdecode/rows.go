package rowdecode

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/rebuilder/rebuilder/cdc"
)

// rowReader turns the row images of an event into changes. Its slices are
// reused, so that an event takes two allocations however many rows it has: one
// for all the values and one for their text.
type rowReader struct {
	layout  *layout
	event   *replication.RowsEvent
	partial bool
	// The next image begins at images[at]. An insert's or a delete's is read as a before image.
	images            []byte
	at                int
	inBefore, inAfter presence

	before, after []cell
	changed       bitmap
	text          []byte
	spans         []span
	// last is what the previous update changed, which the next is likely to change too.
	last changedSet
}

type changedSet struct {
	layout  *layout
	columns bitmap
	names   []string
}

// span is a value whose data lies in rowReader.text.
type span struct {
	kind       cdc.Kind
	start, end int
}

func (r *rowReader) read(ctx context.Context, table cdc.Table, l *layout, e *replication.RowsEvent, images []byte, origin *cdc.Origin, into []cdc.Change) ([]cdc.Change, error) {
	data, err := inflate(e, images)
	if err != nil {
		return nil, err
	}
	if int(e.ColumnCount) != len(l.columns) {
		return nil, errMalformed
	}
	r.begin(l, e, data)
	defer r.release()
	change := cdc.Change{Op: opOf(e), Table: table, Columns: l.names, PrimaryKey: l.primaryKey, UnloggedCascades: hidesCascades(e), Origin: *origin}
	first, update := len(into), change.Op == cdc.OpUpdate
	// An insert that sets no column, logged as MINIMAL, has an image of no bytes.
	for more := len(data) > 0 || r.inBefore.count == 0; more; more = r.at < len(data) {
		start := r.at
		if update {
			err = r.readUpdate(ctx)
			change.Changed = r.changedNames()
		} else {
			err = r.readImage(ctx)
		}
		if err != nil {
			return nil, err
		}
		if len(data) > 0 && r.at == start {
			return nil, errMalformed
		}
		into = append(into, change)
	}
	r.fill(into[first:])
	return into, nil
}

func opOf(e *replication.RowsEvent) cdc.Op {
	switch e.Type() {
	case replication.EnumRowsEventTypeInsert:
		return cdc.OpInsert
	case replication.EnumRowsEventTypeDelete:
		return cdc.OpDelete
	default:
		return cdc.OpUpdate
	}
}

// hidesCascades reports whether the storage engine ran the event's foreign keys, out of the log's sight. The server's
// own setting does not tell: a replica does as its source did.
func hidesCascades(e *replication.RowsEvent) bool {
	const noForeignKeyChecks, sqlForeignKeys = 0x02, 0x10
	return e.Flags&(noForeignKeyChecks|sqlForeignKeys) == 0 && opOf(e) != cdc.OpInsert
}

// isPartial picks out the one kind of row event that go-mysql gives no type.
func isPartial(e *replication.RowsEvent) bool {
	return e.Type() == replication.EnumRowsEventTypeUnknown
}

func (r *rowReader) begin(l *layout, e *replication.RowsEvent, images []byte) {
	n := len(l.columns)
	r.layout, r.event, r.partial, r.images, r.at = l, e, isPartial(e), images, 0
	r.inBefore = presence{e.ColumnBitmap1, bitmap(e.ColumnBitmap1).count(n)}
	r.inAfter = presence{e.ColumnBitmap2, bitmap(e.ColumnBitmap2).count(n)}
	r.before, r.after = slices.Grow(r.before[:0], n)[:n], slices.Grow(r.after[:0], n)[:n]
	r.changed = slices.Grow(r.changed[:0], bitmapSize(n))[:bitmapSize(n)]
	r.text, r.spans = r.text[:0], r.spans[:0]
}

// release lets go of the event, and of the room that an unusually large one took.
func (r *rowReader) release() {
	const maxKept = 1 << 20
	r.event, r.images, r.inBefore, r.inAfter = nil, nil, presence{}, presence{}
	if cap(r.text) > maxKept {
		r.text = nil
	}
}

// readImage reads the only image of an inserted or deleted row.
func (r *rowReader) readImage(ctx context.Context) error {
	if !r.cut(r.before, &r.inBefore) {
		return errMalformed
	}
	return r.convertBefore(ctx)
}

func (r *rowReader) cut(cells []cell, present *presence) (ok bool) {
	r.at, ok = r.layout.cut(cells, r.images, r.at, present)
	return ok
}

func (r *rowReader) convertBefore(ctx context.Context) error {
	for _, i := range r.layout.wanted {
		if err := r.convert(ctx, i, r.before[i]); err != nil {
			return err
		}
	}
	return nil
}

func (r *rowReader) readUpdate(ctx context.Context) error {
	if !r.cut(r.before, &r.inBefore) || !r.cutAfter() {
		return errMalformed
	}
	r.compare()
	if err := r.convertBefore(ctx); err != nil {
		return err
	}
	return r.convertAfter(ctx)
}

func (r *rowReader) cutAfter() bool {
	if !r.partial {
		return r.cut(r.after, &r.inAfter)
	}
	edits, ok := r.layout.cutEdits(r.images[r.at:])
	if r.at += 1 + len(edits); !ok || !r.cut(r.after, &r.inAfter) {
		return false
	}
	if edits != nil {
		r.layout.markEdits(r.after, edits)
	}
	return true
}

// compare finds the columns that the images do not show to have been left alone.
func (r *rowReader) compare() {
	clear(r.changed)
	images, before := r.images, r.before[:len(r.after)]
	for i, after := range r.after {
		var same bool
		switch after.state {
		case omitted:
			same = !r.layout.columns[i].changesUnseen
		case edited:
			same = after.start == after.end
		default:
			same = before[i].state == after.state && bytes.Equal(before[i].in(images), after.in(images))
		}
		if !same {
			r.changed.add(i)
		}
	}
}

func (r *rowReader) changedNames() []string {
	if r.last.layout != r.layout || !bytes.Equal(r.last.columns, r.changed) {
		r.last = changedSet{r.layout, append(r.last.columns[:0], r.changed...), r.layout.changedNames(r.changed)}
	}
	return r.last.names
}

func (r *rowReader) convertAfter(ctx context.Context) error {
	for _, i := range r.layout.wanted {
		if !r.changed.has(i) {
			r.spans = append(r.spans, r.spans[len(r.spans)-len(r.layout.wanted)])
		} else if err := r.convert(ctx, i, r.after[i]); err != nil {
			return err
		}
	}
	return nil
}

func (r *rowReader) convert(ctx context.Context, i int, from cell) error {
	var value span
	switch from.state {
	case null:
		value.kind = cdc.Null
	case stored:
		c := &r.layout.columns[i]
		text, err := c.appendValue(ctx, r.text, from.in(r.images), r.event)
		if err == nil {
			value, r.text = span{c.kind, len(r.text), len(text)}, text
		} else if !errors.Is(err, errNoValue) {
			return err
		}
	}
	r.spans = append(r.spans, value)
	return nil
}

// fill hands the converted values out to the event's changes.
func (r *rowReader) fill(changes []cdc.Change) {
	text, values := string(r.text), make([]cdc.Value, len(r.spans))
	for i, s := range r.spans {
		values[i] = cdc.Value{Kind: s.kind, Data: text[s.start:s.end]}
	}
	n := len(r.layout.wanted)
	for i := range changes {
		c := &changes[i]
		if c.Op != cdc.OpInsert {
			c.Before, values = values[:n:n], values[n:]
		}
		if c.Op != cdc.OpDelete {
			c.After, values = values[:n:n], values[n:]
		}
	}
}
