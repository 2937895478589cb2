package scaffold

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/tablepattern"
)

// expression is a rule's tables.
type expression struct {
	text string
	// avoided is a table that a plainer expression would match too, if there is one.
	avoided *cdc.Table
	// listed says that it lists names to avoid that table, and failed that it does not avoid it, since the list would be too long.
	listed, failed bool
}

// express returns the loosest expression that matches the shards, and no other of some tables.
func (s *shards) express(groups []group, all []cdc.Table) expression {
	choices, chosen := make([][]string, len(s.parts)), make([]string, len(s.parts))
	for i := range s.parts {
		choices[i] = s.choices(s.tables, i, groups)
		chosen[i] = choices[i][0]
	}
	loose := s.join(chosen)
	others := s.strangers(loose, all)
	if len(others) == 0 {
		return expression{text: loose}
	}
	e := expression{avoided: &others[0]}
	for i := range chosen {
		chosen[i] = choices[i][len(choices[i])-1]
	}
	if len(s.strangers(s.join(chosen), others)) > 0 {
		e.text, e.listed = regexp.QuoteMeta(s.literals[0])+s.spellOut(s.tables, 0, groups), true
	} else {
		for i := range chosen {
			at := slices.IndexFunc(choices[i], func(choice string) bool {
				chosen[i] = choice
				return len(s.strangers(s.join(chosen), others)) == 0
			})
			e.listed = e.listed || at == len(choices[i])-1
		}
		e.text = s.join(chosen)
	}
	if _, err := tablepattern.Compile(e.text); err != nil {
		return expression{text: loose, avoided: e.avoided, failed: true}
	}
	return e
}

func (s *shards) join(parts []string) string {
	text := regexp.QuoteMeta(s.literals[0])
	for i, part := range parts {
		text += part + regexp.QuoteMeta(s.literals[i+1])
	}
	return text
}

// strangers returns those of some tables that an expression matches, and that are none of the shards. One that is too complex matches all.
func (s *shards) strangers(expression string, tables []cdc.Table) (matched []cdc.Table) {
	own := map[cdc.Table]bool{}
	for _, t := range s.tables {
		own[t.Table] = true
	}
	re, err := regexp.Compile(`\A(?:` + expression + `)\z`)
	for _, t := range tables {
		if !own[t] && (err != nil || re.MatchString(t.String())) {
			matched = append(matched, t)
		}
	}
	return matched
}

// choices returns expressions for one part of some tables, from the loosest to a list of its texts.
func (s *shards) choices(tables []shard, part int, groups []group) []string {
	g := group{part: part}
	if i := slices.IndexFunc(groups, func(g group) bool { return g.part == part }); i >= 0 {
		g = groups[i]
	}
	texts := slices.Sorted(maps.Keys(g.texts(tables)))
	var choices []string
	switch width := len(texts[0]); {
	case s.parts[part].tenant:
		choices = []string{wordClass(texts)}
	case !g.trimmed && allMatch(texts, func(text string) bool { return len(text) == width }):
		choices = []string{`\d+`, `\d{` + strconv.Itoa(width) + `}`}
	default:
		choices = []string{`\d+`}
	}
	for i := range texts {
		texts[i] = regexp.QuoteMeta(texts[i])
	}
	choices = append(choices, strings.Join(texts, "|"))
	for i, choice := range choices {
		choices[i] = g.enclose(choice)
	}
	return choices
}

// wordClass returns the narrowest of a few expressions that every text matches.
func wordClass(texts []string) string {
	for _, class := range []string{`\w+`, `[\w-]+`, `[^.:]+`} {
		if allMatch(texts, regexp.MustCompile(`^`+class+`$`).MatchString) {
			return class
		}
	}
	return `(?s:.+)`
}

// spellOut matches exactly the rest of some tables' names, from one part on. Texts that have the same rest share it.
func (s *shards) spellOut(tables []shard, part int, groups []group) string {
	if part == len(s.parts) {
		return ""
	}
	rest := func(same []shard) string {
		return regexp.QuoteMeta(s.literals[part+1]) + s.spellOut(same, part+1, groups)
	}
	var branches []string
	for _, sharing := range groupBy(groupBy(tables, func(t shard) string { return t.texts[part] }), rest) {
		choices := s.choices(slices.Concat(sharing...), part, groups)
		branches = append(branches, choices[len(choices)-1]+rest(sharing[0]))
	}
	if len(branches) == 1 {
		return branches[0]
	}
	return "(?:" + strings.Join(branches, "|") + ")"
}
