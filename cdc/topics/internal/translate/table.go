package translate

import (
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/watchlist"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/spelling"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// table is a definition. It has no columns if the table is missing, hidden or locked.
type table struct {
	name       cdc.Table
	columns    []spelling.Column
	primaryKey []string
	// identity has the columns that a MINIMAL image may have of an old row. With none, it has the whole row.
	identity []string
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

// findNear is find for a column that is likely to be at some place.
func (t *table) findNear(at int, name []byte) int {
	if at < len(t.columns) && t.columns[at].Name == string(name) {
		return at
	}
	return t.find(name)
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

// identityOf returns the primary key, or else the columns of every unique key that MySQL may use in its place.
func identityOf(def *schema.Table) (columns []string) {
	if len(def.PrimaryKey) > 0 {
		return def.PrimaryKey
	}
	for _, key := range def.Unique {
		if !slices.ContainsFunc(key, func(name string) bool { c, _ := def.Column(name); return c.Nullable }) {
			columns = append(columns, key...)
		}
	}
	return columns
}

// difference lists the columns whose values a change of definition may have changed, or made us misread. Nil means all.
func difference(was, now *table, defaultsMatter bool) []string {
	if (was.columns == nil) != (now.columns == nil) || !slices.Equal(was.primaryKey, now.primaryKey) {
		return nil
	}
	changed := []string{}
	for _, pair := range [][2]*table{{was, now}, {now, was}} {
		for _, c := range pair[0].columns {
			at := pair[1].find([]byte(c.Name))
			if (at < 0 || !isAlike(c, pair[1].columns[at], defaultsMatter)) && !slices.Contains(changed, c.Name) {
				changed = append(changed, c.Name)
			}
		}
	}
	return changed
}

func isAlike(a, b spelling.Column, defaultsMatter bool) bool {
	if !defaultsMatter || !a.MayBeWrittenNull() {
		a.Default, a.HasDefault = b.Default, b.HasDefault
	}
	return reflect.DeepEqual(a, b)
}
