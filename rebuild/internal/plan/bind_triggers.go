package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/sqltext"
	"github.com/rebuilder/rebuilder/internal/suggest"
)

// Trigger says how a changed row of one table leads to the keys of one template.
type Trigger struct {
	table    *schema.Table
	template *Template
	// own is set for the rule's own table, and not for a dependency.
	own bool
	// columns of the table give the template's values, or the lookup's parameters.
	columns []string
	// Lookup is nil where the columns give the key.
	Lookup *Lookup
	// member is the column that tells which member of a group the row is, if that is of use.
	member string
	// uses lists the columns whose change matters. Nil means all.
	uses []string
	// reads lists those whose definition matters. Nil means all.
	reads []string
}

// Lookup is a dependency's SELECT of the keys.
type Lookup struct {
	// From is the SELECT as a derived table.
	From string
	// Reads names its tables. It is the same for all lookups that read the same ones.
	Reads      string
	parameters []schema.Column
	// Results give the template's values, in its order.
	Results []schema.Column
}

func dependencyField(i int, field string) string { return fmt.Sprintf("depends_on[%d].%s", i, field) }

func (b *binder) bindTriggers(uses []string) {
	for _, t := range b.Templates {
		own := &Trigger{table: b.Definition, template: t, own: true, columns: t.Text.Columns(), uses: uses}
		if b.TracksMembers() {
			own.member = b.Member
		}
		b.addTrigger(own)
	}
	for i, table := range b.dependencies {
		switch d := b.DependsOn[i]; {
		case table == nil:
		case d.Keys != "":
			b.bindLookup(dependencyField(i, "keys"), table, d.Keys)
		default:
			b.bindMap(i, table, d.Map)
		}
	}
}

// bindReads finds, for each table, the columns that keys and values can depend on: those that the rule's SQL and fields may name.
func (b *binder) bindReads() {
	values := strings.Join([]string{b.Query, b.Where, b.OrderBy}, "\n;")
	payload := slices.DeleteFunc(append([]string{b.Member, b.Value, b.Score}, b.Columns...), func(name string) bool { return name == "" })
	names := append(sqltext.Names(values), payload...)
	for _, d := range b.DependsOn {
		names = append(names, sqltext.Names(d.Keys)...)
	}
	for table, triggers := range b.triggers {
		for _, t := range triggers {
			switch {
			case t.uses != nil:
				t.reads = t.uses
			case sqltext.ReadsAll(values, table.Name):
			// Nothing says what the application makes its value from.
			case b.Query == "" && (t.own && len(payload) == 0 || !t.own && !b.Compares()):
			default:
				t.reads = append(slices.Concat(t.columns, t.table.PrimaryKey), names...)
			}
		}
	}
}

// TracksMembers reports whether a changed row can be traced to one member, to be patched or to pick a split key's part.
// Floats and JSON are left out, since "member = ?" may miss their row.
func (b *Rule) TracksMembers() bool {
	c := b.source.member
	return b.Query == "" && !b.source.readsOtherRows && b.Member != "" && b.Type != List && (b.Rebuilds() || b.Split > 0) &&
		c.Type != schema.Float && c.Type != schema.Double && c.Type != schema.JSON
}

func (b *binder) addTrigger(t *Trigger) {
	b.triggers[t.table.Table] = append(b.triggers[t.table.Table], t)
	b.Need.Add(t.table.Table, t.columns...)
	if t.member != "" {
		b.Need.Add(t.table.Table, t.member)
	}
}

