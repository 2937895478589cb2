package plan

import (
	"crypto/sha256"
	"fmt"
	"maps"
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

	source   source
	triggers map[cdc.Table][]*Trigger
	// cascades lists, by parent, the foreign keys through which rows change. logsCascades says that
	// the server logs those rows, except along with a change that says otherwise.
	cascades     map[cdc.Table][]schema.ForeignKey
	logsCascades bool
}

// Template is one of a rule's keys.
type Template struct {
	*keytmpl.Key
	Text    *keytmpl.Template
	Columns []schema.Column
}

// Loads reports whether dirty keys may be rebuilt now.
func (b *Rule) Loads() bool { return b.Rebuilds() && b.Broken == "" }

// Owns reports whether one of the rule's templates can make a key.
func (b *Rule) Owns(key string) bool {
	return slices.ContainsFunc(b.Templates, func(t *Template) bool { return t.Owns(key) })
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
	return key + ":" + strconv.Itoa(keytmpl.Shard(keytmpl.Text(member), b.Split))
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
func (b *Rule) SucceededBy(next *Rule, problems Problems) *Rule {
	if len(problems) > 0 {
		broken := *b
		broken.Broken = strings.TrimPrefix(problems[0].Message, fmt.Sprintf("rule %q: ", b.Name))
		return &broken
	}
	next.Former = b.Former
	if !next.hasTemplatesOf(b) {
		next.Former = b.Templates
	}
	return next
}

func (b *Rule) hasTemplatesOf(other *Rule) bool {
	return slices.EqualFunc(b.Templates, other.Templates, func(x, y *Template) bool { return reflect.DeepEqual(x.Columns, y.Columns) })
}

// Misses says why the rule may miss keys that it would have found as it was bound before, or returns "".
// Rules are bound to today's tables, while changes from before may be on their way or half handled.
func (b *Rule) Misses(old *Rule) (reason string) {
	for parent, keys := range old.cascades {
		for _, key := range keys {
			if !b.IgnoreCascades && !old.logsCascades && !slices.ContainsFunc(b.cascades[parent], func(k schema.ForeignKey) bool { return reflect.DeepEqual(k, key) }) {
				return "a foreign key of " + key.Child.String() + " changed, and may have changed rows before that"
			}
		}
	}
	if !b.hasTemplatesOf(old) {
		return "a column of the key changed"
	}
	return ""
}

// Fingerprint is stored, so a field added to Spec must leave it alone while that field is unset.
func (b *Rule) Fingerprint() (ofValues, ofIdentity string) {
	values := []string{
		b.Definition.String(), fmt.Sprintf("%q %q", b.Keys, b.Columns), b.Where, b.Type,
		b.Value, b.Member, b.Score, b.OrderBy, strconv.Itoa(b.Split), b.Query,
	}
	for _, d := range b.DependsOn {
		values = append(values, d.Table, d.Keys)
		for _, column := range slices.Sorted(maps.Keys(d.Map)) {
			values = append(values, column, d.Map[column])
		}
	}
	identity := append(slices.Clone(values), b.Rebuild, strconv.FormatBool(b.Bloom != nil))
	if b.Rebuild == Always {
		// Keys are renewed by the new TTL, so they must be loaded with it.
		identity = append(identity, b.TTL.String(), fmt.Sprint(b.Jitter))
	}
	if b.Bloom != nil && (b.source.foreignRows || b.Templates[0].HasSpellings()) {
		// A filter that an earlier release built lacks some of these keys.
		identity = append(identity, "every key")
	}
	return shortHash(values...), shortHash(identity...)
}

func shortHash(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:8])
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
