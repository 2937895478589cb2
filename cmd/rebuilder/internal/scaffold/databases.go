package scaffold

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

const nameSeparators = "_-"

var (
	number = regexp.MustCompile(`[0-9]+`)
	// A date in a name often marks a backup, so it is never taken for a shard's number.
	date = regexp.MustCompile(`^(19|20)\d\d[01]\d(\d\d)*$`)
	// copyWord marks a database as a copy, or as another environment's.
	copyWord = regexp.MustCompile(`^(archive|backup|bak|bk|bkp|ci|clone|copy|dev|development|dump|local|new|old|preprod|preview|qa|restore|restored|` +
		`sandbox|shadow|snapshot|stage|staging|stg|temp|template|test|testing|tmp|uat)$`)
)

// skeleton is the same for names that differ only in their numbers.
func skeleton(name string) string {
	return number.ReplaceAllStringFunc(name, func(digits string) string {
		if date.MatchString(digits) {
			return strings.Repeat("\x00", len(digits))
		}
		return "\x00"
	})
}

func copyWords(database string) string {
	return strings.Join(slices.DeleteFunc(wordsOf(database), func(w string) bool { return !copyWord.MatchString(w) }), " ")
}

// lookalikes is databases with much the same tables, whose names differ in their numbers or in one word. It may be a single one.
type lookalikes struct {
	names []string
	// tenants says that a word differs, which stands between prefix and suffix.
	tenants        bool
	prefix, suffix string
}

// findLookalikes sorts databases by their names, and by the skeletons of their tables. It leaves out those that seem
// to be of another environment than the home database.
func findLookalikes(tables map[string]map[string]bool, home string) (all []lookalikes) {
	left := slices.DeleteFunc(slices.Sorted(maps.Keys(tables)), func(name string) bool { return copyWords(name) != copyWords(home) })
	for _, shared := range []func(string) string{firstWord, skeleton, lastWord} {
		taken := map[string]bool{}
		for _, named := range groupBy(left, shared) {
			if shared(named[0]) == "" {
				continue
			}
			for _, alike := range cluster(named, func(a, b string) bool { return overlap(tables[a], tables[b]) }) {
				if alike = withoutCopies(alike); len(alike) > 1 {
					all = append(all, newLookalikes(alike))
					maps.Copy(taken, setOf(alike))
				}
			}
		}
		left = slices.DeleteFunc(left, func(name string) bool { return taken[name] })
	}
	for _, name := range left {
		all = append(all, lookalikes{names: []string{name}})
	}
	return all
}

// firstWord and lastWord include the separator, and are empty for a name without one.
func firstWord(name string) string { return name[:strings.IndexAny(name, nameSeparators)+1] }

func lastWord(name string) string {
	if at := strings.LastIndexAny(name, nameSeparators); at >= 0 {
		return name[at:]
	}
	return ""
}

// withoutCopies leaves out the names that are another's with more after it, as tenant_acme_v2 is.
func withoutCopies(names []string) []string {
	all := setOf(names)
	return slices.DeleteFunc(names, func(name string) bool {
		for end := lastWord(name); end != ""; end = lastWord(name) {
			if name = strings.TrimSuffix(name, end); all[name] {
				return true
			}
		}
		return false
	})
}

func newLookalikes(names []string) lookalikes {
	l := lookalikes{names: names, tenants: len(groupBy(names, skeleton)) > 1}
	for l.tenants {
		word := l.tenant(names[0])
		if longer := l.prefix + firstWord(word); longer != l.prefix && l.allHave(longer, l.suffix) {
			l.prefix = longer
		} else if longer := lastWord(word) + l.suffix; longer != l.suffix && l.allHave(l.prefix, longer) {
			l.suffix = longer
		} else {
			break
		}
	}
	return l
}

func (l lookalikes) allHave(prefix, suffix string) bool {
	return allMatch(l.names, func(name string) bool {
		return len(name) > len(prefix)+len(suffix) && strings.HasPrefix(name, prefix) && strings.HasSuffix(name, suffix)
	})
}

// tenant returns the word by which a name differs from the others.
func (l lookalikes) tenant(name string) string { return name[len(l.prefix) : len(name)-len(l.suffix)] }

// overlap reports whether two sets of names are as close as they are while a migration adds, drops or renames a few.
func overlap(a, b map[string]bool) bool {
	common := 0
	for name := range a {
		common += count(b[name])
	}
	return 3*common >= 2*min(len(a), len(b)) && 2*common >= max(len(a), len(b))
}
