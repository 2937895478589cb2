package scaffold

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"unicode"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/keypattern"
)

// tenantFamilies have one pattern, but for a tenant's name. Unless named is set, it is a single family that has none.
type tenantFamilies struct {
	families []*family
	pattern  string
	named    bool
}

// matchTenants matches the largest families. It tries t:acme:user:{n} and t:globex:user:{n} as one, and each alone if that leads to no tenant's tables.
func (m *matcher) matchTenants(ctx context.Context, families []*family) (guesses []*guess, err error) {
	for _, same := range m.byTenant(families) {
		if same.named && len(guesses) < maxFamilies {
			g, err := m.matchOrNarrow(ctx, merge(same.pattern, same.families, m.tenants))
			if err != nil {
				return nil, err
			}
			if g.namesTenant() {
				guesses = append(guesses, g)
				continue
			}
		}
		for _, f := range same.families[:min(len(same.families), maxFamilies-len(guesses))] {
			g, err := m.matchOrNarrow(ctx, f)
			if err != nil {
				return nil, err
			}
			guesses = append(guesses, g)
		}
	}
	return guesses, nil
}

// byTenant puts together the families that differ only in a tenant's name, those with the most keys first.
func (m *matcher) byTenant(families []*family) []tenantFamilies {
	var named []string
	patterns := map[*family]string{}
	for _, f := range families {
		if pattern, ok := f.withoutTenant(m.tenants); ok {
			patterns[f], named = pattern, append(named, pattern)
		}
	}
	withTenant := setOf(named)
	patternOf := func(f *family) string { return cmp.Or(patterns[f], withoutNumber(f.pattern, withTenant)) }
	var all []tenantFamilies
	for _, same := range groupBy(families, patternOf) {
		all = append(all, tenantFamilies{same, patternOf(same[0]), withTenant[patternOf(same[0])]})
	}
	slices.SortStableFunc(all, func(a, b tenantFamilies) int { return cmp.Compare(keysIn(b.families), keysIn(a.families)) })
	return all
}

// withoutNumber returns that of some patterns which has any text for one of a pattern's numbers, or else the pattern. Some tenants' names are numbers.
func withoutNumber(pattern string, patterns map[string]bool) string {
	pieces := strings.Split(pattern, keypattern.Number)
	for i := 1; i < len(pieces); i++ {
		if wider := strings.Join(pieces[:i], keypattern.Number) + keypattern.Text + strings.Join(pieces[i:], keypattern.Number); patterns[wider] {
			return wider
		}
	}
	return pattern
}

// withoutTenant returns the pattern with any text for a tenant's name, and whether the keys have one.
func (f *family) withoutTenant(tenants map[string]bool) (pattern string, ok bool) {
	if len(tenants) == 0 {
		return f.pattern, false
	}
	separator, patterns, texts := f.segments()
	for i := range patterns {
		found := groupBy(texts[i], func(text string) string { return maskTenant(text, tenants) })
		if at := slices.IndexFunc(found, func(same []string) bool { return 2*len(same) >= len(f.samples) && maskTenant(same[0], tenants) != "" }); at >= 0 {
			patterns[i] = maskTenant(found[at][0], tenants)
			return strings.Join(patterns, separator), true
		}
	}
	return f.pattern, false
}

// maskTenant returns the pattern of a segment such as acme, {acme} or tenant_acme, or "" if it has no tenant's name.
func maskTenant(segment string, tenants map[string]bool) string {
	starts, ends := []int{0}, []int{}
	for i, r := range segment {
		if r <= unicode.MaxASCII && !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			starts, ends = append(starts, i+1), append(ends, i)
		}
	}
	for _, start := range starts {
		for _, end := range slices.Backward(append(ends, len(segment))) {
			if start < end && tenants[segment[start:end]] {
				return doubleBraces(segment[:start]) + keypattern.Text + doubleBraces(segment[end:])
			}
		}
	}
	return ""
}

// leadingTenant returns the first segment of the keys, if it is fixed text that may be a tenant's name.
func (f *family) leadingTenant(tenants map[string]bool) string {
	if first, _, cut := strings.Cut(f.literals[0], keypattern.Separator(f.samples[0])); cut && tenants[first] {
		return first
	}
	return ""
}
