package statement

import (
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/watchlist"
)

// report gathers an effect. It drops what concerns no watched table, so it
// grows with the watch and not with the statement.
type report struct {
	watch    *watchlist.List
	foldCase bool // lower_case_table_names is 1 or 2
	effect   Effect
	// places indexes the effect's changes.
	places map[subject]int
}

type subject struct {
	op    cdc.Op
	table cdc.Table
}

func (r *report) same(a, b string) bool { return a == b || r.foldCase && strings.EqualFold(a, b) }

// watched returns a table as changes spell it.
func (r *report) watched(table cdc.Table) (cdc.Table, bool) {
	if e := r.watch.Find(table); e != nil {
		return e.Table, true
	}
	return table, false
}

// add keeps the first change of each kind for a watched table, a database or the zero Table, unless a later one is about all columns.
func (r *report) add(change cdc.Change) bool {
	if change.Table != (cdc.Table{}) && !change.Table.IsDatabase() {
		var ok bool
		if change.Table, ok = r.watched(change.Table); !ok {
			return false
		}
	}
	if r.places == nil {
		r.places = map[subject]int{}
	}
	if i, ok := r.places[subject{change.Op, change.Table}]; !ok {
		r.places[subject{change.Op, change.Table}] = len(r.effect.Changes)
		r.effect.Changes = append(r.effect.Changes, change)
	} else if r.effect.Changes[i].Changed != nil && change.Changed == nil {
		change.Gone = r.effect.Changes[i].Gone
		r.effect.Changes[i] = change
	}
	return true
}

// rowsChanged reports that any row of a table may have changed.
func (r *report) rowsChanged(table cdc.Table, reason string) {
	r.add(cdc.Change{Op: cdc.OpUnknown, Table: table, Reason: reason})
}

// replaced reports that a table may be gone, or be another one altogether.
func (r *report) replaced(table cdc.Table, reason string) {
	r.relaid(cdc.Change{Op: cdc.OpSchema, Table: table, Reason: reason})
}

// setGone says how a table that has been reported, or a database, ends up. One statement may take a name away and give it again.
func (r *report) setGone(table cdc.Table, gone bool) {
	if !table.IsDatabase() {
		table, _ = r.watched(table)
	}
	if i, ok := r.places[subject{cdc.OpSchema, table}]; ok {
		r.effect.Changes[i].Gone = gone
	}
}

func (r *report) relaid(change cdc.Change) {
	if r.add(change) {
		r.effect.Relayout = true
	}
}

// redefined reports a change to a table's definition that changed no value.
func (r *report) redefined(table cdc.Table, reason string) {
	r.add(cdc.Change{Op: cdc.OpSchema, Table: table, Changed: []string{}, Reason: reason})
}

// unreadable reports DDL on a table whose name could not be read.
func (r *report) unreadable() {
	r.replaced(cdc.Table{}, "a schema change could not be read")
}
