package statement

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
)

// report gathers an effect. It drops what concerns no watched table, so it
// grows with the watch and not with the statement.
type report struct {
	watch    cdc.Watch
	foldCase bool // lower_case_table_names is 1 or 2
	effect   Effect
}

func (r *report) same(a, b string) bool { return a == b || r.foldCase && strings.EqualFold(a, b) }

func (r *report) sameTable(a, b cdc.Table) bool {
	return r.same(a.Name, b.Name) && r.same(a.Database, b.Database)
}

// watched returns a table as the watch spells it.
func (r *report) watched(table cdc.Table) (cdc.Table, bool) {
	if _, ok := r.watch[table]; ok || !r.foldCase {
		return table, ok
	}
	for known := range r.watch {
		if r.sameTable(known, table) {
			return known, true
		}
	}
	return table, false
}

// watchedTables returns the watched tables in a fixed order.
func (r *report) watchedTables() []cdc.Table {
	return slices.SortedFunc(maps.Keys(r.watch), func(a, b cdc.Table) int {
		return cmp.Or(cmp.Compare(a.Database, b.Database), cmp.Compare(a.Name, b.Name))
	})
}

// add keeps the first change of each kind for a watched table or the zero Table, unless a later one is about all columns.
func (r *report) add(change cdc.Change) bool {
	if change.Table != (cdc.Table{}) {
		var ok bool
		if change.Table, ok = r.watched(change.Table); !ok {
			return false
		}
	}
	i := slices.IndexFunc(r.effect.Changes, func(c cdc.Change) bool { return c.Op == change.Op && c.Table == change.Table })
	if i < 0 {
		r.effect.Changes = append(r.effect.Changes, change)
	} else if r.effect.Changes[i].Changed != nil && change.Changed == nil {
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
	if r.add(cdc.Change{Op: cdc.OpSchema, Table: table, Reason: reason}) {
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
