package scaffold

import (
	"maps"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// maxReadings bounds the ways in which a key's holes are tried as parts of the tables' names.
const maxReadings = 8

// group is a part of the tables' names that the keys have too.
type group struct {
	name string
	part int
	// trimmed says that the keys leave out the leading zeros.
	trimmed bool
	// wordsBefore counts the key's words before it.
	wordsBefore int
}

func (g group) textOf(t shard) string {
	text := t.texts[g.part]
	if g.trimmed {
		return strings.TrimLeft(text[:len(text)-1], "0") + text[len(text)-1:]
	}
	return text
}

func (g group) texts(tables []shard) map[string]bool {
	texts := map[string]bool{}
	for _, t := range tables {
		texts[g.textOf(t)] = true
	}
	return texts
}

// enclose makes an expression for the part one that can be joined to others.
func (g group) enclose(expression string) string {
	switch {
	case g.trimmed:
		return "0*(?P<" + g.name + ">" + expression + ")"
	case g.name != "":
		return "(?P<" + g.name + ">" + expression + ")"
	case strings.Contains(expression, "|"):
		return "(?:" + expression + ")"
	}
	return expression
}

// column is what a template takes the group for.
func (g group) column(s *shards) schema.Column {
	if s.parts[g.part].tenant {
		return schema.Column{Name: g.name, Type: schema.Text}
	}
	return schema.Column{Name: g.name, Type: schema.Enum, Labels: slices.Sorted(maps.Keys(g.texts(s.tables)))}
}

// groupName returns a name for a part that no column and no other group has.
func (s *shards) groupName(part int, others []group) string {
	var taken []string
	for _, same := range groupBy(s.tables, func(t shard) string { return t.shape.String() }) {
		for _, c := range same[0].shape.Columns {
			taken = append(taken, strings.ToLower(c.Name))
		}
	}
	for _, g := range others {
		taken = append(taken, g.name)
	}
	return freeName(s.parts[part].name, taken)
}

// readings returns a guess as it is, and with groups for holes whose texts are mostly those of a part. Only rows can tell which is right.
func (g guess) readings() []guess {
	all := []guess{g}
	for part := range g.shards.parts {
		for _, known := range all {
			for hole := range known.wordsBefore {
				if next, ok := known.withGroup(part, hole); ok && len(all) < maxReadings {
					all = append(all, next)
				}
			}
		}
	}
	return all
}

func (g guess) withGroup(part, hole int) (guess, bool) {
	best, most := group{}, 0
	for _, trimmed := range []bool{false, true} {
		candidate := group{part: part, trimmed: trimmed && !g.shards.parts[part].tenant, wordsBefore: g.wordsBefore[hole]}
		texts := candidate.texts(g.shards.tables)
		if n := len(slices.DeleteFunc(slices.Clone(g.texts[hole]), func(text string) bool { return !texts[text] })); n > most {
			best, most = candidate, n
		}
	}
	if 2*most < len(g.samples) {
		return g, false
	}
	best.name = g.shards.groupName(part, g.groups)
	g.family, g.groups = g.filled(hole, "{"+best.name+"}"), append(slices.Clone(g.groups), best)
	return g, true
}

// groupNamed returns the place in g.groups of a template's placeholder, or -1 for a column.
func (g *guess) groupNamed(name string) int {
	return slices.IndexFunc(g.groups, func(group group) bool { return group.name == name })
}

func (g *guess) namesTenant() bool {
	return slices.ContainsFunc(g.groups, func(group group) bool { return g.shards.parts[group.part].tenant })
}

// keyValues is what a key says: the values of a guess's columns, and the texts of its groups.
type keyValues struct {
	columns []cdc.Value
	groups  []string
}

// valuesIn is false unless the key says which row it is for.
func (g *guess) valuesIn(t *template, key string) (v keyValues, ok bool) {
	values, ok := t.Values(key)
	v.groups = make([]string, len(g.groups))
	for i, value := range values {
		if at := g.groupNamed(t.placeholders[i]); at >= 0 {
			v.groups[at] = value.Data
		} else {
			v.columns = append(v.columns, value)
		}
	}
	return v, ok
}

// render is the inverse of valuesIn.
func (g *guess) render(t *template, v keyValues) (string, bool) {
	var values []cdc.Value
	for _, name := range t.placeholders {
		if at := g.groupNamed(name); at >= 0 {
			values = append(values, cdc.Value{Kind: cdc.Text, Data: v.groups[at]})
		} else {
			values, v.columns = append(values, v.columns[0]), v.columns[1:]
		}
	}
	return t.Render(values)
}
