package watchlist

import (
	"cmp"
	"slices"

	"github.com/rebuilder/rebuilder/cdc"
)

// Listed replaces the known tables with those of a listing that match.
func (l *List) Listed(tables []cdc.Table) {
	clear(l.known)
	clear(l.found)
	l.version++
	for _, t := range tables {
		l.Add(t)
	}
}

// Add says that a table exists. It is known from then on, if it matches a pattern.
func (l *List) Add(t cdc.Table) {
	if _, ok := l.known[l.Key(t)]; ok {
		return
	}
	if t = l.spell(t); slices.ContainsFunc(l.patterns, func(p pattern) bool { return p.matches(t) }) {
		l.known[l.Key(t)] = t
		l.changed()
	}
}

// Remove says that a table is gone.
func (l *List) Remove(t cdc.Table) {
	if _, ok := l.known[l.Key(t)]; ok {
		delete(l.known, l.Key(t))
		l.changed()
	}
}

func (l *List) changed() {
	if l.version++; l.names == KeptButIgnored { // A known table has its own spelling.
		clear(l.found)
	}
}

// Has reports whether the watch names a table, or it is known.
func (l *List) Has(t cdc.Table) bool {
	_, plain := l.plain[l.Key(t)]
	_, known := l.known[l.Key(t)]
	return plain || known
}

// Version changes whenever the answer of Tables may.
func (l *List) Version() int { return l.version }

// Tables returns, in order, those that a filter keeps of the tables that the watch names and the known ones. A nil filter keeps all.
func (l *List) Tables(keep func(cdc.Table) bool) (tables []cdc.Table) {
	for t := range l.watch {
		if !t.IsPattern() && (keep == nil || keep(t)) {
			tables = append(tables, t)
		}
	}
	for key, t := range l.known {
		if keep != nil && !keep(t) {
			continue
		}
		if _, plain := l.plain[key]; !plain {
			tables = append(tables, t)
		}
	}
	slices.SortFunc(tables, func(a, b cdc.Table) int {
		return cmp.Or(cmp.Compare(a.Database, b.Database), cmp.Compare(a.Name, b.Name))
	})
	return tables
}
