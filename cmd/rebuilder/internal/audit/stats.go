package audit

import (
	"fmt"
	"strings"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/display"
)

const (
	longName = 100 // bytes
	// compactMembers is how many members Redis packs into a listpack by default.
	compactMembers = 128
)

// trait is something that a single key can be noted for.
type trait int

const (
	isBig trait = iota
	isBigWithTTL
	hasNoTTL
	hasOddName
	hasLongName
	hasStrayName
	isTiny
	isLoose
	traits
)

// groupStats sums up a group of keys in constant space.
type groupStats struct {
	keys, bytes, persistent int64
	types                   map[string]int64
	noted                   [traits]sample
	expiries                expiries
}

// sample counts the keys with a trait, and keeps the one that weighs most.
type sample struct {
	keys, weight    int64
	example, detail string
}

func (t *groupStats) count(k *key) {
	if t.types == nil {
		t.types = map[string]int64{}
	}
	t.keys++
	t.bytes += k.bytes
	if k.kind != "" {
		t.types[display.Key(k.kind)]++
	}
	if k.persistent {
		t.persistent++
	}
}

func (t *groupStats) judge(k *key, needsNoTTL bool) {
	note := func(which trait, has bool, weight int64, detail func(*key) string) {
		if has {
			t.noted[which].add(k, weight, detail)
		}
	}
	size := max(k.bytes, k.length)
	note(isBig, k.big, size, sizeOf)
	note(isBigWithTTL, k.big && !k.expires.IsZero(), size, sizeOf)
	note(hasNoTTL, k.persistent && !needsNoTTL, size, nil)
	note(hasOddName, k.name == "" || display.Odd(k.name), 0, nil)
	note(hasLongName, len(k.name) > longName, int64(len(k.name)), nameLength)
	note(hasStrayName, strays(k.name), 0, nil)
	note(isTiny, k.encoding == "int" || k.encoding == "embstr", 0, nil)
	note(isLoose, k.loose() && 0 < k.length && k.length <= compactMembers, size, sizeOf)
}

// strays reports a name that is not of the form business:table:id, with or without more after it.
func strays(name string) bool {
	parts := strings.SplitN(name, ":", 3)
	return len(parts) < 3 || strings.Trim(parts[0], "0123456789") == "" || parts[1] == "" || parts[2] == ""
}

func (s *sample) add(k *key, weight int64, detail func(*key) string) {
	if s.keys++; s.keys > 1 && weight <= s.weight {
		return
	}
	s.weight, s.example = weight, display.Key(k.name)
	if detail != nil {
		s.detail = detail(k)
	}
}

func (t *groupStats) merge(from *groupStats) {
	t.keys += from.keys
	t.bytes += from.bytes
	t.persistent += from.persistent
	for kind, keys := range from.types {
		t.types[kind] += keys
	}
	for i, other := range from.noted {
		mine := t.noted[i]
		if mine.keys == 0 || other.weight > mine.weight {
			t.noted[i] = other
		}
		t.noted[i].keys = mine.keys + other.keys
	}
	t.expiries.merge(&from.expiries)
}

func sizeOf(k *key) string {
	switch {
	case !k.collection() && k.length > 0:
		return "string of " + byteSize(k.length)
	case !k.collection():
		return display.Key(k.kind) + " of " + byteSize(k.bytes)
	case k.bytes == 0:
		return k.kind + " of " + display.Count(k.length, "member")
	}
	return fmt.Sprintf("%s of %s in %s", k.kind, display.Count(k.length, "member"), byteSize(k.bytes))
}

func nameLength(k *key) string { return display.Count(len(k.name), "byte") }