func (b *binder) bindMap(i int, table *schema.Table, columns map[string]string) {
	field, names := dependencyField(i, "map"), slices.Sorted(maps.Keys(columns))
	var keyColumns []string
	for _, t := range b.Templates {
		mapped := &Trigger{table: table, template: t}
		var sources []schema.Column
		for _, keyColumn := range t.Columns {
			keyColumns = append(keyColumns, keyColumn.Name)
			at := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, keyColumn.Name) })
			if at < 0 {
				b.report.add(dependencyField(i, "table"), "nothing says how a row of %s gives the key's {%s}; add map: {%[2]s: a column of %[1]s}, or keys", table.Table, keyColumn.Name)
				continue
			}
			if found, ok := b.findColumns(field, relationOf(table), columns[names[at]]); ok {
				b.checkAlike(field, found[0], keyColumn)
				mapped.columns, sources = append(mapped.columns, found[0].Name), append(sources, found[0])
			}
		}
		b.addTrigger(mapped)
		if len(sources) == len(t.Columns) && t.mayRespell(sources) {
			b.addTrigger(b.respelling(mapped, sources))
		}
	}
	for _, name := range names {
		if len(b.Templates) == len(b.Keys) && !hasName(keyColumns, name) {
			b.report.add(field, "the key has no {%s}%s; map goes from the key's columns to this table's", name, suggest.DidYouMean(name, keyColumns))
		}
	}
}

// mayRespell reports whether values of other columns can equal the key's own and yet give another key, as "abc" equals "ABC", and "007" 7.
func (t *Template) mayRespell(sources []schema.Column) bool {
	for i, c := range t.Columns {
		ignoresCase := c.CaseInsensitive() || sources[i].CaseInsensitive()
		if c.Type != sources[i].Type || c.Type == schema.Text && ignoresCase && !t.Text.FoldsCase(c.Name) {
			return true
		}
	}
	return false
}

// respelling returns the trigger that asks the rule's table how it spells a mapped row's key.
func (b *binder) respelling(mapped *Trigger, sources []schema.Column) *Trigger {
	columns := mapped.template.Columns
	conditions := Map(columns, func(c schema.Column) string { return schema.Quote(c.Name) + " = ?" })
	from := fmt.Sprintf("(SELECT %s FROM %s WHERE %s) AS t", quoteAll(ColumnNames(columns)), schema.QuoteTable(b.Definition.Table), strings.Join(conditions, " AND "))
	return &Trigger{table: mapped.table, template: mapped.template, columns: mapped.columns, Lookup: &Lookup{From: from, Reads: listed(b.Definition.Table), parameters: sources, Results: columns}}
}

// checkAlike refuses a column whose values would be spelt differently in a key.
func (b *binder) checkAlike(field string, c, keyColumn schema.Column) {
	isFloat := c.Type == schema.Float || c.Type == schema.Double || c.Type == schema.JSON
	if isFloat || (c.Type == schema.Binary) != (keyColumn.Type == schema.Binary) ||
		c.Type == keyColumn.Type && c.Type.Kind() == cdc.Text && c.Type != schema.Text && c.Scale != keyColumn.Scale {
		b.report.add(field, "column %q would not spell a key as %q does, since their types differ; use keys, and select %[2]q from %s", c.Name, keyColumn.Name, b.Definition.Table)
	}
}

func (b *binder) bindLookup(field string, table *schema.Table, text string) {
	query, names := sqltext.Bind(text)
	parameters, ok := b.findColumns(field, relationOf(table), names...)
	parsed, err := sqltext.ParseSelect(query, b.catalog.Database)
	if err != nil {
		b.report.add(field, "%v", err)
		return
	}
	if parsed.Limit {
		b.report.add(field, "a LIMIT would leave the other keys stale; remove it")
	}
	from := "(" + query + "\n) AS t"
	result, described := b.describe(field, "SELECT * FROM "+from, len(names), parsed.Tables...)
	if !described || !ok {
		return
	}
	columns := result.columns
	for _, t := range b.Templates {
		if len(t.Columns) == 0 {
			b.addTrigger(&Trigger{table: table, template: t})
			continue
		}
		// One column needs no name: SELECT product_id FROM stock gives {id}.
		results := columns
		if result.unknown {
			results = t.Columns
		} else if len(columns) > 1 || len(t.Columns) > 1 || len(b.Templates) > 1 {
			if results, ok = b.findColumns(field, result, t.Text.Columns()...); !ok {
				continue
			}
		}
		for i, c := range results {
			b.checkAlike(field, c, t.Columns[i])
		}
		b.addTrigger(&Trigger{table: table, template: t, columns: names, Lookup: &Lookup{From: from, Reads: listed(parsed.Tables...), parameters: parameters, Results: results}})
	}
}
