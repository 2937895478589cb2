package scaffold

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	word = regexp.MustCompile(`\p{Lu}+\p{Ll}*|[\p{Ll}\p{Lo}]+`)
	// neutral words say nothing of what a key holds.
	neutral = regexp.MustCompile(`^(all|api|app|by|cache|cached|data|database|db|detail|dev|entity|find|get|id|info|json|key|laravel|list|model|obj|object|of|pk|prod|row|v)$`)
	// paging words stand before a number that is no column.
	paging = regexp.MustCompile(`^(page|offset|cursor)$`)
	// primary words suggest data that lives in Redis, or is ahead of MySQL there.
	primary = regexp.MustCompile(`^(balance|basket|captcha|cart|count|counter|hit|inventory|job|limit|lock|mutex|nonce|otp|queue|quota|rate|ratelimit|reserved|sess|session|stock|throttle|token|view)$`)

	// localeOrCurrency matches en, pt-BR, zh_Hant_TW and EUR, and queryString a part such as page=2.
	localeOrCurrency = regexp.MustCompile(`^([a-z]{2}([-_][A-Za-z]{4})?([-_][A-Za-z]{2})?|[A-Z]{3})$`)
	queryString      = regexp.MustCompile(`[\w\]]=[^=]`)

	// listing words suggest a value of many rows.
	listing = regexp.MustCompile(`^(all|list)$`)
	// keyLike matches a member that is a digest or has a prefix, as a key does and an id, a time or a URL does not.
	keyLike = regexp.MustCompile(`^:?[\w{}-]*\pL[\w{}.\\-]*:[^\s/]\S*$|[[:xdigit:]]{32}$`)
	// serialisedList matches the start of a list in JSON, PHP or Java, or of a JSON object around a list of rows.
	serialisedList = regexp.MustCompile(`^(?s:\[|a:\d+:\{(i:|})|O:\d+:"[^"]*Collection"|.{6,8}java\.util\.[\w$]*(List|Set)|` +
		`\{("\w+": ?\d+, ?)*"(content|data|items|list|records|results|rows)": ?\[)`)
	// classPrefix matches what Jackson's default typing puts before a value.
	classPrefix = regexp.MustCompile(`^\["\w+(\.[\w$]+)+", ?`)

	paddedNumber = regexp.MustCompile(`(^|\D)0\d`)
	leadingWords = regexp.MustCompile(`^(\pL+[_.-])+`)
	unsafeInName = regexp.MustCompile(`[^\pL\pN]+`)
)

// wordsOf splits snake_case, camelCase and the like into singular words in lower case.
func wordsOf(text string) []string {
	words := word.FindAllString(text, -1)
	for i, w := range words {
		words[i] = singular(strings.ToLower(w))
	}
	return words
}

func singular(w string) string {
	for _, ending := range [][2]string{
		{"people", "person"}, {"children", "child"}, {"movies", "movie"}, {"ies", "y"}, {"sses", "ss"}, {"statuses", "status"},
		{"caches", "cache"}, {"xes", "x"}, {"ches", "ch"}, {"shes", "sh"}, {"ss", "ss"}, {"status", "status"}, {"s", ""},
	} {
		if stem, ok := strings.CutSuffix(w, ending[0]); ok && len(w) > 2 {
			return stem + ending[1]
		}
	}
	return w
}

// run is a sequence of a key's words, from start up to end.
type run struct{ start, end int }

// findRun returns the last sequence of words that spells a name, however the two are divided: orderitem is order_item.
func findRun(words, name []string) (run, bool) {
	want := strings.Join(name, "")
	for end := len(words); end > 0 && want != ""; end-- {
		for start := end - 1; start >= 0; start-- {
			if strings.Join(words[start:end], "") == want {
				return run{start, end}, true
			}
		}
	}
	return run{}, false
}

// freeName makes a rule's name of some text.
func freeName(text string, taken []string) string {
	base := cmp.Or(strings.Trim(fmt.Sprintf("%.80s", unsafeInName.ReplaceAllString(text, "_")), "_"), "rule")
	name := base
	for i := 2; slices.Contains(taken, name); i++ {
		name = fmt.Sprint(base, "_", i)
	}
	return name
}
