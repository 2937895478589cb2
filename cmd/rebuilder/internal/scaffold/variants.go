package scaffold

import (
	"context"
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/currency"
	"golang.org/x/text/language"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/display"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/keypattern"
)

// manyWords is how many families must differ in one plain word before that is taken for a variant.
const manyWords = 3

// outline is a family's pattern with a * for each segment that is no column.
type outline struct {
	text string
	// telling says that those segments show what they are: a language, a currency, or a query string.
	telling bool
}

// segments returns those of the family's pattern, and for each its texts in the samples.
func (f *family) segments() (separator string, patterns []string, texts [][]string) {
	separator = keypattern.Separator(f.samples[0])
	patterns = strings.Split(f.pattern, separator)
	texts = make([][]string, len(patterns))
	for _, key := range f.samples {
		for i, text := range strings.SplitN(key, separator, len(patterns)) {
			texts[i] = append(texts[i], text)
		}
	}
	return separator, patterns, texts
}

func allMatch(texts []string, matches func(string) bool) bool {
	return !slices.ContainsFunc(texts, func(text string) bool { return !matches(text) })
}

// tellingOutline has a * for each language or currency, and one for all from a query string or a page's number on.
func (g *guess) tellingOutline() []outline {
	separator, patterns, texts := g.segments()
	for i, hasID := 1, false; i < len(patterns); i++ {
		isQuery := allMatch(texts[i], queryString.MatchString)
		switch {
		case hasID && (isQuery || paging.MatchString(patterns[i-1])):
			patterns = append(patterns[:i], "*")
		case isQuery && !strings.Contains(patterns[i], keypattern.Number), allMatch(texts[i], isLocale):
			patterns[i] = "*"
		}
		hasID = hasID || strings.Contains(patterns[i], "{")
	}
	if !slices.Contains(patterns, "*") {
		return nil
	}
	return []outline{{strings.Join(patterns, separator), true}}
}

// isLocale is true of en, pt-BR, zh_Hant_TW and EUR, and not of other short words.
func isLocale(text string) bool {
	if !localeOrCurrency.MatchString(text) || neutral.MatchString(text) {
		return false
	}
	_, notLanguage := language.Parse(text)
	_, notCurrency := currency.ParseISO(text)
	return notCurrency == nil || notLanguage == nil && text[0] >= 'a'
}

// otherOutlines has one for each segment that is a digest, any text or a plain word, unless the family is explained.
func (g *guess) otherOutlines() (outlines []outline) {
	if g.table != nil && len(g.doubts) == 0 {
		return nil
	}
	separator, patterns, _ := g.segments()
	for i, pattern := range patterns {
		if i > 0 && (pattern == keypattern.Hex || pattern == keypattern.Text || !strings.Contains(pattern, "{")) {
			outlines = append(outlines, outline{text: strings.Join(slices.Concat(patterns[:i], []string{"*"}, patterns[i+1:]), separator)})
		}
	}
	return outlines
}

// matchVariants puts one guess with a * in place of those for families that have the same id, and differ in a part that is no column.
func (m *matcher) matchVariants(ctx context.Context, guesses []*guess, outlinesOf func(*guess) []outline) ([]*guess, error) {
	groups := map[outline][]*guess{}
	for _, g := range guesses {
		if !strings.Contains(g.pattern, "*") && !g.stored.index && !slices.ContainsFunc(g.words, primary.MatchString) {
			for _, o := range outlinesOf(g) {
				groups[o] = append(groups[o], g)
			}
		}
	}
	for _, o := range slices.SortedFunc(maps.Keys(groups), func(a, b outline) int { return strings.Compare(a.text, b.text) }) {
		group := slices.DeleteFunc(groups[o], func(g *guess) bool { return !slices.Contains(guesses, g) })
		if !o.varies(group) {
			continue
		}
		var families []*family
		for _, g := range group {
			families = append(families, g.family)
		}
		merged, err := m.match(ctx, merge(o.text, families, families[0].open))
		if err != nil {
			return nil, err
		}
		if merged.table == nil || len(merged.columns) == 0 || !merged.verified() || slices.ContainsFunc(group, merged.isOutdoneBy) {
			continue
		}
		merged.weighStar(o, group)
		guesses = append(slices.DeleteFunc(guesses, func(g *guess) bool { return slices.Contains(group, g) }), merged)
	}
	return guesses, nil
}

// weighStar lists the reasons to think that a * would stand for more than the variants of one cache.
func (g *guess) weighStar(o outline, group []*guess) {
	// A digest beside the id of a list stands for its filters. Elsewhere it may be a token.
	isFiltered := len(group) == 1 && !strings.Contains(group[0].pattern, keypattern.Text) && !g.isUnique() && (g.stored.arrays || g.stored.group)
	g.doubt(!o.telling && !isFiltered, "nothing shows what the * stands for in keys such as %s", display.Key(slices.Min(g.samples)))
	g.doubt(slices.ContainsFunc(group, func(narrow *guess) bool { return narrow.stored.persistent }), "some of the keys never expire, so they may be no cache")
	g.doubt(!g.stored.integers && slices.ContainsFunc(group, func(narrow *guess) bool { return narrow.stored.integers }),
		"some of the values are whole numbers, so they may be counters that are ahead of MySQL")
	for _, narrow := range group {
		g.merged = append(g.merged, narrow.pattern)
	}
}

// varies reports whether some families show several texts in place of the outline's *.
func (o outline) varies(group []*guess) bool {
	isOpen := func(g *guess) bool {
		open := func(pattern string) int {
			return strings.Count(pattern, keypattern.Text) + strings.Count(pattern, keypattern.Hex)
		}
		return open(g.pattern) > open(o.text)
	}
	return len(group) >= manyWords || o.telling && len(group) > 1 || slices.ContainsFunc(group, isOpen)
}

// isOutdoneBy reports whether the part that a * would stand for names a table or a column, or holds one, in the guess for one family.
func (g *guess) isOutdoneBy(narrow *guess) bool {
	return narrow.table != nil && narrow.verified() && len(narrow.columns) > 0 &&
		(narrow.table.Table != g.table.Table || len(narrow.columns) > len(g.columns) || len(narrow.groups) > len(g.groups) || narrow.labelled > g.labelled)
}
