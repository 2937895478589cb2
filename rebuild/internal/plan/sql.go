package plan

import (
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/loadcall"
	"github.com/rebuilder/rebuilder/internal/schema"
)

const (
	// RowsPerQuery is the most keys of single rows that one query loads.
	RowsPerQuery = 500
	// groupsPerQuery is the same for keys that are made of many rows.
	groupsPerQuery = 100
	// LookupsPerQuery is how many changed rows one query finds the keys of.
	LookupsPerQuery = 50
	// LookupKeys is the most keys that lookups hold in memory. More are written as they are found.
	LookupKeys = 10_000
)

// KeysPerQuery is the most keys that one query, or one call of a loader, loads.
func (r Spec) KeysPerQuery() int {
	if r.Loader != nil {
		return loadcall.MaxKeys
	}
	if r.IsGroup() {
		return max(groupsPerQuery, r.Split) // The parts of a split key are loaded by one query.
	}
	return RowsPerQuery
}

// source is the SQL that a rule's values are loaded with.
type source struct {
	// from is the table, or the rule's query as a derived table.
	from  string
	where string
	// payload selects what goes into a value. Where it is *, a value has the
	// columns of the moment, whether or not this process has heard of them.
	payload string
	orderBy string
	member  schema.Column
	// readsOtherRows says that where has a subquery, so one row can decide on another.
	readsOtherRows bool
	// foreignRows says that the query may give a key for which the rule's table has no row, as a UNION does.
	foreignRows bool
	// results are the columns of the query.
	results []string
	// jsonColumns hold JSON, which MariaDB's results do not tell from text.
	jsonColumns []string
}

// LoadQuery selects the key's columns and then the payload, for the rows of
// some keys or, to patch, for those of their dirty members.
func (b *Rule) LoadQuery(keys []Key, patch bool) (string, []any) {
	t := b.Templates[0]
	s := &statement{}
	s.WriteString("SELECT ")
	if len(t.Columns) > 0 {
		s.WriteString(quoteAll(ColumnNames(t.Columns)) + ", ")
	}
	s.WriteString(b.source.payload)
	b.narrow(s, t, keys, patch)
	if b.source.orderBy != "" {
		s.WriteString(" ORDER BY " + b.source.orderBy)
	}
	return s.String(), s.args
}

// narrow writes the FROM and WHERE that find the rows of keys.
func (b *Rule) narrow(s *statement, t *Template, keys []Key, patch bool) {
	s.WriteString(" FROM " + b.source.from + " WHERE ")
	if b.source.where != "" {
		s.WriteString("(" + b.source.where + "\n) AND ")
	}
	tuples := valuesOf(keys)
	if !patch {
		s.anyOf(t.matchers(), tuples)
		return
	}
	s.or(len(keys), func(i int) {
		s.equal(t.matchers(), tuples[i])
		s.WriteString(" AND ")
		members := keys[i].Rows.Members
		s.in(matcher{Column: b.source.member}, len(members), func(j int) cdc.Value { return members[j] })
	})
}

// PayloadQuery selects what goes into values, from every row.
func (b *Rule) PayloadQuery() string { return "SELECT " + b.source.payload + " FROM " + b.source.from }

// AllKeysQuery selects the key's columns from every row of the rule's query. It is "" if the rule's table has all the keys.
func (b *Rule) AllKeysQuery() string {
	if !b.source.foreignRows {
		return ""
	}
	return "SELECT " + quoteAll(ColumnNames(b.Templates[0].Columns)) + " FROM " + b.source.from
}

// HoldsJSON reports whether a column of the payload is JSON.
func (b *Rule) HoldsJSON(column string) bool { return hasName(b.source.jsonColumns, column) }

// ExistsQuery selects a template's columns from the table's rows for some keys. With
// intact, it leaves out rows in which a foreign key may have set a column to NULL.
func (b *Rule) ExistsQuery(t *Template, keys []Key, intact bool) (string, []any) {
	s := &statement{}
	s.WriteString("SELECT " + quoteAll(ColumnNames(t.Columns)) + " FROM " + schema.QuoteTable(b.Definition.Table) + " WHERE ")
	if intact {
		for _, column := range b.nulledColumns() {
			s.WriteString(schema.Quote(column) + " IS NOT NULL AND ")
		}
	}
	s.anyOf(t.matchers(), valuesOf(keys))
	return s.String(), s.args
}

