package state

import (
	"context"
	"slices"

	"github.com/rebuilder/rebuilder/cdc"
)

// Marked is a rule that a mark is to be recorded for.
type Marked struct {
	Rule *Rule
	// Covered says that the reader published everything that the rule needs.
	Covered bool
	// Tally is added to the rule's.
	Tally Tally
}

type pendingMark struct {
	partition int
	mark      cdc.Mark
	rules     []Marked
}

// Mark records that a partition's changes up to a mark have had their first pass. It waits out an outage.
//
// Marks come down all partitions at once, and change the same hashes. Those that
// arrive during one update share the next, where each would otherwise upset the others'.
func (s *Store) Mark(ctx context.Context, partition int, m *cdc.Mark, rules []Marked) error {
	own := &pendingMark{partition, *m, rules}
	s.mu.Lock()
	s.marks = append(s.marks, own)
	s.mu.Unlock()
	defer s.forget(own)
	select {
	case s.recording <- struct{}{}:
		defer func() { <-s.recording }()
	case <-ctx.Done():
		return ctx.Err()
	}
	s.mu.Lock()
	marks := slices.Clone(s.marks)
	s.mu.Unlock()
	if !slices.Contains(marks, own) {
		return nil
	}
	if err := s.insist(ctx, markChanges(marks)...); err != nil {
		return err
	}
	s.forget(marks...)
	return nil
}

func (s *Store) forget(marks ...*pendingMark) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.marks = slices.DeleteFunc(s.marks, func(m *pendingMark) bool { return slices.Contains(marks, m) })
}

// markChanges returns one change for each rule, which records all of its marks in order.
func markChanges(marks []*pendingMark) (changes []change) {
	steps := map[*Rule][]func(*Status){}
	for _, p := range marks {
		for _, m := range p.rules {
			if steps[m.Rule] == nil {
				changes = append(changes, change{rule: m.Rule, apply: func(s *Status) {
					for _, step := range steps[m.Rule] {
						step(s)
					}
				}})
			}
			steps[m.Rule] = append(steps[m.Rule], func(s *Status) {
				s.recordMark(p.partition, p.mark, m.Rule.Fingerprint, m.Covered)
				if s.Fingerprint.Values == m.Rule.Fingerprint.Values {
					s.Tally = Tally{s.Tally.Dirty + m.Tally.Dirty, s.Tally.Found + m.Tally.Found}
				}
			})
		}
	}
	return changes
}
