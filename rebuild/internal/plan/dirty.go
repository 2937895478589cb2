package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/consistency"
	"github.com/rebuilder/rebuilder/internal/keytmpl"
)

// Dirty returns the work that the changes of a server make, for each rule that has some.
func (p *Plan) Dirty(server string, changes []cdc.Change) []*Work {
	var (
		works  []*Work
		byRule = make([]*Work, len(p.Rules))
		table  cdc.Table
		routes []route
	)
	for i := range changes {
		c := &changes[i]
		if i == 0 || c.Table != table {
			table, routes = c.Table, p.routesOf(Place{server, c.Table})
		}
		for at := range routes {
			r := &routes[at]
			if byRule[r.at] == nil {
				byRule[r.at] = &Work{Rule: p.Rules[r.at], Commits: consistency.Commits{Source: server}}
				byRule[r.at].expect(p.Rules[r.at].runLength(changes[i:]))
				works = append(works, byRule[r.at])
			}
			byRule[r.at].change(r, c)
		}
	}
	return slices.DeleteFunc(works, (*Work).isEmpty)
}

// runLength guesses how many of some changes concern the rule, as the first does. Those of its shards have the same columns.
func (b *Rule) runLength(changes []cdc.Change) (n int) {
	for n < len(changes) && (changes[n].Table == changes[0].Table || b.Sharded && slices.Equal(changes[n].Columns, changes[0].Columns)) {
		n++
	}
	return n
}

func (w *Work) change(r *route, c *cdc.Change) {
	if c.Op == cdc.OpInsert || c.Op == cdc.OpUpdate || c.Op == cdc.OpDelete {
		w.rowChange(r, c)
	} else {
		w.Commits.Note(c)
		for _, s := range r.shards {
			w.tableChange(s, c)
		}
	}
	if !r.unbound {
		return
	}
	w.Commits.Note(c)
	if c.Gone && w.Rule.Sharded {
		w.noteHidden(c.Table, false)
	} else if r.hidden && (c.Op != cdc.OpSchema || touches(c, nil) && !c.Empty) {
		w.noteHidden(c.Table, true)
	}
	switch q := (Request{Reason: c.Reason, After: c.Origin, Scope: r.scope}); c.Op {
	case cdc.OpSchema:
		if q.Cause = cause(c.Origin); touches(c, nil) && !w.joinsEmpty(c) {
			w.Ask(q)
		}
	case cdc.OpUnknown:
		if c.Table != (cdc.Table{}) {
			q.Reason = c.Table.String() + ": " + q.Reason
		}
		w.Ask(q)
	default:
		if w.Rule.Trouble == (Trouble{}) { // Otherwise its catch-up will know more.
			q.Reason = fmt.Sprintf("rows changed in %s, which is gone or cannot be read", c.Table)
			w.Ask(q)
		}
	}
}

// joinsEmpty reports whether a change adds a table to the rule, and no key.
func (w *Work) joinsEmpty(c *cdc.Change) bool {
	return c.Empty && w.Rule.Sharded && !w.Rule.HasKeysWithoutRows()
}

func (w *Work) rowChange(r *route, c *cdc.Change) {
	for _, t := range r.triggers {
		if !t.notices(c) {
			continue
		}
		if w.Commits.Note(c); !w.row(t, c) {
			w.incomplete(t, c)
		}
	}
	for _, s := range r.indirect {
		if len(s.cascades) > 0 && s.missesCascades(c) {
			w.cascade(s, c, nil)
		}
		// An own table without the key's columns has no keys. What such a dependency changes is unknown.
		if s.IsMisfit() && c.Table == s.Definition.Table && !w.Rule.Partial && (!s.IsOwn() || !s.IsKnown()) {
			w.Commits.Note(c)
			w.askFor(s, Request{Reason: s.Place().String() + " has changed, and does not fit the rule", After: c.Origin})
		}
	}
}