func valuesOf(keys []Key) [][]cdc.Value {
	return Map(keys, func(k Key) []cdc.Value { return k.Rows.Values })
}

// Reads names the table of RowsQuery, as [Lookup.Reads] would.
func (t *Trigger) Reads() string { return listed(t.table.Table) }

// RowsQuery selects, by primary key, the columns that lead to the key.
func (t *Trigger) RowsQuery(primaryKeys [][]cdc.Value) (string, []any) {
	matchers := Map(columnsOf(t.table, t.table.PrimaryKey), func(c schema.Column) matcher { return matcher{Column: c} })
	s := &statement{}
	s.WriteString("SELECT " + quoteAll(t.columns) + " FROM " + schema.QuoteTable(t.table.Table) + " WHERE ")
	s.anyOf(matchers, primaryKeys)
	return s.String(), s.args
}

// Query finds the keys of several changed rows at once.
func (l *Lookup) Query(lists [][]cdc.Value) (string, []any) {
	selects := slices.Repeat([]string{"SELECT " + quoteAll(ColumnNames(l.Results)) + " FROM " + l.From}, len(lists))
	var args []any
	for _, values := range lists {
		args = append(args, l.args(values)...)
	}
	return strings.Join(selects, " UNION ALL "), args
}

// args returns the parameters of From for one changed row.
func (l *Lookup) args(values []cdc.Value) []any {
	args := make([]any, len(values))
	for i, v := range values {
		args[i] = l.parameters[i].Arg(v)
	}
	return args
}

// matcher compares a column with a parameter.
type matcher struct {
	schema.Column
	// fold is set where the key ignores case and the column's collation does not.
	fold bool
}

func (t *Template) matchers() []matcher {
	return Map(t.Columns, func(c schema.Column) matcher {
		// A UUID is looked for in lower case, as frameworks store it, so that its index is used.
		return matcher{Column: c, fold: t.Text.FoldsCase(c.Name) && !t.Text.IsUUID(c.Name) && c.Collation != "" && !c.CaseInsensitive()}
	})
}

func (m matcher) wrap(operand string) string {
	if m.fold {
		return "LOWER(" + operand + ")"
	}
	return operand
}

// statement is SQL being written, with its parameters.
type statement struct {
	strings.Builder
	args []any
}

// anyOf writes a condition that holds where the columns equal one of the tuples.
// It uses ORs of ANDs, because MySQL scans a derived table for (a, b) IN (...).
func (s *statement) anyOf(columns []matcher, tuples [][]cdc.Value) {
	if len(columns) == 1 {
		s.in(columns[0], len(tuples), func(i int) cdc.Value { return tuples[i][0] })
		return
	}
	s.or(len(tuples), func(i int) { s.equal(columns, tuples[i]) })
}

func (s *statement) or(n int, write func(i int)) {
	s.WriteString("(")
	for i := range n {
		if i > 0 {
			s.WriteString(" OR ")
		}
		write(i)
	}
	s.WriteString(")")
}

func (s *statement) equal(columns []matcher, values []cdc.Value) {
	if len(columns) == 0 {
		s.WriteString("TRUE")
	}
	for i, c := range columns {
		if i > 0 {
			s.WriteString(" AND ")
		}
		s.WriteString(c.wrap(schema.Quote(c.Name)) + " = " + c.wrap("?"))
		s.args = append(s.args, c.Arg(values[i]))
	}
}

func (s *statement) in(c matcher, n int, value func(i int) cdc.Value) {
	if c.Type == schema.Time { // In a prepared statement, MySQL finds no TIME in a list.
		s.or(n, func(i int) { s.equal([]matcher{c}, []cdc.Value{value(i)}) })
		return
	}
	s.WriteString(c.wrap(schema.Quote(c.Name)) + " IN (" + c.wrap("?") + strings.Repeat(", "+c.wrap("?"), n-1) + ")")
	for i := range n {
		s.args = append(s.args, c.Arg(value(i)))
	}
}
