package scaffold

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/display"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/keypattern"
	"github.com/rebuilder/rebuilder/internal/schema"
)

func (g *guess) doubt(holds bool, format string, args ...any) {
	if holds {
		g.doubts = append(g.doubts, fmt.Sprintf(format, args...))
	}
}

// weigh lists the reasons not to switch a guess on. A rule deletes what it owns,
// so anything that might not be a cache of that table is one.
func (g *guess) weigh(rivals []*guess, database string) {
	prefix, rest := g.unexplained()
	prefix = slices.DeleteFunc(prefix, func(w string) bool { return slices.Contains(wordsOf(database), w) })
	if i := slices.IndexFunc(g.words, primary.MatchString); i >= 0 {
		g.doubt(true, "%q suggests data that lives in Redis, which a delete would lose", g.words[i])
	}
	// A key by another unique column often holds the row's id.
	isIndex := g.isUnique() && !g.isPrimary() && g.labelled > 0
	g.doubt(g.stored.integers && !isIndex, "the values are whole numbers, so they may be counters that are ahead of MySQL")
	g.doubt(g.stored.group && g.isUnique(), "the values are of type %s, which is seldom one row", strings.Join(g.stored.types, " or "))
	g.doubt(len(rest) > 0, "nothing in the table explains %q, so the values may come from elsewhere", strings.Join(rest, " "))
	g.doubt(len(prefix) > 0 && g.stored.persistent, "the keys never expire and nothing explains %q, so they may be no cache", strings.Join(prefix, " "))
	g.doubt(len(g.columns) == 0, "the key names no row, so every change to the table would delete it")
	g.doubt(len(g.columns) > 0 && g.labelled == 0 && g.named.end > g.wordsBefore[len(g.columns)-1],
		"the id comes before the table's name, so it may be another table's")
	g.doubt(g.unindexed, "%s has no index, so no key was looked up", g.source())
	g.doubt(len(g.columns) > 0 && !g.unindexed && !g.verified(), "most of the keys have no row")
	g.doubt(g.collision != nil, "ids collide: %s, and the keys do not say which is meant", g.collision)
	g.weighColumns()
	if i := slices.IndexFunc(rivals, g.isTiedWith); i >= 0 && g.verified() {
		g.doubt(true, "%s fits as well", rivals[i].source())
	}
}

// weighColumns asks whether anything singles the columns out. Every table has the ids 1, 2 and 3, so rows alone do not.
func (g *guess) weighColumns() {
	if len(g.columns) == 0 {
		return
	}
	unnamed := g.labelled < len(g.columns)
	g.doubt(g.verified() && 10*g.hits < 9*len(g.samples), "only %d of %d keys have a row", g.hits, len(g.samples))
	g.doubt(len(g.columns) < g.columnHoles(), "no column explains the key's later numbers, so its first may not be %s either", g.source())
	hasOwnID := slices.ContainsFunc(g.samples, func(key string) bool { return g.field(key, g.columns[0]) != "" })
	g.doubt(unnamed && g.isUnique() && !hasOwnID && (g.stored.arrays || slices.ContainsFunc(g.words[g.named.end:], listing.MatchString)),
		"the values seem to be lists, so the id may be that of whoever they are for")
	g.doubt(unnamed && !g.isPrimary() && g.labelled == 0 && g.columns[0].Type == schema.Integer, "the key does not name %s, so the id may be another table's", g.source())
	g.doubt(slices.ContainsFunc(g.samples, g.contradicts), "the values hold another %s than their keys do", strings.Join(g.columnNames(), " or "))
	if other := g.claimant(); unnamed && other != "" {
		g.doubt(true, "the values hold the key's number as %s", display.Key(other))
	}
}

// claimant returns another id column under whose name the values hold their key's one number, if they do not under the key column's.
func (g *guess) claimant() string {
	for _, c := range g.table.Columns {
		if words := wordsOf(c.Name); len(g.columns) == 1 && len(words) > 1 && words[len(words)-1] == "id" && !slices.ContainsFunc(g.samples, func(key string) bool {
			values, ok := g.valuesIn(g.key, key)
			return !ok || g.field(key, g.columns[0]) != "" || g.field(key, c) != values.columns[0].Data
		}) {
			return c.Name
		}
	}
	return ""
}

// field returns what a key's value holds under a column's name, in whatever case, or "".
func (g *guess) field(key string, c schema.Column) string {
	plain := func(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }
	for name, text := range g.stored.objects[key] {
		if plain(name) == plain(c.Name) {
			return strings.Trim(text, `"`)
		}
	}
	return ""
}

// contradicts reports whether a key's value has a field of the same name as one of the key's columns, and says otherwise.
func (g *guess) contradicts(key string) bool {
	values, _ := g.valuesIn(g.key, key)
	for i, v := range values.columns {
		if field := g.field(key, g.columns[i]); field != "" && v.Kind == cdc.Number && field != v.Data {
			return true
		}
	}
	return false
}

// doubtOverreach notes a template that would own other keys too, as user:{name} owns user:ann:cart.
// One with a * is also tried on all that was sampled, and on the keys that have a rule already.
func (g *guess) doubtOverreach(all []*guess, sampled, taken []string) {
	if g.key == nil {
		return
	}
	var others []string
	for _, other := range all {
		if other != g {
			others = append(others, g.owned(g.key, other.samples)...)
		}
	}
	if strings.Contains(g.key.text, "*") {
		unexpected := g.owned(g.key, sampled)
		if len(g.merged) == 0 {
			g.merged = []string{g.pattern}
		}
		for _, pattern := range g.merged {
			unexpected = slices.DeleteFunc(unexpected, keypattern.Regexp(pattern).MatchString)
		}
		others = slices.Concat(others, g.owned(g.key, taken), unexpected)
	}
	if len(others) > 0 {
		g.doubt(true, "it would also own keys such as %s", display.Key(others[0]))
	}
}
