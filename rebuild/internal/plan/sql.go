package plan

import (
	"slices"
	"strconv"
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
	// sortKeys has one for each term of orderBy, if the rule is sharded.
	sortKeys []sortKey
	member   schema.Column
	// readsOtherRows says that where has a subquery, so one row can decide on another.
	readsOtherRows bool
	// foreignRows says that the query may give a key for which the rule's table has no row, as a UNION does.
	foreignRows bool
	// results are the columns of the query.
	results []string
	// jsonColumns hold JSON, which MariaDB's results do not tell from text.
	jsonColumns []string
}

// Selection says which rows a load is for, and how they come.
type Selection struct {
	// Patch narrows it to the keys' dirty members.
	Patch bool
	// Ranked has each row end in its rank, in place of an order; see [Shard.CutRank].
	Ranked bool
}

// expression is a column in SQL, or the text of a group.
func (s *Shard) expression(c schema.Column) string {
	if text, _ := s.group(c.Name); isGroup(c) {
		return schema.QuoteText(text)
	}
	return schema.Quote(c.Name)
}

// Selects returns the SQL for a list of columns and groups.
func (s *Shard) Selects(columns []schema.Column) string {
	return strings.Join(Map(columns, s.expression), ", ")
}

// LoadQuery selects the columns of the shard's template and then the payload, for the rows of some keys.
func (s *Shard) LoadQuery(t *Template, keys []Key, how Selection) (string, []any) {
	q := &statement{}
	q.WriteString("SELECT ")
	if len(t.Columns) > 0 {
		q.WriteString(s.Selects(t.Columns) + ", ")
	}
	q.WriteString(s.source.payload)
	for i := 0; how.Ranked && i < len(s.source.sortKeys); i++ {
		q.WriteString(", " + s.source.sortKeys[i].sql)
	}
	s.narrow(q, t, keys, how.Patch)
	if s.source.orderBy != "" && !how.Ranked {
		q.WriteString(" ORDER BY " + s.source.orderBy)
	}
	return q.String(), q.args
}

// narrow writes the FROM and WHERE that find the rows of keys.
func (s *Shard) narrow(q *statement, t *Template, keys []Key, patch bool) {
	q.WriteString(" FROM " + s.source.from + " WHERE ")
	if s.source.where != "" {
		q.WriteString("(" + s.source.where + "\n) AND ")
	}
	tuples := valuesOf(keys)
	if !patch {
		q.anyOf(t.matchers(), tuples)
		return
	}
	q.or(len(keys), func(i int) {
		q.equal(t.matchers(), tuples[i])
		q.WriteString(" AND ")
		members := keys[i].Rows.Members
		q.in(matcher{Column: s.source.member}, len(members), func(j int) cdc.Value { return members[j] })
	})
}

// PayloadQuery selects what goes into values, from every row.
func (s *Shard) PayloadQuery() string { return "SELECT " + s.source.payload + " FROM " + s.source.from }

// HasForeignRows reports whether the rule's query may give a key for which the table has no row.
func (s *Shard) HasForeignRows() bool {
	return s.source.foreignRows || s.IsMisfit() && s.spec.Query != "" && len(s.spec.DependsOn) > 0 && s.source.results == nil
}

// AllKeysQuery selects the key's columns from every row of the rule's query. It is "" if the table has all the keys.
func (s *Shard) AllKeysQuery() string {
	if !s.source.foreignRows || s.IsMisfit() {
		return ""
	}
	return "SELECT " + s.Selects(s.Templates[0].Columns) + " FROM " + s.source.from
}

// HoldsJSON reports whether a column of the payload is JSON.
func (s *Shard) HoldsJSON(column string) bool { return hasName(s.source.jsonColumns, column) }

// Ask is some keys to look for in one table.
type Ask struct {
	Shard *Shard
	Keys  []Key
}

// Existence says which rows of a table count.
type Existence struct {
	// Intact leaves out those in which a foreign key may have set a column to NULL.
	Intact bool
	// Any has one row of each table do.
	Any bool
}

// ExistsQuery selects the place of an ask and then a template's columns, from the rows that its table has for its keys.
// The tables are on one server, and have the same form of the template.
//
// Only keys are read through a UNION. It would give the payload of one table the names and types of another.
func ExistsQuery(t *Template, asks []Ask, how Existence) (string, []any) {
	q := &statement{}
	for i, ask := range asks {
		if i > 0 {
			q.WriteString(" UNION ALL ")
		}
		s := ask.Shard
		own := s.Template(t)
		q.WriteString("(SELECT " + strings.Join(append([]string{strconv.Itoa(i)}, Map(own.Columns, s.expression)...), ", "))
		q.WriteString(" FROM " + schema.QuoteTable(s.Definition.Table) + " WHERE ")
		if how.Intact {
			for _, column := range s.nulledColumns() {
				q.WriteString(schema.Quote(column) + " IS NOT NULL AND ")
			}
		}
		if q.anyOf(own.matchers(), valuesOf(ask.Keys)); how.Any || len(own.stored()) == 0 {
			q.WriteString(" LIMIT 1")
		}
		q.WriteString(")")
	}
	return q.String(), q.args
}

func valuesOf(keys []Key) [][]cdc.Value {
	return Map(keys, func(k Key) []cdc.Value { return k.Rows.Values })
}

// Shard returns the one whose table the trigger is on.
func (t *Trigger) Shard() *Shard { return t.shard }

// Reads names the table of RowsQuery, as [Lookup.Reads] would.
func (t *Trigger) Reads() string { return listed(t.table.Table) }

// RowsQuery selects, by primary key, the columns that lead to the key.
func (t *Trigger) RowsQuery(primaryKeys [][]cdc.Value) (string, []any) {
	var matchers []matcher
	for at, c := range columnsOf(t.table, t.table.PrimaryKey) {
		matchers = append(matchers, matcher{Column: c, at: at})
	}
	columns := slices.Clone(t.parameters)
	for i := range columns {
		if !isGroup(columns[i]) { // It may be a MERGE table, with other names.
			columns[i].Name = t.columns[i]
		}
	}
	q := &statement{}
	q.WriteString("SELECT " + t.shard.Selects(columns) + " FROM " + schema.QuoteTable(t.table.Table) + " WHERE ")
	q.anyOf(matchers, primaryKeys)
	return q.String(), q.args
}

// matcher compares a column with a parameter.
type matcher struct {
	schema.Column
	// at is the place of its value in a tuple.
	at int
	// fold is set where the key ignores case and the column's collation does not.
	fold bool
}

// matchers leaves out the groups, which have chosen the table.
func (t *Template) matchers() (all []matcher) {
	for at, c := range t.Columns {
		if !isGroup(c) {
			// A UUID is looked for in lower case, as frameworks store it, so that its index is used.
			all = append(all, matcher{Column: c, at: at, fold: t.Text.FoldsCase(c.Name) && !t.Text.IsUUID(c.Name) && c.Collation != "" && !c.CaseInsensitive()})
		}
	}
	return all
}

func (m matcher) wrap(operand string) string {
	if m.fold {
		return "LOWER(" + operand + ")"
	}
	return operand
}
