package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/keytmpl"
)

// Dirty returns the work that changes make, for each rule that has some.
func (p *Plan) Dirty(changes []cdc.Change) []*Work {
	var (
		works  []*Work
		byRule = map[*Rule]*Work{}
		table  cdc.Table
		routed []*Work
	)
	for i := range changes {
		c := &changes[i]
		if i == 0 || c.Table != table {
			table, routed = c.Table, routed[:0]
			for _, b := range p.concerned(table) {
				if byRule[b] == nil {
					byRule[b] = &Work{Rule: b}
					byRule[b].expect(runLength(changes[i:]))
					works = append(works, byRule[b])
				}
				routed = append(routed, byRule[b])
			}
		}
		for _, w := range routed {
			w.change(c)
		}
	}
	return slices.DeleteFunc(works, (*Work).isEmpty)
}

// runLength counts the changes before the first one to another table.
func runLength(changes []cdc.Change) (n int) {
	for n < len(changes) && changes[n].Table == changes[0].Table {
		n++
	}
	return n
}

func (w *Work) change(c *cdc.Change) {
	switch c.Op {
	case cdc.OpInsert, cdc.OpUpdate, cdc.OpDelete:
		for _, t := range w.Rule.triggers[c.Table] {
			if t.notices(c) && !w.row(t, c) {
				w.incomplete(t, c)
			}
		}
		if len(w.Rule.cascades) > 0 && w.Rule.missesCascades(c) {
			w.cascade(c, nil)
		}
	case cdc.OpSchema:
		// A parent's new shape changes no row of its children.
		triggers := w.Rule.triggers[c.Table]
		if (c.Table == (cdc.Table{}) || w.Rule.Partial && len(triggers) == 0) && touches(c, nil) ||
			slices.ContainsFunc(triggers, func(t *Trigger) bool { return touches(c, t.reads) }) {
			w.Ask(Request{Reason: c.Reason, Cause: cause(c.Origin), After: c.Origin})
		}
	default:
		if slices.Contains(w.Rule.unseen, c.Table) { // The rule is set aside, and its catch-up will be able to read more.
			return
		}
		if c.Table == (cdc.Table{}) || len(w.Rule.triggers[c.Table]) > 0 || !w.Rule.IgnoreCascades && w.Rule.missesCascades(c) {
			w.Ask(Request{Reason: c.Reason, After: c.Origin})
		}
	}
}

func cause(o cdc.Origin) string {
	if o.File == "" {
		return ""
	}
	return fmt.Sprintf("%s %s:%d", o.Server, o.File, o.Offset)
}

// touches reports whether an update or a schema change may have changed one of these columns. Nil means all.
func touches(c *cdc.Change, columns []string) bool {
	return c.Changed == nil || len(c.Changed) > 0 && (columns == nil || shareName(c.Changed, columns))
}

func (t *Trigger) notices(c *cdc.Change) bool {
	return c.Op != cdc.OpUpdate || t.uses == nil || touches(c, t.uses)
}

// row dirties the keys of a change's old and new row. It reports false if an image lacks a value that it needs.
func (w *Work) row(t *Trigger, c *cdc.Change) bool {
	var oldRoom, newRoom [4]cdc.Value
	before, beforeKnown := pick(oldRoom[:0], c, c.Before, t.columns)
	after, afterKnown := pick(newRoom[:0], c, c.After, t.columns)
	oldMember, newMember := value(c, c.Before, t.member), value(c, c.After, t.member)

	sameKey := c.Op == cdc.OpUpdate && slices.Equal(before, after)
	if c.Op != cdc.OpInsert && beforeKnown {
		w.values(t, before, oldMember, false)
	}
	if c.Op != cdc.OpDelete && afterKnown && (!sameKey || oldMember != newMember) {
		w.values(t, after, newMember, !sameKey)
	}
	return (beforeKnown || c.Op == cdc.OpInsert) && (afterKnown || c.Op == cdc.OpDelete)
}

func value(c *cdc.Change, row []cdc.Value, column string) cdc.Value {
	if column == "" {
		return cdc.Value{}
	}
	if i := c.Index(column); i >= 0 && i < len(row) {
		return row[i]
	}
	return cdc.Value{}
}

func pick(into []cdc.Value, c *cdc.Change, row []cdc.Value, columns []string) (values []cdc.Value, known bool) {
	known = true
	for _, column := range columns {
		v := value(c, row, column)
		into, known = append(into, v), known && v.Kind != cdc.Absent
	}
	return into, known
}

// values dirties the keys that follow from the values of a trigger's columns.
func (w *Work) values(t *Trigger, values []cdc.Value, member cdc.Value, isNew bool) {
	if t.Lookup != nil {
		w.Lookups.add(t, values)
		return
	}
	key, ok := t.template.Render(values)
	// Another table's column may hold what the key's own cannot.
	if !ok || !t.own && !t.template.Owns(w.Rule.anyKeyOf(t.template, key)) {
		return
	}
	isNew = isNew && t.own || !t.own && w.Rule.source.foreignRows
	w.addKey(t, key, values, member, isNew)
	for _, other := range t.template.Spellings(values) {
		w.addKey(t, other, nil, member, isNew)
	}
}

// anyKeyOf returns one of the keys that a template's result stands for.
func (b *Rule) anyKeyOf(t *Template, rendered string) string {
	if t.Text.Wildcard() {
		return b.KeyEncoding.Name(strings.Join(keytmpl.Pieces(rendered), ""))
	}
	return b.PartKey(rendered, cdc.Value{})
}

// addKey dirties one spelling of a key. Without its values it is only deleted.
func (w *Work) addKey(t *Trigger, key string, values []cdc.Value, member cdc.Value, isNew bool) {
	if t.template.Text.Wildcard() {
		w.Patterns.Add(Key{Name: key})
		return
	}
	w.AddRow(w.Rule, key, values, member, w.Rule.Rebuilds() && len(values) == len(t.template.Columns))
	if isNew && w.Rule.Bloom != nil {
		w.Added = append(w.Added, key)
	}
}

// incomplete deals with a change whose images lack a column that leads to the key.
// The new row can be read from the table. The old one is lost, unless those columns stayed the same.
func (w *Work) incomplete(t *Trigger, c *cdc.Change) {
	_, oldKnown := pick(nil, c, c.Before, t.columns)
	oldKnown = oldKnown || c.Op == cdc.OpInsert || c.Op == cdc.OpUpdate && !touches(c, t.columns)
	primaryKey, readable := pick(nil, c, c.After, t.table.PrimaryKey)
	if oldKnown && readable && len(primaryKey) > 0 {
		w.Unread.add(t, primaryKey)
		return
	}
	w.Ask(Request{
		Reason:      fmt.Sprintf("a change to %s lacks the columns that lead to its key", c.Table),
		UnlessOlder: c.Origin.Time, After: c.Origin,
	})
}
