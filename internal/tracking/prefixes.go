package tracking

import (
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/keytmpl"
)

// maxPrefixes is small, since Redis compares every key that anyone writes with every prefix.
const maxPrefixes = 8

// Prefixes returns those to track for some templates and their locks. None begins with another, which Redis would refuse.
// Where there are too many, the most alike are merged into their common start. That may be empty, and then stands for every key.
func Prefixes(templates []*keytmpl.Template) []string {
	prefixes := []string{keyspace.LockPrefix}
	for _, t := range templates {
		prefixes = append(prefixes, t.Start())
	}
	for {
		slices.Sort(prefixes)
		var kept []string
		for _, prefix := range prefixes {
			if len(kept) == 0 || !strings.HasPrefix(prefix, kept[len(kept)-1]) {
				kept = append(kept, prefix)
			}
		}
		if len(kept) <= maxPrefixes {
			return kept
		}
		longest := ""
		for i := range kept[1:] {
			if common := keyspace.CommonStart(kept[i], kept[i+1]); len(common) > len(longest) {
				longest = common
			}
		}
		prefixes = append(prefixes, longest)
	}
}
