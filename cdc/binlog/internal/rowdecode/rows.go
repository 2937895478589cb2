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
	layout *layout
	event  *replication.RowsEvent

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
	r.begin(l, e)
	defer r.release()
	change := cdc.Change{Op: opOf(e), Table: table, Columns: l.names, PrimaryKey: l.primaryKey, UnloggedCascades: hidesCascades(e), Origin: *origin}
	first := len(into)
	// An insert that sets no column, logged as MINIMAL, has an image of no bytes.
	for more := len(data) > 0 || bitmap(e.ColumnBitmap1).count(len(l.columns)) == 0; more; more = len(data) > 0 {
		size := len(data)
		if change.Op == cdc.OpUpdate {
			data, err = r.readUpdate(ctx, data)
			change.Changed = r.changedNames()
		} else {
			data, err = r.readImage(ctx, data)
		}
		if err != nil {
			return nil, err
		}
		if size > 0 && len(data) == size {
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

func (r *rowReader) begin(l *layout, e *replication.RowsEvent) {
	n := len(l.columns)
	r.layout, r.event = l, e
	r.before, r.after = slices.Grow(r.before[:0], n)[:n], slices.Grow(r.after[:0], n)[:n]
	r.changed = slices.Grow(r.changed[:0], bitmapSize(n))[:bitmapSize(n)]
	r.text, r.spans = r.text[:0], r.spans[:0]
}

// release lets go of the event, and of the room that an unusually large one took.
func (r *rowReader) release() {
	const maxKept = 1 << 20
	r.event = nil
	clear(r.before)
	clear(r.after)
	if cap(r.text) > maxKept {
		r.text = nil
	}
}

// readImage reads the only image of an inserted or deleted row.
func (r *rowReader) readImage(ctx context.Context, data []byte) ([]byte, error) {
	data, ok := r.layout.cut(r.before, data, r.event.ColumnBitmap1, nil)
	if !ok {
		return nil, errMalformed
	}
	return data, r.convertBefore(ctx)
}

func (r *rowReader) convertBefore(ctx context.Context) error {
	for _, i := range r.layout.wanted {
		if err := r.convert(ctx, i, r.before[i]); err != nil {
			return err
		}
	}
	return nil
}

func (r *rowReader) readUpdate(ctx context.Context, data []byte) ([]byte, error) {
	var edits bitmap
	data, ok := r.layout.cut(r.before, data, r.event.ColumnBitmap1, nil)
	if ok && isPartial(r.event) {
		edits, data, ok = r.layout.cutEdits(data)
	}
	if ok {
		data, ok = r.layout.cut(r.after, data, r.event.ColumnBitmap2, edits)
	}
	if !ok {
		return nil, errMalformed
	}
	r.compare()
	if err := r.convertBefore(ctx); err != nil {
		return nil, err
	}
	return data, r.convertAfter(ctx)
}

func (r *rowReader) compare() {
	clear(r.changed)
	for i := range r.after {
		if !r.layout.columns[i].unchanged(r.before[i], r.after[i]) {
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

// unchanged reports whether the images show that an update left the column alone.
func (c *column) unchanged(before, after cell) bool {
	switch after.state {
	case omitted:
		return !c.changesUnseen
	case edited:
		return len(after.data) == 0
	default:
		return before.state == after.state && bytes.Equal(before.data, after.data)
	}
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
		text, err := c.appendValue(ctx, r.text, from.data, r.event)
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
