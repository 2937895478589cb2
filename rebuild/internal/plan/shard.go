package plan

import (
	"reflect"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/sqltext"
	"github.com/rebuilder/rebuilder/internal/tablepattern"
)

// Shard is one table of a rule or of a dependency, bound as it was at one time. It never changes.
type Shard struct {
	// ID has the table as it was asked for, and Definition as the server spells it. That has no columns if it could not be read.
	ID         ShardID
	Definition *schema.Table
	Groups     tablepattern.Groups
	// Missing says that there is no such table.
	Missing bool
	// Hidden says that a table which matches counts as Missing, since MySQL will not tell the user of it.
	Hidden bool
	fit
	// Templates have the types of this table's columns. Those of a dependency are the rule's.
	Templates []*Template

	spec    *Spec
	matched bool
	// watch is what a source is asked for, and need the part that it must deliver.
	// The rest are the parents on a server that logs cascades, which earlier releases did not publish.
	watch, need cdc.Watch
	// watched lists the tables whose changes concern it, and read those that its SQL reads.
	watched, read []cdc.Table
	source        source
	triggers      []*Trigger
	lookups       []*Lookup
	// cascades lists, by parent, the foreign keys through which rows change. logsCascades says that
	// the server logs those rows, except along with a change that says otherwise.
	cascades     map[cdc.Table][]schema.ForeignKey
	logsCascades bool
	// unseen lists the parents that the user may not read.
	unseen []cdc.Table
}

// fit says how well a shard, or a whole rule, fits its tables.
type fit struct {
	// Broken says why it no longer does. The rest of a rule is then from when it last did.
	Broken string
	// Trouble, unless it is zero, is why its keys cannot all be known for now.
	Trouble Trouble
	// Partial says that it has not fitted yet, or has not been checked. It may lack Templates, and runs no query.
	Partial bool
	// Mistakes are what keeps a Partial one from fitting.
	Mistakes Problems
	// outdone says that an earlier binding, if it was whole, is better than this one.
	outdone bool
}

// Fits reports whether its queries can be run.
func (f *fit) Fits() bool { return f.Broken == "" && !f.Partial }

// Place returns where the table is, as the server spells it.
func (s *Shard) Place() Place { return Place{s.ID.Server, s.Definition.Table} }

// IsOwn reports whether it has some of the rule's rows, and is not a dependency.
func (s *Shard) IsOwn() bool { return s.ID.Set == 0 }

// IsMatched reports whether it is the rule's only because it matches a pattern.
func (s *Shard) IsMatched() bool { return s.matched }

// Lags reports whether it is a dependency that was bound to other templates than those of a model.
func (s *Shard) Lags(model *Shard) bool {
	return !s.IsOwn() && s.IsKnown() && model != nil && model.IsKnown() && !slices.Equal(s.Templates, model.Templates)
}

// IsMisfit reports whether the table cannot serve the rule until somebody changes it, or the user's grants.
func (s *Shard) IsMisfit() bool { return len(s.Mistakes) > 0 }

// Problem says what is wrong with a misfit.
func (s *Shard) Problem() string { return s.Trouble.Problem }

// IsKnown reports whether the table's definition could be read.
func (s *Shard) IsKnown() bool { return len(s.Definition.Columns) > 0 }

// Concerns reports whether DDL on a table may change how the shard is bound. Case is ignored, as a server may do.
func (s *Shard) Concerns(changed cdc.Table) bool {
	is := func(t cdc.Table) bool {
		return strings.EqualFold(t.Database, changed.Database) && (changed.IsDatabase() || strings.EqualFold(t.Name, changed.Name))
	}
	return slices.ContainsFunc(s.watched, is) || slices.ContainsFunc(s.read, is)
}

// Fill puts the table, its database and its groups in place of their placeholders in some SQL.
func (s *Shard) Fill(sql string) string {
	if !s.matched || !s.IsOwn() || !strings.Contains(sql, "{") {
		return sql
	}
	return sqltext.Fill(sql, s.Definition.Table, s.Groups)
}

// Template returns the shard's own form of one of its rule's, or nil if the table lacks a column for it.
func (s *Shard) Template(t *Template) *Template {
	if at := slices.IndexFunc(s.Templates, func(own *Template) bool { return own.index == t.index }); at >= 0 {
		return s.Templates[at]
	}
	return nil
}

// group returns the text of a named group. Like the name of a column, its name ignores case.
func (s *Shard) group(name string) (text string, ok bool) { return groupIn(s.Groups, name) }

func groupIn(groups tablepattern.Groups, name string) (text string, ok bool) {
	for have, text := range groups {
		if strings.EqualFold(have, name) {
			return text, true
		}
	}
	return "", false
}

// triggersOn returns those for the changes of a table.
func (s *Shard) triggersOn(table cdc.Table) []*Trigger {
	_, on := Divide(s.triggers, func(t *Trigger) bool { return t.table.Table != table })
	return on
}

// isUnique reports whether no two rows of the table have the same values in these columns.
func (s *Shard) isUnique(columns []string) bool {
	return slices.ContainsFunc(s.Definition.Unique, func(unique []string) bool { return hasAll(columns, unique) })
}

// SucceededBy returns the shard to use once it has been bound again, while the rule's other tables go on.
func (s *Shard) SucceededBy(next *Shard) *Shard {
	if s == nil || s.Partial || !next.outdone || next.IsMisfit() {
		return next
	}
	kept := *s
	kept.Trouble = next.Trouble
	return &kept
}

// misses says why the shard may miss keys that it would have found as it was bound before, or returns "".
func (s *Shard) misses(old *Shard) (reason string) {
	for parent, keys := range old.cascades {
		for _, key := range keys {
			if !s.spec.IgnoreCascades && !old.logsCascades && !slices.ContainsFunc(s.cascades[parent], func(k schema.ForeignKey) bool { return reflect.DeepEqual(k, key) }) {
				return "a foreign key of " + key.Child.String() + " changed, and may have changed rows before that"
			}
		}
	}
	if s.IsOwn() && len(old.Templates) == len(s.spec.Keys) && !sameTemplates(s.Templates, old.Templates, spellsAs) {
		return "a column of the key changed"
	}
	return ""
}

func sameTemplates(a, b []*Template, alike func(column, was schema.Column) bool) bool {
	return slices.EqualFunc(a, b, func(x, y *Template) bool { return slices.EqualFunc(x.Columns, y.Columns, alike) })
}

// spellsAs reports whether a column gives the keys that it did before. Whether its values are the same is for the reader to say.
func spellsAs(c, was schema.Column) bool {
	return c.Type == was.Type && c.Collation == was.Collation && c.Length == was.Length && c.Scale == was.Scale && c.Zerofill == was.Zerofill &&
		slices.Equal(c.Labels[:min(len(c.Labels), len(was.Labels))], was.Labels)
}
