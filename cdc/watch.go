package cdc

import (
	"slices"
	"strings"
)

// Watch lists the tables to read changes from, and for each the columns whose
// values are needed. Changes carry the primary key too, listed or not.
// One entry may stand for many tables; see [Matching].
type Watch map[Table][]string

// Add watches a table, and these columns of it beside those already watched.
func (w Watch) Add(table Table, columns ...string) {
	have := w[table]
	for _, column := range columns {
		if !hasColumn(have, column) {
			have = append(have, column)
		}
	}
	w[table] = have
}

// Covers reports whether w has every table and column of need.
func (w Watch) Covers(need Watch) bool {
	for table, columns := range need {
		have, ok := w[table]
		if !ok || slices.ContainsFunc(columns, func(column string) bool { return !hasColumn(have, column) }) {
			return false
		}
	}
	return true
}

func hasColumn(columns []string, column string) bool {
	return slices.ContainsFunc(columns, func(c string) bool { return strings.EqualFold(c, column) })
}
