package translate

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/watchlist"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/spelling"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// reviewed is how many definitions one review compares with the server's.
const reviewed = 10

// table is a definition. It has no columns if the table is missing, hidden or locked.
type table struct {
	name       cdc.Table
	columns    []spelling.Column
	primaryKey []string
	// index has each column's place, by its name and by that in lower case.
	index    map[string]int
	likeness string
	readAt   time.Time

	// names are the columns that changes carry for entry, and places their places, or -1. Rules need the first needed of them.
	entry  *watchlist.Entry
	names  []string
	places []int
	needed int
}

func (t *table) find(name []byte) int {
	if at, ok := t.index[string(name)]; ok {
		return at
	}
	if at, ok := t.index[strings.ToLower(string(name))]; ok {
		return at
	}
	return -1
}

// carry chooses the columns that changes carry.
func (t *table) carry(entry *watchlist.Entry, all bool) {
	if t.entry == entry {
		return
	}
	chosen := cdc.Watch{}
	chosen.Add(t.name, slices.Concat(t.primaryKey, entry.Columns)...)
	t.needed = len(chosen[t.name])
	for i := 0; all && i < len(t.columns); i++ {
		chosen.Add(t.name, t.columns[i].Name)
	}
	t.entry, t.names, t.places = entry, chosen[t.name], nil
	for _, name := range t.names {
		t.places = append(t.places, t.find([]byte(name)))
	}
}

// catalog keeps the definitions of the tables that have been needed.
type catalog struct {
	db     *sql.DB
	tables map[cdc.Table]*table
	// due has the tables that this round of reviews has yet to compare. urgent says that the next review takes them all.
	due    []cdc.Table
	urgent bool
}

// load reads a definition anew. While the table is locked, the last one stays.
func (c *catalog) load(ctx context.Context, name cdc.Table) (*table, error) {
	t, err := c.read(ctx, name)
	switch {
	case schema.IsLocked(err) && c.tables[name] != nil:
		c.tables[name].readAt = time.Now()
		return c.tables[name], nil
	case isUnreadable(err) || schema.IsLocked(err):
		t = &table{name: name}
	case err != nil:
		return nil, err
	}
	t.readAt, c.tables[name] = time.Now(), t
	return t, nil
}

func isUnreadable(err error) bool { return schema.IsNoTable(err) || schema.IsDenied(err) }

// likeness changes with the definition. It is "" where only reading that can tell.
func (c *catalog) likeness(ctx context.Context, name cdc.Table) (string, error) {
	text, err := schema.ShowCreate(ctx, c.db, name)
	if isUnreadable(err) {
		return "", nil
	}
	likeness := schema.Likeness(text)
	if likeness != "" {
		likeness += fmt.Sprint(schema.ForeignKeysIn(text, name))
	}
	return likeness, err
}

func (c *catalog) read(ctx context.Context, name cdc.Table) (*table, error) {
	likeness, err := c.likeness(ctx, name) // first, so that a change in between is seen again
	if err != nil {
		return nil, err
	}
	def, err := schema.Describe(ctx, c.db, name)
	if err != nil {
		return nil, err
	}
	t := &table{name: name, primaryKey: def.PrimaryKey, likeness: likeness, index: map[string]int{}}
	for i, column := range def.Columns {
		t.columns = append(t.columns, spelling.Column{Column: column})
		t.index[column.Name], t.index[strings.ToLower(column.Name)] = i, i
	}
	return t, schema.Each(ctx, c.db, `
		SELECT COLUMN_NAME, COALESCE(NUMERIC_PRECISION, 0), COLUMN_DEFAULT, VERSION() LIKE '%MariaDB%'
		FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?`, []any{def.Database, def.Name}, t.scanDetails)
}

func (t *table) scanDetails(rows *sql.Rows) error {
	var (
		name      []byte
		precision int
		value     sql.NullString
		mariaDB   bool
	)
	err := rows.Scan(&name, &precision, &value, &mariaDB)
	if mariaDB { // It shows a default as SQL.
		value = sql.NullString{String: strings.TrimPrefix(strings.TrimSuffix(value.String, "'"), "'"), Valid: value.Valid && value.String != "NULL"}
	}
	if at := t.find(name); at >= 0 {
		t.columns[at].Precision, t.columns[at].Default, t.columns[at].HasDefault = precision, value.String, value.Valid
	}
	return err
}

// suspect says that any definition may have changed.
func (c *catalog) suspect() { c.due, c.urgent = nil, true }

// review compares the next few definitions with the server's, and returns an OpSchema for each that has changed.
func (c *catalog) review(ctx context.Context) (changes []cdc.Change, err error) {
	if len(c.due) == 0 {
		for name := range c.tables {
			c.due = append(c.due, name)
		}
	}
	for n := 0; len(c.due) > 0 && (n < reviewed || c.urgent); n++ {
		was := c.tables[c.due[0]]
		c.due = c.due[1:]
		likeness, err := c.likeness(ctx, was.name)
		if schema.IsLocked(err) || err == nil && likeness == was.likeness && likeness != "" {
			continue
		}
		now, loadErr := c.load(ctx, was.name)
		if err = errors.Join(err, loadErr); err != nil {
			return nil, err
		}
		if change := difference(was, now); change.Changed == nil || len(change.Changed) > 0 || now.likeness != was.likeness {
			changes = append(changes, change)
		}
		if now.columns == nil && was.columns == nil && len(c.tables) > maxMissing {
			delete(c.tables, was.name)
		}
	}
	c.urgent = false
	return changes, nil
}

// maxMissing is the size from which the catalog forgets tables that are gone.
const maxMissing = 1000

// difference lists the columns whose values a change of definition may have changed.
func difference(was, now *table) cdc.Change {
	change := cdc.Change{Op: cdc.OpSchema, Table: now.name, Reason: "the table's definition has changed, and no message has said so"}
	if (was.columns == nil) != (now.columns == nil) || !slices.Equal(was.primaryKey, now.primaryKey) {
		return change
	}
	change.Changed = []string{}
	for _, pair := range [][2]*table{{was, now}, {now, was}} {
		for _, c := range pair[0].columns {
			at := pair[1].find([]byte(c.Name))
			if (at < 0 || !sameValues(c, pair[1].columns[at])) && !slices.Contains(change.Changed, c.Name) {
				change.Changed = append(change.Changed, c.Name)
			}
		}
	}
	return change
}

func sameValues(a, b spelling.Column) bool {
	a.Default, a.HasDefault = b.Default, b.HasDefault
	return reflect.DeepEqual(a, b)
}
