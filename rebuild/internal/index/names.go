package index

import (
	"hash/maphash"
	"slices"
	"strings"

	"github.com/tidwall/btree"

	"github.com/rebuilder/rebuilder/internal/keytmpl"
	"github.com/rebuilder/rebuilder/internal/tracking"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// entry lists a name under the hash of a pattern. Two patterns with one hash would only delete too much.
type entry struct {
	pattern uint64
	name    string
}

// names holds those of one rule that may have a value or a lock in Redis.
type names struct {
	templates []*plan.Template
	seed      maphash.Seed
	entries   *btree.BTreeG[entry]
	// count is that of the names, and bytes about the memory that they take.
	count, bytes int

	// unsure has the names with a notice since they were last looked for, and found those that have been handed out to be deleted.
	unsure, found btree.Set[string]
	// cursor is where the unsure names are next taken from, so that each has its turn.
	cursor string
}

func newNames(templates []*plan.Template) *names {
	less := func(a, b entry) bool { return a.pattern < b.pattern || a.pattern == b.pattern && a.name < b.name }
	return &names{templates: templates, seed: maphash.MakeSeed(), entries: btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})}
}

// entriesOf returns one for each way to split a name.
func (n *names) entriesOf(name string) (entries []entry) {
	for _, t := range n.templates {
		for _, pattern := range t.Patterns(name) {
			entries = append(entries, entry{maphash.String(n.seed, pattern), name})
		}
	}
	return entries
}

// add lists a name if it is the rule's, and reports whether it is new. After a notice, it may as well be gone.
func (n *names) add(name string, noticed bool) (isNew bool) {
	if !slices.ContainsFunc(n.templates, func(t *plan.Template) bool { return strings.HasPrefix(name, t.Text.Start()) }) || n.unsure.Contains(name) {
		return false
	}
	entries := n.entriesOf(name)
	if len(entries) == 0 {
		return false
	}
	listed, known := n.entries.Get(entries[0])
	if !known {
		listed.name = strings.Clone(name) // It may be part of a lock's.
		for _, e := range entries {
			n.entries.Set(entry{e.pattern, listed.name})
		}
		n.count, n.bytes = n.count+1, n.bytes+tracking.IndexBytes(name, len(entries))
	}
	if noticed {
		n.unsure.Insert(listed.name)
	}
	return !known
}

// drop removes a name that was taken and not found in Redis, unless a notice of it has come since.
func (n *names) drop(name string) {
	if n.unsure.Contains(name) {
		return
	}
	entries, listed := n.entriesOf(name), false
	for _, e := range entries {
		_, was := n.entries.Delete(e)
		listed = listed || was
	}
	if listed {
		n.count, n.bytes = n.count-1, n.bytes-tracking.IndexBytes(name, len(entries))
	}
}

// find returns the names under some patterns.
func (n *names) find(patterns []string) (found []string) {
	for _, pattern := range append(slices.Clip(patterns), keytmpl.AnyPattern) {
		hash := maphash.String(n.seed, pattern)
		n.entries.Ascend(entry{pattern: hash}, func(e entry) bool {
			if e.pattern == hash {
				found = append(found, e.name)
				n.found.Insert(e.name)
			}
			return e.pattern == hash
		})
	}
	return found
}

// take returns names to look for in Redis: all that find has handed out, and up to so many more of the unsure.
func (n *names) take(most int) (taken []string, spent int) {
	taken = n.found.Keys()
	n.found.Clear()
	for _, name := range taken {
		n.unsure.Delete(name)
	}
	found := len(taken)
	for _, from := range []string{n.cursor, ""} {
		first := len(taken)
		n.unsure.Ascend(from, func(name string) bool {
			if len(taken)-found >= most {
				return false
			}
			taken, n.cursor = append(taken, name), name+"\x00"
			return true
		})
		for _, name := range taken[first:] {
			n.unsure.Delete(name)
		}
	}
	return taken, len(taken) - found
}
