package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/display"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/keypattern"
	"github.com/rebuilder/rebuilder/internal/keytmpl"
)

// add counts a key in its group.
func (a *auditor) add(k *key) {
	if prefix := keypattern.OwnPrefix(k.name); prefix != "" {
		// Filters are big and state has no TTL by design, so these are only counted.
		a.groupNamed(Subject{Pattern: prefix + keypattern.Text}).count(k)
		return
	}
	g, needsNoTTL := a.groupOf(k)
	g.count(k)
	g.judge(k, needsNoTTL)
	if !k.expires.IsZero() {
		g.expiries.add(k.expires.Sub(a.start))
		a.histogram.add(k.expires.Sub(a.start))
	}
}

func (a *auditor) groupOf(k *key) (g *group, needsNoTTL bool) {
	if a.Owner != nil {
		if rule, owned := a.Owner(k.name); owned {
			// A rule gives a big collection a deadline in place of a TTL.
			return a.groupNamed(Subject{Rule: rule}), k.big && k.collection() || slices.Contains(a.Persistent, rule)
		}
	}
	return a.patterns.Add(k.name), false
}

func (a *auditor) groupNamed(subject Subject) *group {
	if a.named[subject] == nil {
		a.named[subject] = &group{Group: Group{Subject: subject}}
	}
	return a.named[subject]
}

// groups returns the largest first.
func (a *auditor) groups() []*group {
	groups := slices.Collect(maps.Values(a.named))
	for _, g := range a.patterns.List() {
		g.Value.Pattern, g.Value.KeyEncoding = cmp.Or(g.Pattern, `""`), keypattern.KeyEncoding(g.Encoding)
		groups = append(groups, g.Value)
	}
	slices.SortFunc(groups, func(a, b *group) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(b.Keys, a.Keys), cmp.Compare(a.String(), b.String()))
	})
	return groups
}

const (
	longName = 100 // bytes
	// compactMembers is how many members Redis packs into a listpack by default.
	compactMembers = 128
)

// group sums up some keys in constant space.
type group struct {
	Group
	// noted has the keys that a check picks out one by one.
	noted    map[Check]sample
	expiries expiries
}

// sample counts keys, and keeps the one that weighs most.
type sample struct {
	keys, weight    int64
	example, detail string
}

func (g *group) count(k *key) {
	if g.Keys++; g.Keys == 1 {
		g.Types, g.noted = map[string]int64{}, map[Check]sample{}
	}
	g.Bytes += k.bytes
	if k.kind != "" {
		g.Types[display.Key(k.kind)]++
	}
	if k.persistent {
		g.WithoutTTL++
	}
}

func (g *group) judge(k *key, needsNoTTL bool) {
	note := func(check Check, has bool, weight int64, detail func(*key) string) {
		if has {
			g.noted[check] = g.noted[check].with(k, weight, detail)
		}
	}
	size := max(k.bytes, k.length)
	note(BigKeys, k.big, size, sizeOf)
	note(BigKeysWithTTL, k.big && !k.expires.IsZero(), size, sizeOf)
	note(NoTTL, k.persistent && !needsNoTTL, size, nil)
	text, _ := keytmpl.Decode(k.name)
	note(OddNames, text == "" || display.Odd(text), 0, nil)
	note(LongNames, len(k.name) > longName, int64(len(k.name)), nameLength)
	note(StrayNames, strays(text), 0, nil)
	note(TinyStrings, k.encoding == "int" || k.encoding == "embstr", 0, nil)
	note(LooseEncoding, k.loose() && 0 < k.length && k.length <= compactMembers, size, sizeOf)
}

// strays reports a name that is not of the form business:table:id, with or without more after it.
func strays(name string) bool {
	parts := strings.SplitN(name, ":", 3)
	return len(parts) < 3 || strings.Trim(parts[0], "0123456789") == "" || parts[1] == "" || parts[2] == ""
}

func (s sample) with(k *key, weight int64, detail func(*key) string) sample {
	if s.keys++; s.keys == 1 || weight > s.weight {
		s.weight, s.example = weight, display.Key(k.name)
		if detail != nil {
			s.detail = detail(k)
		}
	}
	return s
}

func (g *group) merge(from *group) {
	g.Keys += from.Keys
	g.Bytes += from.Bytes
	g.WithoutTTL += from.WithoutTTL
	for kind, keys := range from.Types {
		g.Types[kind] += keys
	}
	for check, other := range from.noted {
		heavier := g.noted[check]
		keys := heavier.keys + other.keys
		if heavier.keys == 0 || other.weight > heavier.weight {
			heavier = other
		}
		heavier.keys = keys
		g.noted[check] = heavier
	}
	g.expiries.merge(&from.expiries)
}

func sizeOf(k *key) string {
	switch {
	case !k.collection() && k.length > 0:
		return "string of " + display.Bytes(k.length)
	case !k.collection():
		return display.Key(k.kind) + " of " + display.Bytes(k.bytes)
	case k.bytes == 0:
		return k.kind + " of " + display.Count(k.length, "member")
	}
	return fmt.Sprintf("%s of %s in %s", k.kind, display.Count(k.length, "member"), display.Bytes(k.bytes))
}

func nameLength(k *key) string { return display.Count(len(k.name), "byte") }
