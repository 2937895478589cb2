package rowdecode

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/watchlist"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// sharedLayouts is how many of the last different layouts a new one is compared with.
const sharedLayouts = 8

// layout says how to read the rows of a table map. Tables that are alike share one.
type layout struct {
	// types and meta are the table map's.
	types   []byte
	meta    []uint16
	columns []column
	// extents are the columns', side by side for the loop that every row goes through.
	extents []extent
	// wanted indexes the columns whose values changes carry, and names names them.
	wanted     []int
	names      []string
	primaryKey []string
	// guessed is set if names or values depend on the catalog.
	guessed bool
	// versioned is set if an update may stand for a delete.
	versioned   bool
	jsonColumns int
	changedSets map[string][]string // by bitmap
}

// column is one column of a row image.
type column struct {
	storage
	name string // empty for a column that the server keeps to itself
	// dataType is the catalog's name for the type, if the catalog still has the column.
	dataType string
	kind     cdc.Kind
	unsigned bool
	// signUnknown is set if the column has been widened to a signed type, which an unsigned one can be.
	signUnknown bool
	// changesUnseen is set if an update may change the column and leave it out of the image.
	changesUnseen bool
	charset       *charset
	labels        labels
}

// newLayout reads rows by a table's definition. Ahead says that it may show DDL from after the rows.
func (d *Decoder) newLayout(ctx context.Context, w *watchlist.Entry, m *replication.TableMapEvent, t *schema.Table, ahead bool) (*layout, error) {
	l := &layout{
		types: slices.Clone(m.ColumnType), meta: m.ColumnMeta,
		columns: make([]column, m.ColumnCount), versioned: t.Versioned, jsonColumns: int(m.JsonColumnCount()),
	}
	var err error
	for i := range l.columns {
		if l.columns[i].storage, err = storageOf(m.ColumnType[i], m.ColumnMeta[i]); err != nil {
			return nil, err
		}
		l.extents = append(l.extents, l.columns[i].extent)
	}
	if len(m.ColumnName) > 0 {
		err = l.nameFromEvent(ctx, &d.server, m, t)
	} else {
		err = d.nameFromCatalog(ctx, l, w.Table, t, ahead)
	}
	if err != nil {
		return nil, err
	}
	if d.server.MariaDB {
		l.distrustOmissions()
	}
	l.choose(w.Columns, d.allColumns)
	return d.share(l), nil
}

// share returns an earlier layout that equals a new one, so that the rows of many tables are read from the processor's cache.
// One with doubtful labels equals no other, since it holds a function.
func (d *Decoder) share(l *layout) *layout {
	for _, known := range d.layouts {
		if l.changedSets = known.changedSets; reflect.DeepEqual(l, known) {
			return known
		}
	}
	l.changedSets = map[string][]string{}
	d.layouts = slices.Insert(d.layouts[:min(len(d.layouts), sharedLayouts-1)], 0, l)
	return l
}

// nameFromCatalog lets a catalog that is ahead have further columns, and wider types. Any
// other DDL that makes it look so moves or converts columns, and repairs the guess when it is read.
func (d *Decoder) nameFromCatalog(ctx context.Context, l *layout, name cdc.Table, t *schema.Table, ahead bool) error {
	hasRowID, err := d.server.endsInRowID(ctx, l.types, t)
	if err != nil {
		return err
	}
	columns := t.Columns
	switch extra := len(l.columns) - len(columns) - t.Hidden; {
	case extra == 0, hasRowID, extra == 2 && t.Versioned: // row_start and row_end need not be declared
	case extra < 0 && ahead && !t.Versioned && len(l.columns) > t.Hidden:
		columns = columns[:len(columns)+extra]
	default:
		return errMisfit
	}
	if slices.ContainsFunc(t.Columns[len(columns):], func(c schema.Column) bool { return slices.Contains(t.PrimaryKey, c.Name) }) {
		return errMisfit
	}
	for i, known := range columns {
		c := &l.columns[i]
		if !c.holds(known) {
			if !ahead || !c.widensTo(known) {
				return errMisfit
			}
			c.signUnknown = !known.Unsigned
		}
		c.name, c.dataType, c.kind = known.Name, known.DataType, known.Type.Kind()
		c.unsigned, c.changesUnseen = known.Unsigned, known.Generated
		c.charset, c.labels = d.server.charset(known.Charset), d.labelsOf(name, known)
	}
	l.primaryKey, l.guessed = t.PrimaryKey, true
	return nil
}

// distrustOmissions allows for MariaDB's MINIMAL images, which leave out a column
// that REPLACE resets to its default, or that a trigger sets during an upsert.
func (l *layout) distrustOmissions() {
	for i := range l.columns {
		if c := &l.columns[i]; !slices.Contains(l.primaryKey, c.name) {
			c.changesUnseen = true
		}
	}
}

func (l *layout) choose(watched []string, all bool) {
	for i, c := range l.columns {
		is := func(name string) bool { return strings.EqualFold(name, c.name) }
		if c.name != "" && (all || slices.ContainsFunc(watched, is) || slices.ContainsFunc(l.primaryKey, is)) {
			l.wanted, l.names = append(l.wanted, i), append(l.names, c.name)
		}
	}
	l.names = slices.Clip(l.names)
}

// changedNames names the columns of a bitmap. Equal bitmaps share one slice.
func (l *layout) changedNames(changed bitmap) []string {
	const maxSets = 1024
	if l.versioned {
		return nil
	}
	if names, ok := l.changedSets[string(changed)]; ok {
		return names
	}
	names := []string{}
	for i := range l.columns {
		if changed.has(i) && l.columns[i].name != "" {
			names = append(names, l.columns[i].name)
		}
	}
	if len(l.changedSets) == maxSets {
		clear(l.changedSets)
	}
	names = slices.Clip(names)
	l.changedSets[string(changed)] = names
	return names
}
