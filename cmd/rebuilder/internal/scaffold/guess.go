package scaffold

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/display"
	"github.com/rebuilder/rebuilder/internal/keytmpl"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// guess reads a family of keys as made from some columns of a table. With no table, nothing fits.
type guess struct {
	*family
	table   *schema.Table
	columns []schema.Column
	// shards, if set, are the tables of which table is one. The keys name them by the groups, or begin with the name of their tenant.
	shards *shards
	groups []group
	tenant string
	// wider is the same guess over look-alike databases, for which nothing spoke.
	wider *guess
	// named is where the key names the table, and whole says that it does so in full.
	named run
	whole bool
	// explained marks the key's words that name the table or a column.
	explained []bool
	// labelled counts the columns that the key names.
	labelled int

	// key is for the keys' text, which Redis holds in the encoding.
	encoding keytmpl.Encoding
	key      *template
	finds
	unindexed bool
	stored    stored
	doubts    []string
	// merged has the patterns of the families that its * was made for.
	merged []string
}

// namesTable finds a table's name in a key, if need be without a prefix such as wp_ or tbl_.
func (f *family) namesTable(table string) (at run, whole, ok bool) {
	name := wordsOf(table)
	if at, ok = findRun(f.words, name); ok || len(name) < 2 {
		return at, true, ok
	}
	at, ok = findRun(f.words, name[1:])
	return at, false, ok && !neutral.MatchString(strings.Join(name[1:], ""))
}

// columnChoices lists the beginnings of a table's indexes that could fill some holes, and last of all no column.
func columnChoices(table *schema.Table, holes int) (choices [][]string) {
	add := func(names []string) {
		if !slices.ContainsFunc(choices, func(c []string) bool { return slices.Equal(c, names) }) {
			choices = append(choices, names)
		}
	}
	for _, index := range slices.Concat(table.Unique, table.Indexes) {
		for n := min(holes, len(index)); n > 0; n-- {
			if add(index[:n]); n == 2 {
				add([]string{index[1], index[0]})
			}
		}
	}
	return append(choices, nil)
}

func (g *guess) explain() {
	g.explained = make([]bool, len(g.words))
	mark := func(r run) {
		for i := r.start; i < r.end; i++ {
			g.explained[i] = true
		}
	}
	mark(g.named)
	mark(run{0, len(wordsOf(g.tenant))})
	for _, group := range g.groups { // The word before one says what it is.
		mark(run{max(0, group.wordsBefore-1), group.wordsBefore})
	}
	for hole, column := range g.columns {
		if at, ok := g.label(hole, column.Name); ok {
			mark(at)
			g.labelled++
		}
	}
}

// label finds the words that name a hole's column: after the table's name, or straight before a hole that
// the table's name follows. In shop:product:{n}, "shop" does not mean products.shop_id.
func (g *guess) label(hole int, column string) (run, bool) {
	name := slices.DeleteFunc(wordsOf(column), func(w string) bool { return w == "id" })
	at, ok := findRun(g.words[:g.wordsBefore[hole]], name)
	return at, ok && (at.start >= g.named.end || at.end == g.wordsBefore[hole] && at.end < g.named.end)
}

// unindexedChoices lists the columns that the key names for its one hole, and that begin no index.
func (g *guess) unindexedChoices() (choices [][]string) {
	for _, c := range g.table.Columns {
		if len(g.wordsBefore) == 1 && !isIndexed(g.table, []string{c.Name}) {
			if _, ok := g.label(0, c.Name); ok {
				choices = append(choices, []string{c.Name})
			}
		}
	}
	return choices
}

func isIndexed(table *schema.Table, columns []string) bool {
	return slices.ContainsFunc(columnChoices(table, len(columns)), func(c []string) bool { return slices.Equal(c, columns) })
}

// unexplained returns the telling words that name neither the table nor a column: those before the first that does, and the rest.
func (g *guess) unexplained() (prefix, rest []string) {
	first := slices.Index(g.explained, true)
	for i, w := range g.words {
		switch {
		case g.explained[i] || neutral.MatchString(w) || paging.MatchString(w):
		case i < first:
			prefix = append(prefix, w)
		default:
			rest = append(rest, w)
		}
	}
	return prefix, rest
}

func (g *guess) verified() bool { return 2*g.hits >= len(g.samples) }

func (g *guess) columnNames() (names []string) {
	for _, c := range g.columns {
		names = append(names, c.Name)
	}
	return names
}

func (g *guess) covers(index []string) bool {
	names := g.columnNames()
	return len(index) > 0 && !slices.ContainsFunc(index, func(name string) bool { return !slices.Contains(names, name) })
}

func (g *guess) isPrimary() bool { return g.covers(g.table.PrimaryKey) }
func (g *guess) isUnique() bool  { return slices.ContainsFunc(g.table.Unique, g.covers) }

// compare is positive if g is the likelier guess. Names count for most, since any table has the ids 1, 2 and 3.
func (g *guess) compare(other *guess) int { return slices.Compare(g.scores(), other.scores()) }

// isTiedWith reports whether only the number of rows found speaks against another guess.
func (g *guess) isTiedWith(other *guess) bool {
	// Rows do tell which part of the tables' names a hole has. If two parts fit the same hole, either will do.
	if len(g.groups) > 0 && len(other.groups) > 0 && g.shards == other.shards && slices.Equal(g.columnNames(), other.columnNames()) &&
		(other.hits < g.hits || slices.EqualFunc(g.texts, other.texts, slices.Equal)) {
		return false
	}
	mine, theirs := g.scores(), other.scores()
	return slices.Equal(mine[:len(mine)-1], theirs[:len(theirs)-1])
}

func (g *guess) scores() []int {
	return []int{
		count(g.explained...), g.named.end, g.labelled, count(g.verified()), len(g.columns) + len(g.groups), count(g.whole),
		count(g.isUnique() != g.stored.group), count(g.isPrimary()), g.hits,
	}
}

func count(conditions ...bool) (n int) {
	for _, holds := range conditions {
		if holds {
			n++
		}
	}
	return n
}

func (g *guess) name() string {
	name := g.table.Name
	if g.shards != nil {
		name = strings.TrimSpace(g.tenant + " " + g.shards.stem())
	}
	if len(g.columns) == 0 || g.isPrimary() {
		return name
	}
	return name + "_by_" + strings.Join(g.columnNames(), "_")
}

// source names the table and columns for people.
func (g *guess) source() string {
	name := g.table.Name
	if g.shards != nil {
		name = g.shards.String()
	}
	return display.Key(name + "(" + strings.Join(g.columnNames(), ",") + ")")
}

func (g *guess) evidence() string {
	text := fmt.Sprintf("%d sampled, such as %s", g.keys, display.Key(slices.MinFunc(g.samples, cmp.Compare)))
	if len(g.columns) > 0 && !g.unindexed {
		text += fmt.Sprintf("; %d of %d tried have a row in %s", g.hits, len(g.samples), g.source())
	}
	if g.shards != nil && len(g.shards.tables) > 1 {
		text += fmt.Sprintf("; %d tables are alike", len(g.shards.tables))
	}
	if g.stored.persistent {
		text += "; they have no TTL"
	}
	return text
}
