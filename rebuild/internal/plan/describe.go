package plan

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/sqltext"
)

// Cascade is a foreign key whose changes to Child the server does not log.
type Cascade struct {
	Parent, Child cdc.Table
	Sweeps        bool
}

// Statement is a query from one field of a rule, with made-up arguments.
type Statement struct {
	Field, SQL string
	Args       []any
}

// CaseInsensitive lists the key columns whose collation ignores case while a template keeps it.
func (b *Rule) CaseInsensitive() (columns []string) {
	for _, t := range b.Templates {
		for _, c := range t.Columns {
			if c.Type == schema.Text && c.CaseInsensitive() && !t.Text.FoldsCase(c.Name) && !hasName(columns, c.Name) {
				columns = append(columns, c.Name)
			}
		}
	}
	return columns
}

// Cascades tries each foreign key on a made-up change to its parent.
func (b *Rule) Cascades() (all []Cascade) {
	if b.logsCascades {
		return nil
	}
	heeding := *b
	heeding.IgnoreCascades = false
	for _, parent := range slices.SortedFunc(maps.Keys(b.cascades), func(x, y cdc.Table) int { return strings.Compare(x.String(), y.String()) }) {
		for _, key := range b.cascades[parent] {
			heeding.cascades = maps.Clone(b.cascades)
			heeding.cascades[parent] = []schema.ForeignKey{key}
			row := func(n string) []cdc.Value {
				return slices.Repeat([]cdc.Value{{Kind: cdc.Number, Data: n}}, len(key.ParentColumns))
			}
			w := &Work{Rule: &heeding}
			for _, op := range []cdc.Op{cdc.OpDelete, cdc.OpUpdate} {
				w.cascade(&cdc.Change{Op: op, Table: parent, Columns: key.ParentColumns, Changed: key.ParentColumns, Before: row("1"), After: row("2")}, nil)
			}
			all = append(all, Cascade{Parent: parent, Child: key.Child, Sweeps: len(w.Requests) > 0})
		}
	}
	return all
}

// Statements loads two keys: EXPLAIN of one that no row has leaves out the joins.
func (b *Rule) Statements() (all []Statement) {
	if b.Partial {
		return nil
	}
	if t := b.Templates[0]; b.Rebuilds() && (b.Loader == nil || b.ChecksRows()) && len(t.Columns) > 0 {
		keys := []Key{{Rows: &Rows{Values: sampleValues(t.Columns, 0)}}, {Rows: &Rows{Values: sampleValues(t.Columns, 1)}}}
		load := Statement{Field: "key"}
		if b.Query != "" {
			load.Field = "query"
		}
		load.SQL, load.Args = b.LoadQuery(keys, false)
		all = append(all, load)
	}
	triggers := slices.Concat(slices.Collect(maps.Values(b.triggers))...)
	for i, d := range b.DependsOn {
		text, _ := sqltext.Bind(d.Keys)
		at := slices.IndexFunc(triggers, func(t *Trigger) bool { return t.Lookup != nil && strings.HasPrefix(t.Lookup.From, "("+text+"\n)") })
		if at >= 0 {
			query, args := triggers[at].Lookup.Query([][]cdc.Value{sampleValues(triggers[at].Lookup.parameters, 0)})
			all = append(all, Statement{Field: dependencyField(i, "keys"), SQL: query, Args: args})
		}
	}
	return all
}

// SampleKey returns a made-up key of the rule's first template.
func (b *Rule) SampleKey() Key {
	t := b.Templates[0]
	values := sampleValues(t.Columns, 0)
	for i, c := range t.Columns {
		if t.Text.IsUUID(c.Name) {
			values[i] = cdc.Value{Kind: cdc.Binary, Data: strings.Repeat("1", 16)}
		}
	}
	name, _ := t.Render(values)
	return Key{name, &Rows{Values: values}}
}

func sampleValues(columns []schema.Column, n int) []cdc.Value {
	values := make([]cdc.Value, len(columns))
	for i, c := range columns {
		text := strconv.Itoa(n + 1)
		switch c.Type {
		case schema.Date, schema.DateTime, schema.Timestamp:
			text = fmt.Sprintf("2001-01-0%d", n+1)
		case schema.Enum, schema.Set:
			text = c.Labels[n%len(c.Labels)]
		case schema.Binary:
			text = strings.Repeat(text, max(1, c.Length))
		}
		values[i] = cdc.Value{Kind: c.Type.Kind(), Data: text}
	}
	return values
}
