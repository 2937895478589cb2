package keypattern

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/internal/keytmpl"
)

const (
	// maxNodes bounds memory.
	maxNodes = 10_000
	// A segment is taken for an id if more than fanout/rareShare of its values
	// have at most rareKeys keys each, or if it has more than fanout values in all.
	fanout    = 200
	rareShare = 10
	rareKeys  = 8
)

// Group is the keys of one pattern.
type Group[T any] struct {
	// Pattern is that of their text.
	Pattern  string
	Encoding keytmpl.Encoding
	Keys     int64
	Value    *T
}

// KeyEncoding returns the key_encoding that a rule needs for keys in an encoding, or "" if it needs none.
func KeyEncoding(e keytmpl.Encoding) string {
	if e == keytmpl.Java {
		return string(e)
	}
	return ""
}

// root is what keys must share to be in one tree.
type root struct {
	separator string
	encoding  keytmpl.Encoding
}

// Groups sorts any number of keys into a bounded number of patterns, and keeps
// a T for each. Where a segment takes many values, it becomes {text}; values
// that have many keys behind them keep patterns of their own.
type Groups[T any] struct {
	merge func(into, from *T)
	roots map[root]*node[T]
	nodes int
}

type node[T any] struct {
	children map[string]*node[T]
	// closed sends new segments to the child Text, so that no value is counted in two places.
	closed bool
	below  int64 // keys that end here or further down
	keys   int64
	value  *T
}

// New returns empty groups. Merge combines the values of two patterns that become one.
func New[T any](merge func(into, from *T)) *Groups[T] {
	return &Groups[T]{merge: merge, roots: map[root]*node[T]{}}
}

// Add counts a key, and returns its group's value, which is valid until the next call.
func (g *Groups[T]) Add(key string) *T {
	if g.nodes > maxNodes {
		// This ends: under a limit of 0, a node keeps one child.
		for limit := fanout; g.nodes > maxNodes/2; limit /= 2 {
			g.generalise(limit)
		}
	}
	text, encoding := keytmpl.Decode(key)
	separator, segments := split(text)
	at := root{separator, encoding}
	if g.roots[at] == nil {
		g.roots[at] = &node[T]{}
	}
	n := g.roots[at]
	for _, segment := range segments {
		n.below++
		n = g.child(n, segment)
	}
	n.below++
	n.keys++
	if n.value == nil {
		n.value = new(T)
	}
	return n.value
}

// List returns the groups, those with the most keys first.
func (g *Groups[T]) List() []Group[T] {
	g.generalise(fanout)
	var groups []Group[T]
	var walk func(n *node[T], path []string, at root)
	walk = func(n *node[T], path []string, at root) {
		if n.keys > 0 {
			groups = append(groups, Group[T]{Pattern: strings.Join(path, at.separator), Encoding: at.encoding, Keys: n.keys, Value: n.value})
		}
		for segment, child := range n.children {
			walk(child, append(path, segment), at)
		}
	}
	for at, n := range g.roots {
		walk(n, nil, at)
	}
	slices.SortFunc(groups, func(a, b Group[T]) int {
		return cmp.Or(cmp.Compare(b.Keys, a.Keys), cmp.Compare(a.Pattern, b.Pattern), cmp.Compare(a.Encoding, b.Encoding))
	})
	return groups
}

func (g *Groups[T]) child(n *node[T], segment string) *node[T] {
	if n.children[segment] == nil && n.closed {
		segment = Text
	}
	if n.children[segment] == nil {
		if n.children == nil {
			n.children = map[string]*node[T]{}
		}
		n.children[strings.Clone(segment)] = &node[T]{} // or it would keep the whole key alive
		g.nodes++
	}
	return n.children[segment]
}

func (g *Groups[T]) generalise(limit int) {
	g.nodes = 0
	for _, n := range g.roots {
		g.nodes += g.fold(n, limit)
	}
}

// fold turns the ids among a node's children into Text, and so on downwards. It
// returns how many nodes are left.
func (g *Groups[T]) fold(n *node[T], limit int) int {
	if rare := n.childrenUpTo(rareKeys); len(rare) > limit/rareShare {
		g.collapse(n, rare)
	}
	if len(n.children) > limit {
		// Fewer than limit/8 children can have more than this share.
		g.collapse(n, n.childrenUpTo(n.below*8/int64(max(limit, 1))))
	}
	count := 1
	for _, child := range n.children {
		count += g.fold(child, limit)
	}
	return count
}

func (n *node[T]) childrenUpTo(keys int64) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(n.children)), func(segment string) bool {
		return segment == Text || n.children[segment].below > keys
	})
}

func (g *Groups[T]) collapse(n *node[T], segments []string) {
	n.closed = true
	for _, segment := range segments {
		g.absorb(g.child(n, Text), n.children[segment])
		delete(n.children, segment)
	}
}

func (g *Groups[T]) absorb(into, from *node[T]) {
	into.below += from.below
	into.keys += from.keys
	if into.value == nil {
		into.value = from.value
	} else if from.value != nil {
		g.merge(into.value, from.value)
	}
	for segment, child := range from.children {
		g.absorb(g.child(into, segment), child)
	}
}
