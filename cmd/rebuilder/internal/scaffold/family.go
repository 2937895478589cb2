package scaffold

import (
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/keypattern"
)

// samplesKept is how many keys of a family are looked up in MySQL.
const samplesKept = 20

// family is the keys of one pattern.
type family struct {
	// pattern has a * only where a template is to have one.
	pattern string
	keys    int64
	samples []string

	// literals stand around the holes, which are the parts that vary.
	literals []string
	words    []string
	// wordsBefore counts the words before each hole.
	wordsBefore []int
	// widths has for each hole that to which its numbers are padded, or 0.
	widths []int
	// texts has for each hole what the samples have there.
	texts [][]string
	// open has the texts that make a hole even if no sample has another.
	open map[string]bool
}

// keep adds keys to some samples. Where most ids have outgrown their padding, only a few keys tell whether there is any.
// So once there are enough, the first is the one with the most padded numbers, and the second the shortest.
func keep(samples *[]string, keys ...string) {
	padded := func(key string) int { return len(paddedNumber.FindAllStringIndex(key, -1)) }
	for _, key := range keys {
		switch kept := *samples; {
		case len(kept) < samplesKept:
			*samples = append(*samples, key)
		case padded(key) > padded(kept[0]):
			kept[0] = key
		case len(key) < len(kept[1]):
			kept[1] = key
		}
	}
}

// familiesOf returns the largest first.
func familiesOf(keys []string) []*family {
	groups := keypattern.New(func(into, from *[]string) { keep(into, *from...) })
	for _, key := range keys {
		keep(groups.Add(key), key)
	}
	var families []*family
	for _, g := range groups.List() {
		families = append(families, newFamily(g.Pattern, g.Keys, *g.Value, nil))
	}
	return families
}

func newFamily(pattern string, keys int64, samples []string, open map[string]bool) *family {
	f := &family{pattern: pattern, keys: keys, samples: samples, open: open}
	literals := keypattern.Literals(pattern)
	f.literals = []string{literals[0]}
	for hole, literal := range literals[1:] {
		values := f.valuesOf(hole)
		if value, fixed := f.constant(hole, values, hole == len(literals)-2); fixed {
			f.literals[len(f.literals)-1] += value + literal
		} else {
			f.literals, f.widths, f.texts = append(f.literals, literal), append(f.widths, padWidth(values)), append(f.texts, values)
		}
	}
	for _, literal := range f.literals {
		f.words = append(f.words, wordsOf(literal)...)
		f.wordsBefore = append(f.wordsBefore, len(f.words))
	}
	f.wordsBefore = f.wordsBefore[:len(f.literals)-1]
	return f
}

// valuesOf returns the texts of one of the pattern's placeholders in the samples.
func (f *family) valuesOf(hole int) (values []string) {
	shape := keypattern.Regexp(f.pattern)
	for _, key := range f.samples {
		if parts := shape.FindStringSubmatch(key); parts != nil {
			values = append(values, parts[hole+1])
		}
	}
	return values
}

// padWidth returns the length of the numbers that have leading zeros, or 0 unless that is the least length of all.
func padWidth(numbers []string) (width int) {
	for _, n := range numbers {
		if len(n) > 1 && n[0] == '0' {
			width = max(width, len(n))
		}
	}
	if slices.ContainsFunc(numbers, func(n string) bool { return len(n) < width }) {
		return 0
	}
	return width
}

// constant returns the one value of a hole that never varies, as a version does. The last is taken for an id.
func (f *family) constant(hole int, values []string, last bool) (value string, fixed bool) {
	// Django puts a version before every key.
	isVersion := hole == 0 && strings.HasPrefix(f.pattern, ":"+keypattern.Number+":")
	enough := isVersion || len(values) > 1 && !last
	if !enough || len(slices.Compact(slices.Clone(values))) != 1 || f.open[values[0]] {
		return "", false
	}
	return doubleBraces(values[0]), true
}

func doubleBraces(text string) string { return strings.NewReplacer("{", "{{", "}", "}}").Replace(text) }

// filled returns the family with a placeholder in a hole, which is then one no more.
func (f *family) filled(hole int, placeholder string) *family {
	next := *f
	next.literals = slices.Concat(f.literals[:hole], []string{f.literals[hole] + placeholder + f.literals[hole+1]}, f.literals[hole+2:])
	next.wordsBefore, next.widths, next.texts = without(f.wordsBefore, hole), without(f.widths, hole), without(f.texts, hole)
	return &next
}

func without[T any](items []T, i int) []T { return slices.Concat(items[:i], items[i+1:]) }

// template fills the first holes with placeholders, and lets a * stand for the rest.
func (f *family) template(placeholders []string) string {
	text := f.literals[0]
	for i, placeholder := range placeholders {
		text += "{" + placeholder + "}" + f.literals[i+1]
	}
	if len(placeholders) < len(f.wordsBefore) {
		text += "*"
	}
	return text
}

// columnHoles counts the holes that may hold a column: those before a page's number.
func (f *family) columnHoles() int {
	for hole, n := range f.wordsBefore {
		if n > 1 && paging.MatchString(f.words[n-1]) {
			return hole
		}
	}
	return len(f.wordsBefore)
}

// widened returns the pattern with any text for its last segment, which may be an id that looks like a word.
func (f *family) widened() (pattern string, ok bool) {
	cut := strings.LastIndexByte(f.pattern, ':') + 1
	return f.pattern[:cut] + keypattern.Text, cut > 0
}

// narrowed moves the words that a final {text} always begins with into the pattern, as for
// app:user_ann and app:user_bob. It returns nil if there are none.
func (f *family) narrowed() *family {
	stem, ok := strings.CutSuffix(f.pattern, keypattern.Text)
	if !ok || len(f.samples) < 2 {
		return nil
	}
	shape := keypattern.Regexp(f.pattern)
	var common string
	for i, key := range f.samples {
		parts := shape.FindStringSubmatch(key)
		if parts == nil {
			return nil
		}
		value := parts[len(parts)-1]
		if i == 0 {
			common = leadingWords.FindString(value)
		}
		for !strings.HasPrefix(value, common) {
			common = leadingWords.FindString(common[:len(common)-1])
		}
	}
	if common == "" {
		return nil
	}
	return newFamily(stem+common+keypattern.Text, f.keys, f.samples, f.open)
}

// merge makes one family of several, with samples from each in turn.
func merge(pattern string, families []*family, open map[string]bool) *family {
	var samples []string
	for i := range samplesKept {
		for _, f := range families {
			if i < len(f.samples) {
				samples = append(samples, f.samples[i])
			}
		}
	}
	return newFamily(pattern, keysIn(families), samples[:min(len(samples), samplesKept)], open)
}

func keysIn(families []*family) (keys int64) {
	for _, f := range families {
		keys += f.keys
	}
	return keys
}
