package plan

import (
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// bindMerges has writes through a MERGE table count for its parts, and the other way round. The log names only the table that was written to.
func (b *binder) bindMerges() {
	if !b.Definition.MayMerge() || len(b.triggers) == 0 {
		return
	}
	answer, _ := b.ask(b.set.field, Question{About: Merges, Name: b.Definition.Table})
	triggers := slices.Clone(b.triggers)
	for _, name := range answer.Tables {
		other, _ := b.ask(b.set.field, Question{About: Definition, Name: name})
		if other.Table == nil || len(other.Table.Columns) != len(b.Definition.Columns) { // Its rows cannot be read, and lead to a sweep.
			other.Table = &schema.Table{Table: name, Columns: b.Definition.Columns}
		}
		for _, t := range triggers {
			b.addTrigger(t.through(other.Table))
		}
	}
}

// through returns the trigger for a table with the same columns in the same order, which may have other names.
func (t *Trigger) through(table *schema.Table) *Trigger {
	rename := func(name string) string {
		if at := slices.IndexFunc(t.table.Columns, func(c schema.Column) bool { return strings.EqualFold(c.Name, name) }); at >= 0 {
			return table.Columns[at].Name
		}
		return name
	}
	other := *t
	other.table, other.columns, other.uses, other.member = table, Map(t.columns, rename), Map(t.uses, rename), rename(t.member)
	other.reads = Map(t.reads, rename)
	return &other
}

// bindCascades watches the parents whose changes can reach the rule's tables unlogged, however many steps away.
func (b *binder) bindCascades() {
	children := slices.Compact(Map(b.triggers, func(t *Trigger) cdc.Table { return t.table.Table }))
	for i := 0; i < len(children); i++ {
		answer, _ := b.ask(b.set.field, Question{About: Cascades, Name: children[i]})
		if b.logsCascades = answer.Logs; answer.Denied {
			b.unreadable(children[i])
		}
		for _, key := range answer.ForeignKeys {
			if b.cascades == nil {
				b.cascades = map[cdc.Table][]schema.ForeignKey{}
			}
			b.cascades[key.Parent] = append(b.cascades[key.Parent], key)
			b.watchTable(key.Parent, !answer.Logs, key.ParentColumns...)
			if !slices.Contains(children, key.Parent) {
				children = append(children, key.Parent)
			}
		}
	}
}

// unreadable deals with a table whose foreign keys the user may not see.
func (b *binder) unreadable(table cdc.Table) {
	if len(b.triggersOn(table)) == 0 {
		if !b.logsCascades && !b.IgnoreCascades {
			b.unseen = append(b.unseen, table)
			b.Trouble = Trouble{"a foreign key changes its rows from " + table.String() + ", which this user may not read", GrantFix}
		}
		return
	}
	if b.logsCascades {
		if answer, _ := b.ask(b.set.field, Question{About: ColumnNaming, Name: table}); answer.Exists || answer.Later {
			return
		}
	}
	b.mistake(b.set.field, true, "this user may SELECT only some columns of %s, so its changes cannot be read; run GRANT SELECT ON %s TO the user", table, schema.QuoteTable(table))
}
