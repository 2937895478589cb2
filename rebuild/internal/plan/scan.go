package plan

import "github.com/rebuilder/rebuilder/internal/schema"

// TableScan reads the keys of a rule's table, in ranges of an index.
type TableScan struct {
	Rule *Rule
	// Where lists the conditions that rows must meet. They do not change the ranges, so a rare one makes no long query.
	Where []string
	// Rows is the length of a range, give or take ties.
	Rows int
}

// Order returns the columns to go by. A group's rows stay within one range, so that its key comes once.
func (s TableScan) Order() []schema.Column {
	table, columns := s.Rule.Definition, s.Rule.Templates[0].Columns
	if len(columns) == 0 {
		return nil
	}
	grouped := s.Rule.IsGroup() || s.Rule.Loader != nil && !s.Rule.isUnique(ColumnNames(columns))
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

// ID is stored. It is the same for backfills that may share their progress.
func (s TableScan) ID(purpose, where string) string {
	values, _ := s.Rule.Fingerprint()
	return shortHash(purpose, where, values, quoteAll(ColumnNames(s.Order())))
}
