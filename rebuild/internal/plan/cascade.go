package plan

import (
	"fmt"
	"slices"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// cascadeStep is a foreign key already followed, and how. Following it again in that way would find nothing new.
type cascadeStep struct {
	key   *schema.ForeignKey
	op    cdc.Op
	known bool
}

// missesCascades reports whether the log lacks the rows that foreign keys changed along with a change.
func (s *Shard) missesCascades(c *cdc.Change) bool { return c.UnloggedCascades || !s.logsCascades }

// cascade dirties the keys of the rows that foreign keys changed, unlogged, along with a parent row.
func (w *Work) cascade(s *Shard, parent *cdc.Change, followed []cascadeStep) []cascadeStep {
	keys := s.cascades[parent.Table]
	for i := range keys {
		child, action, known := childChange(&keys[i], parent)
		step := cascadeStep{&keys[i], child.Op, known}
		if action == schema.NoAction || !known && slices.Contains(followed, step) {
			continue
		}
		for _, t := range s.triggersOn(child.Table) {
			if !t.notices(&child) {
				continue
			}
			if w.Commits.Note(&child); !w.row(t, &child) || t.spellingMayDiffer() {
				w.cascadeUnknown(t, &child, action)
			}
		}
		// Known values go round a cycle at most once for each way to get here; InnoDB stops at 15 steps too.
		if !slices.Contains(followed, step) {
			followed = w.cascade(s, &child, append(followed, step))
		}
	}
	return followed
}

// childChange makes the one change that stands for all of a parent row's children.
// Only the foreign key's columns have values in it, and known says whether they do.
func childChange(key *schema.ForeignKey, parent *cdc.Change) (child cdc.Change, action schema.Action, known bool) {
	switch {
	case parent.Op == cdc.OpDelete:
		action = key.OnDelete
	case parent.Op == cdc.OpUpdate && touches(parent, key.ParentColumns):
		action = key.OnUpdate
	}
	if action == schema.NoAction {
		return child, action, false
	}
	child = cdc.Change{Op: cdc.OpUpdate, Table: key.Child, Columns: key.Columns, Changed: key.Columns, Origin: parent.Origin}
	child.Before, known = pick(nil, parent, parent.Before, key.ParentColumns)
	switch {
	case slices.Contains(child.Before, cdc.Value{Kind: cdc.Null}):
		return child, schema.NoAction, known
	case action == schema.SetNull:
		child.After = slices.Repeat([]cdc.Value{{Kind: cdc.Null}}, len(key.Columns))
	case parent.Op == cdc.OpDelete:
		child.Op = cdc.OpDelete
	default:
		child.After, _ = pick(nil, parent, parent.After, key.ParentColumns)
	}
	return child, action, known
}

// spellingMayDiffer reports whether a child can match its parent and yet have another key, as "ABC" matches "abc".
func (t *Trigger) spellingMayDiffer() bool {
	return (t.way == directly || t.way == byTenant) && slices.ContainsFunc(t.stored(), func(name string) bool {
		c, _ := t.table.Column(name)
		return c.Type == schema.Text && c.CaseInsensitive() && (!t.shard.IsOwn() || !t.template.Text.FoldsCase(name))
	})
}

// cascadeUnknown asks for the lightest sweep that finds the keys of a cascade's rows.
func (w *Work) cascadeUnknown(t *Trigger, child *cdc.Change, action schema.Action) {
	b := w.Rule
	if b.IgnoreCascades {
		return
	}
	// A cleanup looks only at keys that are in Redis, so it will not do where keys may have to be made.
	onlyRemoves := t.shard.IsOwn() && child.Op == cdc.OpDelete && b.Query == ""
	makesKeys := b.Rebuild == Always && !onlyRemoves || b.Bloom != nil && t.shard.IsOwn() && child.Op == cdc.OpUpdate && action == schema.Cascade && touches(child, t.columns)
	// Without values to compare, a key is shown right by its one row being there, with its parent.
	showable := b.Rebuilds() || t.shard.IsOwn() && (child.Op == cdc.OpDelete || action == schema.SetNull)

	q := Request{
		Job: Cleanup, UnlessOlder: child.Origin.Time, After: child.Origin,
		Reason: fmt.Sprintf("a foreign key changed rows of %s that MySQL did not log", child.Table),
	}
	if !showable || makesKeys {
		q.Job, q.Scope = Sweep, b.scopeOf(t.shard.Groups)
	}
	w.Ask(q)
}

// nulledColumns lists the columns of the table that a foreign key may set to NULL unlogged.
func (s *Shard) nulledColumns() []string {
	var columns []string
	for _, keys := range s.cascades {
		for _, key := range keys {
			if key.Child == s.Definition.Table && (key.OnDelete == schema.SetNull || key.OnUpdate == schema.SetNull) {
				columns = append(columns, key.Columns...)
			}
		}
	}
	return columns
}
