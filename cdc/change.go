// Package cdc defines a change to a MySQL table, and how changes travel from a
// [Source] to a [Sink].
//
// A change only says what became dirty. Nothing downstream stores a value taken
// from one, so sources may repeat and reorder changes freely. They must never
// lose one: where rows cannot be known, they send [OpUnknown] instead.
package cdc

import (
	"slices"
	"strings"
	"time"
)

// Table names a table as the server spells it.
type Table struct {
	Database string
	Name     string
}

// String returns "database.name".
func (t Table) String() string { return t.Database + "." + t.Name }

// Matching returns what stands in a [Watch] for every table whose database.name matches a regular expression as a whole.
// MySQL's own tables never match, nor do those that tools for online schema changes work with.
func Matching(expression string) Table { return Table{Name: expression} }

// IsPattern reports whether t is from [Matching]. Its Name is then the expression.
func (t Table) IsPattern() bool { return t.Database == "" && t.Name != "" }

// IsDatabase reports whether t stands for any table of its Database. Only the [OpSchema] of a watch with a pattern has such a table.
func (t Table) IsDatabase() bool { return t.Database != "" && t.Name == "" }

// Op is the kind of a change.
type Op string

// The kinds of change.
const (
	OpInsert Op = "c"
	OpUpdate Op = "u"
	OpDelete Op = "d"
	// OpUnknown says that any row of the table may have changed, or any row of
	// any table if the change's Table is zero.
	OpUnknown Op = "t"
	// OpSchema says that the table was created, altered, renamed or dropped, or
	// that any table may have been if the change's Table is zero. It is sent to
	// every partition.
	OpSchema Op = "s"
)

// Change is one changed row, or one event that changed rows without listing them.
// Receivers must not modify what it points to: changes share their slices.
type Change struct {
	Op    Op
	Table Table

	// Columns names the values of Before and After. It is usually a subset of
	// the table's columns; see [Watch].
	Columns []string
	// PrimaryKey names the table's primary key, and is empty if there is none.
	PrimaryKey []string
	// Before is nil for an insert and After for a delete. In an update, a column
	// that did not change is in both if it is in either.
	Before, After []Value
	// Changed names every column that an OpUpdate or OpSchema may have changed,
	// whether or not it is in Columns. Nil means all of them; an empty slice
	// means none, as after adding an index.
	Changed []string
	// Empty says that an OpSchema has created the table without rows, so that all its rows come as changes.
	Empty bool
	// Gone says that after an OpSchema there is no such table, or no table of that database.
	Gone bool
	// UnloggedCascades says that if foreign keys changed other rows along with this one, the log does not show them.
	UnloggedCascades bool

	// Reason tells an operator what caused an OpUnknown or OpSchema. It holds no
	// row data and no SQL text.
	Reason string
	Origin Origin
}

// Index returns the place of a column in Columns, or -1. Like MySQL, it ignores case.
func (c *Change) Index(column string) int {
	return slices.IndexFunc(c.Columns, func(name string) bool { return name == column || strings.EqualFold(name, column) })
}

// Origin says where and when a change was logged.
type Origin struct {
	// Server identifies the MySQL server that the change was read from and fenced on.
	Server string
	// File and Offset locate the start of the transaction in that server's binlog.
	// They are zero for a change that reports a gap.
	File   string
	Offset uint64
	// GTID is the transaction's GTID, if it has one.
	GTID string
	// Time is when the transaction committed, by the server's clock.
	Time time.Time
	// Exact says that the fence has shown the transaction to be readable, and has not only waited a while.
	Exact bool
}
