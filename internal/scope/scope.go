// Package scope says which part of a rule a sweep or a backfill is for.
package scope

import (
	"net/url"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/internal/tablepattern"
)

// Scope lists tenants. It is stored as it is: each is a URL query, with spaces between.
type Scope string

// Whole is the scope of all of a rule's keys.
const Whole Scope = ""

// MaxParts is the most that a scope lists. More make it Whole.
const MaxParts = 1000

// Tenant returns the scope of the keys whose placeholders have some values. With none, that is Whole.
func Tenant(groups tablepattern.Groups) Scope {
	query := url.Values{}
	for name, text := range groups {
		query.Set(name, text)
	}
	return Scope(query.Encode())
}

// With returns the scope that has both.
func (s Scope) With(other Scope) Scope {
	if s == Whole || other == Whole {
		return Whole
	}
	if strings.Contains(" "+string(s)+" ", " "+string(other)+" ") {
		return s
	}
	parts := slices.Compact(slices.Sorted(strings.FieldsSeq(string(s + " " + other))))
	if len(parts) > MaxParts {
		return Whole
	}
	return Scope(strings.Join(parts, " "))
}

// Tenants returns the groups of each. Whole, and a part that cannot be read, give one with none, which every key belongs to.
func (s Scope) Tenants() (tenants []tablepattern.Groups) {
	for part := range strings.SplitSeq(string(s), " ") {
		groups := tablepattern.Groups{}
		if query, err := url.ParseQuery(part); err == nil {
			for name := range query {
				groups[name] = query.Get(name)
			}
		}
		tenants = append(tenants, groups)
	}
	return tenants
}
