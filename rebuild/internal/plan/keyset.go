package plan

import (
	"slices"

	"github.com/rebuilder/rebuilder/cdc"
)

// maxPatch is the most members of one key that are patched. Past it the key is rebuilt.
const maxPatch = 500

// Key is a key to delete or rebuild.
type Key struct {
	Name string
	// Rows is nil if the key can only be deleted.
	Rows *Rows
}

// Rows says how to find a key's rows. It is not changed once its key has left a KeySet.
type Rows struct {
	// Values are those of the template's columns.
	Values []cdc.Value
	// Members, if not nil, are the only members that are dirty.
	Members []cdc.Value
	// From, if not nil, is the table to ask first for a key of one row.
	From *Shard
}

// KeySet gathers dirty keys, each once.
type KeySet struct {
	Keys  []Key
	index *keyIndex
	// Merged counts the keys that were added again.
	Merged int
}

// expect makes room in a new set.
func (s *KeySet) expect(keys int) {
	s.Keys, s.index = make([]Key, 0, keys), newKeyIndex(keys)
}

// Add adds a key, or widens what is dirty of one that is there.
func (s *KeySet) Add(k Key) {
	if s.index == nil {
		s.index = newKeyIndex(0)
	}
	at := s.index.place(s.Keys, k.Name)
	if at == len(s.Keys) {
		s.Keys = append(s.Keys, k)
		return
	}
	s.Merged++
	have := s.Keys[at].Rows
	switch {
	case k.Rows == nil:
	case have == nil || k.Rows.Members == nil:
		s.Keys[at] = k
	case have.Members != nil:
		s.Keys[at].Rows = have.with(k.Rows.Members)
	}
}

func (r *Rows) with(members []cdc.Value) *Rows {
	merged := slices.Clip(r.Members)
	for _, member := range members {
		if !slices.Contains(merged, member) {
			merged = append(merged, member)
		}
	}
	if len(merged) > maxPatch {
		merged = nil
	}
	return &Rows{Values: r.Values, Members: merged}
}

// AddRow adds the keys of a row whose template gave key. The values are copied. From is the row's table, or nil.
func (s *KeySet) AddRow(b *Rule, key string, values []cdc.Value, from *Shard) {
	s.addRows(b, key, values, from, cdc.Value{}, true)
}

// addRows keeps the rows only if withRows is set. The member is Absent if it is not known, and then every part of a split key is dirty.
func (s *KeySet) addRows(b *Rule, key string, values []cdc.Value, from *Shard, member cdc.Value, withRows bool) {
	var rows *Rows
	if withRows {
		rows = &Rows{Values: slices.Clone(values)}
		if b.Sharded && !b.IsGroup() {
			rows.From = from
		}
	}
	switch {
	case member.Kind != cdc.Absent && member.Kind != cdc.Null:
		if withRows {
			rows.Members = []cdc.Value{member}
		}
		s.Add(Key{b.PartKey(key, member), rows})
	case b.Split > 0:
		for shard := range b.Split {
			s.Add(Key{b.part(key, shard), rows})
		}
	default:
		s.Add(Key{key, rows})
	}
}

// Incomplete takes keys that were loaded whole, and returns the first part of each split key of which one was loaded only
// for some members. That part was missing, and an application that removed it may have removed the others too.
func (b *Rule) Incomplete(loaded []Key) []Key {
	var first KeySet
	for _, k := range loaded {
		if b.Split > 0 && k.Rows.Members != nil {
			first.Add(Key{b.part(b.wholeOf(k.Name), 0), k.Rows})
		}
	}
	return first.Keys
}

// Parts returns every part of the split key of which k is one. An unsplit key is its own only part.
func (b *Rule) Parts(k Key) []Key {
	if b.Split == 0 {
		return []Key{k}
	}
	var parts KeySet
	parts.AddRow(b, b.wholeOf(k.Name), k.Rows.Values, nil)
	return parts.Keys
}

// Parse finds a key's rows from its text, where that can be done.
func (t *Template) Parse(key string) Key {
	if values, ok := t.Values(key); ok {
		return Key{key, &Rows{Values: values}}
	}
	return Key{Name: key}
}

// Names returns the names of keys.
func Names(dirty []Key) []string { return Map(dirty, func(k Key) string { return k.Name }) }

// Owned returns those of some names that the template owns, as keys.
func (t *Template) Owned(names []string) (keys []Key) {
	for _, name := range names {
		if t.Owns(name) {
			keys = append(keys, t.Parse(name))
		}
	}
	return keys
}

// KeysOf is [Template.Owned] for any of the rule's templates. The keys that only a variant or a former one owns are opaque, and it leaves out the others.
func (b *Rule) KeysOf(t *Template, names []string) []Key {
	if slices.Contains(b.Templates, t) {
		return t.Owned(names)
	}
	names, _ = Divide(names, func(name string) bool { return t.Owns(name) && !ownedBy(b.Templates, name) })
	return Map(names, Opaque)
}

// Opaque returns a key whose rows are unknown.
func Opaque(name string) Key { return Key{Name: name} }

// IsOpaque reports whether the key's rows are unknown, as when its text has a column only hashed.
func (k Key) IsOpaque() bool { return k.Rows == nil }

// Map returns what one makes of each item. Nil stays nil.
func Map[From, To any](items []From, one func(From) To) []To {
	if items == nil {
		return nil
	}
	made := make([]To, len(items))
	for i, item := range items {
		made[i] = one(item)
	}
	return made
}

// Divide returns the items that pass a test, and the others.
func Divide[T any](items []T, test func(T) bool) (passed, others []T) {
	if !slices.ContainsFunc(items, test) {
		return nil, items
	}
	for _, item := range items {
		if test(item) {
			passed = append(passed, item)
		} else {
			others = append(others, item)
		}
	}
	return passed, others
}
