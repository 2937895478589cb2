package rowdecode

import (
	"context"
	"errors"
	"slices"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// table is one reading of a table from the catalog.
type table struct {
	definition *schema.Table
	lack       unreadable // why definition is nil, if it is
	// The binlog ended at from just before the reading, and at horizon just after.
	from, horizon position

	// shape is the last table map that definition fitted, and layout the way to read its rows.
	shape  shape
	layout *layout
}

// shape identifies a table map. The server gives a table a new id whenever it
// reopens it, so also after DDL that is kept out of the binlog.
type shape struct {
	id    uint64
	types []byte
	meta  []uint16
	named bool
}

func shapeOf(m *replication.TableMapEvent) shape {
	return shape{m.TableID, slices.Clone(m.ColumnType), m.ColumnMeta, len(m.ColumnName) > 0}
}

func (s *shape) is(m *replication.TableMapEvent) bool {
	return s.id == m.TableID && s.named == (len(m.ColumnName) > 0) &&
		slices.Equal(s.types, m.ColumnType) && slices.Equal(s.meta, m.ColumnMeta)
}

// layoutOf reads the catalog only if the last reading may be older than the event.
func (d *Decoder) layoutOf(ctx context.Context, w *watched, m *replication.TableMapEvent, at position) (l *layout, err error) {
	t := d.tables[w.table]
	known := t != nil && t.shape.is(m)
	if known && t.layout != nil {
		return t.layout, nil
	}
	if !known && (t == nil || at.file == "" || !at.before(t.from)) {
		if t, err = d.readTable(ctx, w.table, t); err != nil {
			return nil, err
		}
		d.tables[w.table] = t
	}
	if t.definition == nil {
		return nil, t.lack
	}
	if l, err = d.newLayout(ctx, w, m, t.definition, at.before(t.horizon)); err != nil {
		return nil, err
	}
	if l.guessed {
		d.guesses.note(w.table, t.horizon)
	}
	t.shape, t.layout = shapeOf(m), l
	return l, nil
}

// readTable keeps to the last reading, if there is one, while the table is locked: no DDL has
// been read since. Either way, the rows that are in the log by now do not wait for the lock again.
func (d *Decoder) readTable(ctx context.Context, name cdc.Table, last *table) (t *table, err error) {
	t = new(table)
	if t.from, err = d.server.binlogEnd(ctx); err != nil {
		return nil, err
	}
	if d.server.MariaDB { // Its catalog is slower to give up on a lock.
		_, err = schema.ShowCreate(ctx, d.server.db, name)
	}
	if !schema.IsLocked(err) {
		t.definition, err = schema.Describe(ctx, d.server.db, name)
	}
	switch {
	case schema.IsLocked(err):
		if t.lack = errLocked; last != nil {
			t.definition, t.horizon = last.definition, last.horizon
		}
		t.from, err = d.server.binlogEnd(ctx)
		return t, err
	case errors.Is(err, schema.ErrNoTable), schema.Refusal(err) != nil:
		t.lack = errGone
	case err != nil:
		return nil, err
	}
	t.horizon, err = d.server.binlogEnd(ctx)
	return t, err
}
