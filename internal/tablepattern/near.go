package tablepattern

import (
	"cmp"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/rebuilder/rebuilder/cdc"
)

// NearMisses returns up to so many of some tables that the pattern was likely meant for, the likeliest first.
func (p *Pattern) NearMisses(tables []cdc.Table, most int) []cdc.Table {
	type miss struct {
		cdc.Table
		rank, edits int
	}
	loose, err := regexp.Compile(`(?i)` + plain(p.tree).String())
	if err != nil {
		return nil
	}
	words := skeleton(literals(p.tree))
	var misses []miss
	for _, t := range tables {
		if IsSystem(t.Database) {
			continue
		}
		whole, name := skeleton(t.String()), skeleton(t.Name)
		m := miss{Table: t, edits: min(levenshtein.ComputeDistance(words, whole), levenshtein.ComputeDistance(words, name))}
		switch {
		case loose.MatchString(t.String()) || loose.MatchString(t.Name): // It matches in part, or in another case.
		case p.table != nil && p.table.MatchString("."+t.Name):
			m.rank = 1
		case m.edits <= len(words)/3:
			m.rank = 2
		case p.database != nil && p.database.MatchString(t.Database+"."):
			m.rank = 3
		default:
			continue
		}
		misses = append(misses, m)
	}
	slices.SortFunc(misses, func(a, b miss) int {
		return cmp.Or(a.rank-b.rank, a.edits-b.edits, strings.Compare(a.String(), b.String()))
	})
	var nearest []cdc.Table
	for _, m := range misses[:min(len(misses), max(most, 0))] {
		nearest = append(nearest, m.Table)
	}
	return nearest
}

// literals joins the fixed text of an expression.
func literals(re *syntax.Regexp) string {
	if re.Op == syntax.OpLiteral {
		return string(re.Rune)
	}
	var text strings.Builder
	for _, sub := range re.Sub {
		text.WriteString(literals(sub))
	}
	return text.String()
}

// skeleton is a name without what tells one shard from another.
func skeleton(name string) string { return digits.ReplaceAllString(strings.ToLower(name), "") }
