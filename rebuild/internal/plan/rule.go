package plan

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/keytmpl"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// Rule is a spec bound to its tables as they were at one time. It never changes.
type Rule struct {
	Spec
	// Index is the rule's place in its plan.
	Index      int
	Definition *schema.Table
	// Former are the templates before their columns last changed type. Sweeps remove their keys too.
	Templates, Former []*Template
	// Watch is what a source is asked for, and Need the part that it must deliver.
	// The rest are the parents on a server that logs cascades, which earlier releases did not publish.
	Watch, Need cdc.Watch
	// Broken says why the rule no longer fits its tables. The rest is then from when it last did.
	Broken string
	// Trouble, unless it is zero, is why the rule's keys cannot all be known for now.
	Trouble Trouble
	// Partial says that the rule has not fitted its tables yet, or has not been checked. It may lack Templates, and runs no query.
	Partial bool
	// Mistakes are what keeps a Partial rule from fitting.
	Mistakes Problems

	// outdone says that an earlier binding, if it was whole, is better than this one.
	outdone bool
	// database is that of tables which are named without one.
	database string
	source   source
	triggers map[cdc.Table][]*Trigger
	// cascades lists, by parent, the foreign keys through which rows change. logsCascades says that
	// the server logs those rows, except along with a change that says otherwise.
	cascades     map[cdc.Table][]schema.ForeignKey
	logsCascades bool
	// unseen lists the parents that the user may not read.
	unseen []cdc.Table
}

// Trouble is a cause for which a rule is set aside, and its fix.
type Trouble struct{ Problem, Fix string }

// Template is one of a rule's keys.
type Template struct {
	*keytmpl.Key
	Text    *keytmpl.Template
	Columns []schema.Column
}

// Loads reports whether dirty keys may be rebuilt now.
func (b *Rule) Loads() bool { return b.Rebuilds() && b.Fits() }

// Fits reports whether the rule's queries can be run.
func (b *Rule) Fits() bool { return b.Broken == "" && !b.Partial }

// ChecksRows reports whether a loader is asked only for the keys that MySQL has a row for. The application knows nothing of
// the rule's where, and a collation may find it the row of another key, whose changes would then miss this one.
// Even a binary collation may ignore spaces at the end.
func (b *Rule) ChecksRows() bool {
	t := b.Templates[0]
	return b.Where != "" || slices.ContainsFunc(t.Columns, func(c schema.Column) bool { return c.Type == schema.Text && !t.Text.IsUUID(c.Name) })
}

// HasTemplates reports whether the rule can tell its keys from others. Without its table, it cannot.
func (b *Rule) HasTemplates() bool { return len(b.Templates) == len(b.Keys) }

// Owns reports whether one of the rule's templates can make a key.
func (b *Rule) Owns(key string) bool {
	return slices.ContainsFunc(b.Templates, func(t *Template) bool { return t.Owns(key) })
}

// Wildcards returns the rule's templates that have a *, which are known even without its table.
func (r Spec) Wildcards() (templates []*keytmpl.Template) {
	for _, text := range r.Keys {
		if t, err := r.KeyEncoding.Parse(text); err == nil && t.Wildcard() {
			templates = append(templates, t)
		}
	}
	return templates
}

// BoundWildcards returns those of Templates that have a *.
func (b *Rule) BoundWildcards() []*Template {
	wildcards, _ := Divide(b.Templates, func(t *Template) bool { return t.Text.Wildcard() })
	return wildcards
}

// IsRowKey reports whether each key of a template stands for exactly one row.
func (b *Rule) IsRowKey(t *Template) bool {
	return !t.Text.Wildcard() && b.Split == 0 && len(t.Columns) > 0 && b.isUnique(t.Text.Columns())
}

// isUnique reports whether no two rows of the rule's table have the same values in these columns.
func (b *Rule) isUnique(columns []string) bool {
	return slices.ContainsFunc(b.Definition.Unique, func(unique []string) bool { return hasAll(columns, unique) })
}

