package rowdecode

import (
	"context"
	"errors"
	"slices"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
	"github.com/rebuilder/rebuilder/cdc/internal/watchlist"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// table is one reading of a table from the catalog.
type table struct {
	definition *schema.Table
	lack       unreadable // why definition is nil, if it is
	// The binlog had reached from before the reading, and ended at horizon just after.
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

func (s *shape) is(m *replication.TableMapEvent) bool {
	return s.id == m.TableID && s.named == (len(m.ColumnName) > 0) &&
		slices.Equal(s.types, m.ColumnType) && slices.Equal(s.meta, m.ColumnMeta)
}

// offer is the [schema.Likeness] that a table had at some time while the binlog grew from from to horizon.
type offer struct {
	likeness      string
	from, horizon position
}

// Offer passes on what another part has read of some tables. Rows from before then need no query, once one look-alike has been read.
func (d *Decoder) Offer(likenesses map[cdc.Table]string, from, horizon logpos.Coordinate) {
	for name, likeness := range likenesses {
		d.offers[name] = offer{likeness, position{from.File, from.Offset}, position{horizon.File, horizon.Offset}}
	}
}

// layoutOf reads the catalog only if the last reading may be older than the event.
func (d *Decoder) layoutOf(ctx context.Context, w *watchlist.Entry, m *replication.TableMapEvent, at position) (l *layout, err error) {
	t := d.tables[w.Table]
	known := t != nil && t.shape.is(m)
	if known && t.layout != nil {
		return t.layout, nil
	}
	if t != nil {
		delete(d.bindings.byID, t.shape.id)
	}
	if !known && (t == nil || at.file == "" || !at.before(t.from)) {
		if t, err = d.readTable(ctx, w, t, at); err != nil {
			return nil, err
		}
		d.tables[w.Table] = t
		d.watch.Add(w.Table)
	}
	if t.definition == nil {
		return nil, t.lack
	}
	if l, err = d.newLayout(ctx, w, m, t.definition, at.before(t.horizon)); err != nil {
		return nil, err
	}
	if l.guessed {
		d.guesses.note(w.Table, t.horizon)
		d.guesses.prune(at)
	}
	t.shape, t.layout = shape{m.TableID, l.types, l.meta, len(m.ColumnName) > 0}, l
	return l, nil
}

// readTable keeps to the last reading, if there is one, while the table is locked: no DDL has
// been read since. Either way, the rows that are in the log by now do not wait for the lock again.
func (d *Decoder) readTable(ctx context.Context, w *watchlist.Entry, last *table, at position) (t *table, err error) {
	if o := d.offers[w.Table]; at.file != "" && at.before(o.from) {
		if definition := d.alike.Known(d.server.db, w.Table, o.likeness); definition != nil {
			return &table{definition: definition, from: o.from, horizon: o.horizon}, nil
		}
	}
	if t = (&table{from: d.server.lastEnd}); at.file == "" || !at.before(t.from) {
		if t.from, err = d.server.binlogEnd(ctx); err != nil {
			return nil, err
		}
	}
	t.definition, err = d.describe(ctx, w)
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

// describe begins with the table's text if it is likely to have look-alikes, and where the catalog is slower to give up on a lock.
func (d *Decoder) describe(ctx context.Context, w *watchlist.Entry) (*schema.Table, error) {
	if !w.Matched && !d.server.CatalogOpensTables() {
		return schema.Describe(ctx, d.server.db, w.Table)
	}
	statement, err := schema.ShowCreate(ctx, d.server.db, w.Table)
	if schema.IsLocked(err) && d.server.CatalogOpensTables() {
		return nil, err
	}
	return d.alike.Describe(ctx, d.server.db, w.Table, statement)
}
