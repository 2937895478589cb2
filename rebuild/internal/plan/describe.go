package plan

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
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
	Server     string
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
	heeding := *b
	heeding.IgnoreCascades = false
	places := map[[2]cdc.Table]int{}
	for _, s := range b.shards {
		for _, c := range s.unloggedCascades(&heeding) {
			if at, seen := places[[2]cdc.Table{c.Parent, c.Child}]; seen {
				all[at].Sweeps = all[at].Sweeps || c.Sweeps
			} else {
				places[[2]cdc.Table{c.Parent, c.Child}], all = len(all), append(all, c)
			}
		}
	}
	slices.SortStableFunc(all, func(x, y Cascade) int { return strings.Compare(x.Parent.String(), y.Parent.String()) })
	return all
}

func (s *Shard) unloggedCascades(rule *Rule) (all []Cascade) {
	if s.logsCascades {
		return nil
	}
	for parent, keys := range s.cascades {
		for _, key := range keys {
			one := *s
			one.cascades = maps.Clone(s.cascades)
			one.cascades[parent] = []schema.ForeignKey{key}
			row := func(n string) []cdc.Value {
				return slices.Repeat([]cdc.Value{{Kind: cdc.Number, Data: n}}, len(key.ParentColumns))
			}
			w := &Work{Rule: rule}
			for _, op := range []cdc.Op{cdc.OpDelete, cdc.OpUpdate} {
				w.cascade(&one, &cdc.Change{Op: op, Table: parent, Columns: key.ParentColumns, Changed: key.ParentColumns, Before: row("1"), After: row("2")}, nil)
			}
			all = append(all, Cascade{Parent: parent, Child: key.Child, Sweeps: len(w.Requests) > 0})
		}
	}
	return all
}

// Statements returns those of one table of each kind on each server.
func (b *Rule) Statements() (all []Statement) {
	seen := map[string]bool{}
	for _, s := range b.Shards {
		if kind := fmt.Sprint(s.ID.Server, s.Definition.Indexes); !b.Partial && s.Fits() && !seen[kind] {
			all, seen[kind] = append(all, b.statementsOf(s)...), true
		}
	}
	return all
}

// statementsOf loads two keys: EXPLAIN of one that no row has leaves out the joins.
func (b *Rule) statementsOf(s *Shard) (all []Statement) {
	if t := s.Templates[0]; b.Rebuilds() && (b.Loader == nil || b.ChecksRows()) && len(t.stored()) > 0 {
		keys := []Key{{Rows: &Rows{Values: sampleValues(t.Columns, 0)}}, {Rows: &Rows{Values: sampleValues(t.Columns, 1)}}}
		load := Statement{Field: "key", Server: s.ID.Server}
		if b.Query != "" {
			load.Field = "query"
		}
		load.SQL, load.Args = s.LoadQuery(t, keys, Selection{})
		all = append(all, load)
	}
	for set := 1; set < len(b.sets); set++ {
		at := slices.IndexFunc(b.shards, func(d *Shard) bool { return d.ID.Set == set && d.Fits() })
		if at < 0 {
			continue
		}
		if triggers, _ := Divide(b.shards[at].triggers, func(t *Trigger) bool { return t.way == byKeys }); len(triggers) > 0 {
			query, args := s.lookupFor(triggers[0]).Query(triggers[0], [][]cdc.Value{sampleValues(triggers[0].parameters, 0)})
			all = append(all, Statement{Field: dependencyField(set-1, "keys"), SQL: query, Args: args, Server: s.ID.Server})
		}
	}
	return all
}

// SampleKey returns a made-up key of the rule's first template.
func (b *Rule) SampleKey() Key {
	t := b.Templates[0]
	values := sampleValues(t.Columns, 0)
	for i, c := range t.Columns {
		if isGroup(c) {
			values[i].Data, _ = b.model.group(c.Name)
		} else if t.Text.IsUUID(c.Name) {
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
