// Package watchlist finds a table's place in a watch, by the name that one server's binlog gives it.
package watchlist

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/tablepattern"
)

// maxFound bounds the answers that are kept.
const maxFound = 1 << 16

// ErrPattern is wrapped by the error for an expression that does not compile.
var ErrPattern = errors.New("correct the pattern")

// Case is a server's lower_case_table_names.
type Case uint8

// The ways in which a server treats the case of names.
const (
	Exact Case = iota
	Lowered
	KeptButIgnored
)

// Entry is what a watch asks of one table. It must not be modified.
type Entry struct {
	// Table is spelt as the watch spells it, or else as the server does.
	Table   cdc.Table
	Columns []string
	// Matched says that only patterns apply to it.
	Matched bool
}

// List is a watch, and the tables that are known to match its patterns. It is not safe for concurrent use.
type List struct {
	names    Case
	watch    cdc.Watch
	plain    map[cdc.Table]cdc.Table // by key
	patterns []pattern
	// databases has the keys of the plain tables' databases.
	databases map[cdc.Table]bool
	found     map[cdc.Table]*Entry
	known     map[cdc.Table]cdc.Table // by key
	version   int
}

// pattern has one reading as written, and on a server that ignores case another that does too.
type pattern []*tablepattern.Pattern

// New returns the list of an empty watch.
func New(names Case) *List {
	return &List{names: names, found: map[cdc.Table]*Entry{}, known: map[cdc.Table]cdc.Table{}}
}

// Set replaces the watch. If the patterns are other ones than before, the known tables are to be listed again.
func (l *List) Set(watch cdc.Watch) (otherPatterns bool, err error) {
	var patterns []pattern
	plain, databases := map[cdc.Table]cdc.Table{}, map[cdc.Table]bool{}
	for table := range watch {
		if !table.IsPattern() {
			plain[l.Key(table)], databases[l.Key(cdc.Table{Database: table.Database})] = table, true
			continue
		}
		p, err := l.compile(table.Name)
		if err != nil {
			return false, err
		}
		patterns = append(patterns, p)
	}
	slices.SortFunc(patterns, func(a, b pattern) int { return cmp.Compare(a[0].String(), b[0].String()) })
	otherPatterns = !slices.EqualFunc(patterns, l.patterns, func(a, b pattern) bool { return a[0].String() == b[0].String() })
	l.watch, l.plain, l.databases, l.patterns = watch, plain, databases, patterns
	if otherPatterns {
		clear(l.known)
	}
	clear(l.found)
	l.version++
	return otherPatterns, nil
}

func (l *List) compile(expression string) (pattern, error) {
	exact, err := tablepattern.Compile(expression)
	if err != nil {
		return nil, fmt.Errorf("the pattern of tables %#q %w: %w", expression, err, ErrPattern)
	}
	if l.names != Exact {
		if folded, err := tablepattern.Compile("(?i)" + expression); err == nil {
			return pattern{exact, folded}, nil
		}
	}
	return pattern{exact}, nil
}

// Key returns the same for all spellings of a table that the server takes for one.
func (l *List) Key(t cdc.Table) cdc.Table {
	if l.names == Exact {
		return t
	}
	return cdc.Table{Database: strings.ToLower(t.Database), Name: strings.ToLower(t.Name)}
}

// FindBytes is Find for the names in an event. It allocates nothing for a name that it has met.
func (l *List) FindBytes(database, name []byte) *Entry {
	if e, ok := l.found[cdc.Table{Database: string(database), Name: string(name)}]; ok {
		return e
	}
	return l.Find(cdc.Table{Database: string(database), Name: string(name)})
}

// Find returns nil for a table that is not watched. The name alone decides, whether or not the table is known.
func (l *List) Find(t cdc.Table) *Entry {
	e, ok := l.found[t]
	if !ok {
		if len(l.found) == maxFound {
			clear(l.found)
		}
		e = l.resolve(t)
		l.found[t] = e
	}
	return e
}

func (l *List) resolve(t cdc.Table) *Entry {
	served := l.spell(t)
	e := &Entry{Table: served, Matched: true}
	all := cdc.Watch{}
	if plain, ok := l.plain[l.Key(t)]; ok {
		if _, exact := l.watch[t]; exact {
			plain = t
		}
		e.Table, e.Matched = plain, false
		all.Add(t, l.watch[plain]...)
	}
	for _, p := range l.patterns {
		if p.matches(served) {
			all.Add(t, l.watch[cdc.Matching(p[0].String())]...)
		}
	}
	if len(all) == 0 {
		return nil
	}
	e.Columns = all[t]
	return e
}

// spell returns a name as the server's catalog has it, as far as that is known.
func (l *List) spell(t cdc.Table) cdc.Table {
	if l.names == KeptButIgnored {
		return cmp.Or(l.known[l.Key(t)], t)
	}
	return l.Key(t)
}

func (p pattern) matches(t cdc.Table) bool {
	return slices.ContainsFunc(p, func(reading *tablepattern.Pattern) bool { return reading.Matches(t) })
}

// HasPatterns reports whether the watch has any.
func (l *List) HasPatterns() bool { return len(l.patterns) > 0 }

// MayMatchIn reports whether a pattern may match a table of a database, and returns its name as the server spells it.
func (l *List) MayMatchIn(database string) (string, bool) {
	database = l.spell(cdc.Table{Database: database}).Database
	for _, p := range l.patterns {
		for _, reading := range p {
			if _, ok := reading.MatchDatabase(database); ok {
				return database, true
			}
		}
	}
	return database, false
}

// MayWatchIn reports whether any table of a database is watched, or would be.
func (l *List) MayWatchIn(database string) bool {
	_, matches := l.MayMatchIn(database)
	return matches || l.databases[l.Key(cdc.Table{Database: database})]
}
