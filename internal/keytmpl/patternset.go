package keytmpl

import (
	"slices"
	"strings"
)

// PatternSet tells whether a key matches any of many patterns, without trying each. It is a tree with a level for each piece.
type PatternSet struct {
	// next is by the piece that a * follows, and last has the pieces that end a pattern. lengths are those of both.
	next    map[string]*PatternSet
	last    map[string]bool
	lengths []int
}

// NewPatternSet returns the set of some patterns.
func NewPatternSet(patterns []string) *PatternSet {
	root := &PatternSet{}
	for _, pattern := range patterns {
		root.add(Pieces(pattern))
	}
	return root
}

func (s *PatternSet) add(pieces []string) {
	piece := pieces[0]
	if !slices.Contains(s.lengths, len(piece)) {
		s.lengths = append(s.lengths, len(piece))
	}
	if len(pieces) == 1 {
		if s.last == nil {
			s.last = map[string]bool{}
		}
		s.last[piece] = true
		return
	}
	if s.next == nil {
		s.next = map[string]*PatternSet{}
	}
	if s.next[piece] == nil {
		s.next[piece] = &PatternSet{}
	}
	s.next[piece].add(pieces[1:])
}

// Matches reports whether a key matches one of the patterns.
func (s *PatternSet) Matches(key string) bool {
	return s.last[key] || slices.ContainsFunc(s.lengths, func(n int) bool {
		return n <= len(key) && s.next[key[:n]] != nil && s.next[key[:n]].matchesAfterStar(key[n:])
	})
}

func (s *PatternSet) matchesAfterStar(rest string) bool {
	for _, n := range s.lengths {
		if n <= len(rest) && s.last[rest[len(rest)-n:]] {
			return true
		}
		for at := 0; at+n <= len(rest) && len(s.next) > 0; at++ {
			// A piece's first place leaves the most for those after it.
			piece := rest[at : at+n]
			if next := s.next[piece]; next != nil && strings.Index(rest, piece) == at && next.matchesAfterStar(rest[at+n:]) {
				return true
			}
		}
	}
	return false
}