// tableChange is for a change that names no row.
func (w *Work) tableChange(s *Shard, c *cdc.Change) {
	itself := c.Table == s.Definition.Table
	switch c.Op {
	case cdc.OpSchema:
		// A parent's new shape changes no row of its children.
		triggers := s.triggersOn(c.Table)
		if !w.joinsEmpty(c) && (itself && len(triggers) == 0 && touches(c, nil) || slices.ContainsFunc(triggers, func(t *Trigger) bool { return touches(c, t.reads) })) {
			w.askFor(s, Request{Reason: c.Reason, Cause: cause(c.Origin), After: c.Origin})
		}
	default:
		if slices.Contains(s.unseen, c.Table) { // The rule is set aside, and its catch-up will be able to read more.
			return
		}
		if itself || len(s.triggersOn(c.Table)) > 0 || !w.Rule.IgnoreCascades && s.missesCascades(c) {
			w.askFor(s, Request{Reason: c.Reason, After: c.Origin})
		}
	}
}

// askFor asks for a sweep of the keys that a shard has a part in.
func (w *Work) askFor(s *Shard, q Request) {
	q.Scope = w.Rule.scopeOf(s.Groups)
	w.Ask(q)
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
	before, beforeKnown := t.pick(oldRoom[:0], c, c.Before)
	after, afterKnown := t.pick(newRoom[:0], c, c.After)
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

// pick returns the values of the trigger's columns in a row.
func (t *Trigger) pick(into []cdc.Value, c *cdc.Change, row []cdc.Value) (values []cdc.Value, known bool) {
	values, known = pick(into, c, row, t.columns)
	if t.fixed == nil {
		return values, known
	}
	for i, v := range t.fixed {
		values[i] = cmp.Or(v, values[i])
	}
	return values, !slices.Contains(values, cdc.Value{})
}

// values dirties the keys that follow from the values of a trigger's columns.
func (w *Work) values(t *Trigger, values []cdc.Value, member cdc.Value, isNew bool) {
	switch {
	case t.way != directly:
		w.Lookups.add(t, values)
	case t.own:
		w.addKeys(t.template, t.shard, values, member, isNew)
	default:
		var from *Shard
		if partners := w.Rule.partnersOf(t.shard); len(partners) == 1 {
			from = partners[0]
		}
		w.AddFound(t, from, values)
	}
}

// AddFound dirties the keys for the values of a dependency's template. From, if it is not nil, is likely to have their row.
func (w *Work) AddFound(t *Trigger, from *Shard, values []cdc.Value) {
	// Another table's column may hold what the key's own cannot.
	key, ok := t.template.Render(values)
	if name := w.Rule.anyKeyOf(t.template, key); ok && (t.template.Owns(name) || ownedBy(w.Rule.Variants, name)) {
		w.addKeys(t.template, from, values, cdc.Value{}, w.Rule.hasForeignRows())
	}
}

// addKeys dirties every spelling of a key.
func (w *Work) addKeys(t *Template, from *Shard, values []cdc.Value, member cdc.Value, isNew bool) {
	key, ok := t.Render(values)
	if !ok {
		return
	}
	w.addKey(t, key, values, from, member, isNew)
	for _, other := range t.Spellings(values) {
		w.addKey(t, other, nil, nil, member, isNew)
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
func (w *Work) addKey(t *Template, key string, values []cdc.Value, from *Shard, member cdc.Value, isNew bool) {
	if t.Text.Wildcard() {
		w.Patterns.Add(Key{Name: key})
		return
	}
	w.addRows(w.Rule, key, values, from, member, w.Rule.Rebuilds() && len(values) == len(t.Columns))
	if isNew && w.Rule.Bloom != nil {
		w.Added = append(w.Added, key)
	}
}

// incomplete deals with a change whose images lack a column that leads to the key.
// The new row can be read from the table. The old one is lost, unless those columns stayed the same.
func (w *Work) incomplete(t *Trigger, c *cdc.Change) {
	_, oldKnown := t.pick(nil, c, c.Before)
	oldKnown = oldKnown || c.Op == cdc.OpInsert || c.Op == cdc.OpUpdate && !touches(c, t.stored())
	primaryKey, readable := pick(nil, c, c.After, t.table.PrimaryKey)
	if oldKnown && readable && len(primaryKey) > 0 {
		w.Unread.add(t, primaryKey)
		return
	}
	w.askFor(t.shard, Request{
		Reason:      fmt.Sprintf("a change to %s lacks the columns that lead to its key", c.Table),
		UnlessOlder: c.Origin.Time, After: c.Origin,
	})
}
