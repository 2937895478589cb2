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

	// unsure has the names with a notice since they were last looked for. cursor is where they are next taken from, so that each has its turn.
	unsure btree.Set[string]
	cursor string
	// cleared has the hashes of the patterns whose names have been handed out to be deleted, each with the next to be taken.
	// queue lists them in order.
	cleared map[uint64]string
	queue   []uint64
}

func newNames(templates []*plan.Template) *names {
	less := func(a, b entry) bool { return a.pattern < b.pattern || a.pattern == b.pattern && a.name < b.name }
	return &names{templates: templates, seed: maphash.MakeSeed(), cleared: map[uint64]string{}, entries: btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})}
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

// each visits the names under a hash, from one on, until visit returns false.
func (n *names) each(hash uint64, from string, visit func(name string) bool) {
	n.entries.Ascend(entry{hash, from}, func(e entry) bool { return e.pattern == hash && visit(e.name) })
}

// find returns the names that match some patterns.
func (n *names) find(patterns []string) (found []string) {
	for _, pattern := range patterns {
		hash, before := maphash.String(n.seed, pattern), len(found)
		n.each(hash, "", func(name string) bool { found = append(found, name); return true })
		if _, queued := n.cleared[hash]; !queued && len(found) > before {
			n.cleared[hash], n.queue = "", append(n.queue, hash)
		}
	}
	return append(found, n.findUnlisted(patterns)...)
}

// findUnlisted searches the names that have too many patterns to be listed under each. They are in order, so a pattern's start narrows them down.
func (n *names) findUnlisted(patterns []string) (found []string) {
	hash, some := maphash.String(n.seed, keytmpl.AnyPattern), false
	if n.each(hash, "", func(string) bool { some = true; return false }); !some {
		return nil
	}
	set, encoding := keytmpl.NewPatternSet(patterns), n.templates[0].Text.Encoding()
	starts := plan.Map(patterns, func(pattern string) string { return keytmpl.Pieces(encoding.Glob(pattern))[0] })
	slices.Sort(starts)
	for _, start := range slices.Compact(starts) {
		n.each(hash, start, func(name string) bool {
			within := strings.HasPrefix(name, start)
			if text, _ := encoding.Text(name); within && set.Matches(text) {
				found = append(found, name)
			}
			return within
		})
	}
	return found
}

// takeCleared returns up to so many of the names that find has handed out, to be looked for in Redis.
func (n *names) takeCleared(most int) (taken []string) {
	for len(n.queue) > 0 && len(taken) < most {
		hash, done := n.queue[0], true
		n.each(hash, n.cleared[hash], func(name string) bool {
			if done = len(taken) < most; done {
				taken = append(taken, name)
			}
			n.cleared[hash] = name
			return done
		})
		if done {
			delete(n.cleared, hash)
			n.queue = n.queue[1:]
		}
	}
	slices.Sort(taken) // Passes that one reply wakes come in any order, and a simulated run must repeat.
	return n.forget(taken)
}

// takeUnsure is takeCleared for the names that have had a notice.
func (n *names) takeUnsure(most int) (taken []string) {
	for _, from := range []string{n.cursor, ""} {
		first := len(taken)
		n.unsure.Ascend(from, func(name string) bool {
			if len(taken) >= most {
				return false
			}
			taken, n.cursor = append(taken, name), name+"\x00"
			return true
		})
		n.forget(taken[first:])
	}
	return taken
}

// forget forgets the notices so far of some names, and returns them.
func (n *names) forget(taken []string) []string {
	for _, name := range taken {
		n.unsure.Delete(name)
	}
	return taken
}
