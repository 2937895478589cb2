// Package rowdecode turns the binlog's row events into changes.
//
// It cuts each row image into the bytes of its columns, compares those to find
// what changed, and converts only the columns that are watched.
package rowdecode

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/watchlist"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// Decoder decodes the row events of one binlog connection, in order. It is not safe for concurrent use.
type Decoder struct {
	server     server
	allColumns bool

	watch    *watchlist.List
	tables   map[cdc.Table]*table
	offers   map[cdc.Table]offer
	alike    schema.Lookalikes
	layouts  []*layout // the latest first
	guesses  guesses
	bindings bindings
	rows     rowReader
}

// New returns a decoder that reads the catalog from db, a pool from [schema.Open]
// for the server that facts describe. With allColumns its changes carry whole rows.
func New(db *sql.DB, facts schema.Server, watch *watchlist.List, allColumns bool) *Decoder {
	return &Decoder{
		server: server{Server: facts, db: db, charsets: map[string]*charset{}}, watch: watch, allColumns: allColumns,
		tables: map[cdc.Table]*table{}, offers: map[cdc.Table]offer{}, guesses: guesses{byTable: map[cdc.Table]position{}},
	}
}

// Resume says that another decoder read the events before this one's first. Call
// it after loading the position, and before Decode.
func (d *Decoder) Resume(ctx context.Context) error {
	end, err := d.server.binlogEnd(ctx)
	d.guesses.inherited, d.guesses.latest = end, end
	return err
}

// WatchChanged says that the list has been given another watch.
func (d *Decoder) WatchChanged() {
	d.unbind()
	for name, t := range d.tables {
		t.layout = nil
		if e := d.watch.Find(name); e == nil || e.Table != name { // its DDL will go unseen
			delete(d.tables, name)
		}
	}
	maps.DeleteFunc(d.offers, func(name cdc.Table, _ offer) bool { return d.watch.Find(name) == nil })
}

// Watches reports whether a map's table is watched.
func (d *Decoder) Watches(m *replication.TableMapEvent) bool {
	return d.bound(m).layout != nil || d.watch.FindBytes(m.Schema, m.Table) != nil
}

// Forget drops what is known of a table's columns, or of every table's if t is zero.
func (d *Decoder) Forget(t cdc.Table) {
	d.unbind()
	if t == (cdc.Table{}) {
		clear(d.tables)
		clear(d.offers)
	}
	delete(d.tables, d.spell(t))
	delete(d.offers, d.spell(t))
}

// spell returns a table's name as changes spell it.
func (d *Decoder) spell(t cdc.Table) cdc.Table {
	if e := d.watch.Find(t); e != nil {
		return e.Table
	}
	return t
}

// Guessed reports whether rows of t, or of any table if t is zero, may have
// been named from a catalog that already showed what was logged at the origin.
// If that is DDL that moved the columns, those rows dirtied the wrong keys.
func (d *Decoder) Guessed(t cdc.Table, at cdc.Origin) bool {
	return d.guesses.reach(d.spell(t), positionOf(at))
}

// Decode appends the changes in the row images of an event, which is from a parser
// with RenderJSONAsMySQLText. Rows that cannot be read or named become one
// [cdc.OpUnknown]. An error means that MySQL did not answer: nothing was appended,
// and the call may be repeated.
func (d *Decoder) Decode(ctx context.Context, e *replication.RowsEvent, images []byte, origin cdc.Origin, into []cdc.Change) ([]cdc.Change, error) {
	b, err := d.bind(ctx, e.Table, positionOf(origin))
	if b.table == (cdc.Table{}) {
		return into, nil
	}
	if err == nil {
		var changes []cdc.Change
		if changes, err = d.rows.read(ctx, b.table, b.layout, e, images, &origin, into); err == nil {
			return changes, nil
		}
	}
	if reason, ok := errors.AsType[unreadable](err); ok {
		return append(into, cdc.Change{Op: cdc.OpUnknown, Table: b.table, UnloggedCascades: hidesCascades(e), Reason: string(reason), Origin: origin}), nil
	}
	return into, fmt.Errorf("decode rows of %s: %w", b.table, schema.Redact(err))
}

// unreadable says why the rows of an event cannot be known. Asking again will not help.
type unreadable string

func (u unreadable) Error() string { return string(u) }

const (
	errGone      unreadable = "rows were logged for a table that no longer exists, or that the user may not SELECT from"
	errLocked    unreadable = "rows were logged for a table whose definition is locked"
	errMisfit    unreadable = "rows were logged with other columns than the table has now; binlog_row_metadata=FULL would name them, except on MySQL 5.7"
	errMalformed unreadable = "a row event is malformed"
)