// PartKey names the part of a split key that holds a member. An unsplit key is its own only part.
func (b *Rule) PartKey(key string, member cdc.Value) string {
	if b.Split == 0 {
		return key
	}
	return b.part(key, keytmpl.Shard(keytmpl.Text(member), b.Split))
}

func (b *Rule) part(key string, n int) string {
	return b.KeyEncoding.Name(b.Text(key) + ":" + strconv.Itoa(n))
}

// wholeOf is the inverse of part.
func (b *Rule) wholeOf(part string) string {
	text := b.Text(part)
	return b.KeyEncoding.Name(text[:strings.LastIndexByte(text, ':')])
}

// Overlaps refuses keys that two rules own, where one would overwrite what the other means.
func (b *Rule) Overlaps(earlier []*Rule) Problems {
	report := &reporter{index: b.Index, name: b.Name}
	for _, other := range earlier {
		if !b.Rebuilds() && !other.Rebuilds() {
			continue
		}
		for _, mine := range b.Templates {
			for _, theirs := range other.Templates {
				if mine.Overlaps(theirs.Key) {
					report.add("key", "key %q can match the same keys as %q of rule %q, and one of the two rebuilds them; give each its own prefix",
						mine.Text, theirs.Text, other.Name)
				}
			}
		}
	}
	return report.problems
}

// SucceededBy returns the rule to use once it has been bound again.
func (b *Rule) SucceededBy(next *Rule) *Rule {
	if next.outdone && !b.Partial {
		kept := *b
		if next.Broken == "" {
			kept.Trouble = next.Trouble
		} else if kept.Broken = next.Broken; len(b.unseen) == 0 {
			kept.Trouble = Trouble{}
		}
		return &kept
	}
	next.Former = b.Former
	if b.HasTemplates() && !next.hasTemplatesOf(b, func(x, y schema.Column) bool { return reflect.DeepEqual(x, y) }) {
		next.Former = b.Templates
	}
	return next
}

func (b *Rule) hasTemplatesOf(old *Rule, alike func(column, was schema.Column) bool) bool {
	return slices.EqualFunc(b.Templates, old.Templates, func(x, y *Template) bool { return slices.EqualFunc(x.Columns, y.Columns, alike) })
}

// spellsAs reports whether a column gives the keys that it did before. Whether its values are the same is for the reader to say.
func spellsAs(c, was schema.Column) bool {
	return c.Type == was.Type && c.Collation == was.Collation && c.Length == was.Length && c.Scale == was.Scale && c.Zerofill == was.Zerofill &&
		slices.Equal(c.Labels[:min(len(c.Labels), len(was.Labels))], was.Labels)
}

// Misses says why the rule may miss keys that it would have found as it was bound before, or returns "".
// Rules are bound to today's tables, while changes from before may be on their way or half handled.
func (b *Rule) Misses(old *Rule) (reason string) {
	if b.Partial && b.outdone { // It is set aside, and shows nothing of its tables.
		return ""
	}
	for parent, keys := range old.cascades {
		for _, key := range keys {
			if !b.IgnoreCascades && !old.logsCascades && !slices.ContainsFunc(b.cascades[parent], func(k schema.ForeignKey) bool { return reflect.DeepEqual(k, key) }) {
				return "a foreign key of " + key.Child.String() + " changed, and may have changed rows before that"
			}
		}
	}
	if old.HasTemplates() && !b.hasTemplatesOf(old, spellsAs) {
		return "a column of the key changed"
	}
	return ""
}

// hasName ignores case, as MySQL does in the names of columns.
func hasName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(n, name) })
}

func hasAll(names, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(name string) bool { return !hasName(names, name) })
}

func shareName(a, b []string) bool {
	return slices.ContainsFunc(a, func(name string) bool { return hasName(b, name) })
}

func columnsOf(t *schema.Table, names []string) []schema.Column {
	return Map(names, func(name string) schema.Column { c, _ := t.Column(name); return c })
}

// ColumnNames returns the names of columns.
func ColumnNames(columns []schema.Column) []string {
	return Map(columns, func(c schema.Column) string { return c.Name })
}
