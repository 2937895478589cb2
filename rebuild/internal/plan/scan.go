package plan

import (
	"slices"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/scope"
)

// TableScan reads the keys of a rule's tables, one after another, in ranges of an index.
type TableScan struct {
	Rule *Rule
	// Where lists the conditions that rows must meet. They do not change the ranges, so a rare one makes no long query.
	Where []string
	// Rows is the length of a range, give or take ties.
	Rows int
	// Scope leaves out the tables of other tenants.
	Scope scope.Scope
}

// Order returns the columns to go by. A group's rows stay within one range, so that its key comes once.
func (s *Shard) Order() []schema.Column {
	table, columns := s.Definition, s.Templates[0].stored()
	if len(columns) == 0 {
		return nil
	}
	grouped := s.spec.IsGroup() || s.spec.Loader != nil && !s.isUnique(ColumnNames(columns))
	if len(table.PrimaryKey) > 0 && !grouped {
		return columnsOf(table, table.PrimaryKey)
	}
	for _, index := range table.Indexes {
		if len(index) >= len(columns) && hasAll(index[:len(columns)], ColumnNames(columns)) {
			return columnsOf(table, index[:len(columns)])
		}
	}
	return columns
}

// A cursor of a sharded rule begins with its table's place and the columns of its order. With no more than that, it is the table's start.
const cursorHead = 4

// Cursor returns the one for some values of a table's order, or with none for its start.
func (s TableScan) Cursor(in *Shard, values []cdc.Value) []cdc.Value {
	if !s.Rule.Sharded {
		return values
	}
	place := in.Place()
	head := Map([]string{place.Server, place.Database, place.Name, in.orderID()}, func(text string) cdc.Value { return cdc.Value{Kind: cdc.Text, Data: text} })
	return append(head, values...)
}

func (s *Shard) orderID() string {
	if len(s.Templates) == 0 {
		return ""
	}
	return quoteAll(ColumnNames(s.Order()))
}

// Locate returns the table that a cursor is in, and the cursor's values there. The table is nil for the scan's
// start, or if it has left the rule. A table whose order has changed since is read from its start.
func (s TableScan) Locate(cursor []cdc.Value) (in *Shard, values []cdc.Value) {
	if !s.Rule.Sharded {
		return s.Rule.model, cursor
	}
	if len(cursor) < cursorHead {
		return nil, nil
	}
	if in = s.Rule.Shard(placeOf(cursor)); in != nil && len(cursor) > cursorHead && cursor[cursorHead-1].Data == in.orderID() {
		values = cursor[cursorHead:]
	}
	return in, values
}

func placeOf(cursor []cdc.Value) Place {
	return Place{cursor[0].Data, cdc.Table{Database: cursor[1].Data, Name: cursor[2].Data}}
}

// After returns the cursor for the start of the next table after a cursor's, or nil at the end.
func (s TableScan) After(cursor []cdc.Value) []cdc.Value {
	if !s.Rule.Sharded {
		return nil
	}
	shards := s.Rule.Shards
	if len(cursor) >= cursorHead {
		at, found := slices.BinarySearchFunc(shards, placeOf(cursor), func(s *Shard, p Place) int { return s.Place().Compare(p) })
		if found {
			at++
		}
		shards = shards[at:]
	}
	tenants := s.Scope.Tenants()
	if at := slices.IndexFunc(shards, func(s *Shard) bool { return s.IsIn(tenants) }); at >= 0 {
		return s.Cursor(shards[at], nil)
	}
	return nil
}

// Between returns the servers that a scan is on, or passes, from one cursor to the next.
func (s TableScan) Between(from, to []cdc.Value) []string {
	if !s.Rule.Sharded {
		return nil
	}
	between, _ := Divide(s.Rule.OwnServers(), func(server string) bool {
		return (len(from) < cursorHead || server >= placeOf(from).Server) && (to == nil || server <= placeOf(to).Server)
	})
	return between
}

// ID is stored. It is the same for backfills that may share their progress.
func (s TableScan) ID(purpose, where string) string {
	values, _ := s.Rule.Fingerprint()
	if s.Rule.Sharded || s.Rule.model == nil {
		return shortHash(append([]string{purpose, where, values, string(s.Scope)}, s.Rule.OwnServers()...)...)
	}
	return shortHash(purpose, where, values, s.Rule.model.orderID())
}
