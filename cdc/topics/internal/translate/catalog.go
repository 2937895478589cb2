package translate

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/spelling"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// reviewed is how many definitions one review compares with the server's.
const reviewed = 10

// catalog keeps the definitions of the tables that have been needed.
type catalog struct {
	db     *sql.DB
	tables map[cdc.Table]*table
	// defaultsMatter says that the producer writes a column's default for other values.
	defaultsMatter bool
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
	t := &table{name: name, primaryKey: def.PrimaryKey, identity: identityOf(def), likeness: likeness, index: map[string]int{}}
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

// follow takes up an OpSchema. It adds to its columns those that other statements have changed, which no review would find now.
func (c *catalog) follow(ctx context.Context, change *cdc.Change) error {
	if change.Table == (cdc.Table{}) {
		c.suspect()
		return nil
	}
	was := c.tables[change.Table]
	now, err := c.load(ctx, change.Table)
	if err != nil || was == nil || change.Changed == nil {
		return err
	}
	if changed := difference(was, now, c.defaultsMatter); changed == nil {
		change.Changed = nil
	} else if len(changed) > 0 {
		change.Changed = slices.Compact(slices.Sorted(slices.Values(append(changed, change.Changed...))))
	}
	return nil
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
		if changed := difference(was, now, c.defaultsMatter); changed == nil || len(changed) > 0 || now.likeness != was.likeness {
			changes = append(changes, cdc.Change{Op: cdc.OpSchema, Table: now.name, Changed: changed, Reason: "the table's definition has changed, and no message has said so"})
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
