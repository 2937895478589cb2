package state

import (
	"context"
	"slices"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
)

// Mark says that a partition's changes up to a mark have had their first pass, or that a request stands for those that have not.
type Mark struct {
	cdc.Mark
	Partition
	// Covered says that the reader published everything that the rule needs.
	Covered bool
	// Interrupted says that changes since the partition's last stored mark may have gone to a worker without this version of the rule.
	// The times need not show that: they stand still while there are doubts, and a huge transaction has no marks.
	Interrupted bool
	// Resumed says that the partition may have been with another process since this one's last mark. It is then interrupted if a worker has run without the rule.
	Resumed bool
	// Indexing is the state of the worker's index.
	Indexing Indexing
}

// Absorb makes one mark of this and the next of its partition, unless that would hide something, and reports whether it did.
func (m *Mark) Absorb(next Mark) bool {
	if !next.Since.Equal(m.Time) || m.Since.After(m.Time) || next.Since.After(next.Time) ||
		next.Covered != m.Covered || next.Unproven != m.Unproven || next.Partitions != m.Partitions || len(next.Doubts) != len(m.Doubts) {
		return false
	}
	next.Since, next.Interrupted, next.Resumed = m.Since, m.Interrupted || next.Interrupted, m.Resumed || next.Resumed
	*m = next
	return true
}

// Report is what a worker has done for one rule, and has left to do.
type Report struct {
	Rule     *Rule
	Requests []Request
	// Marks and Sightings are in order, for each partition.
	Marks     []Mark
	Sightings []Sighting
	// Tally is added to the rule's.
	Tally Tally
}

// Record stores reports, each in one step, and returns the error of each.
func (s *Store) Record(ctx context.Context, reports []Report) []error {
	absences, err := s.readAbsences(ctx, reports)
	if err != nil {
		return slices.Repeat([]error{err}, len(reports))
	}
	changes := make([]change, len(reports))
	for i, r := range reports {
		changes[i] = change{rule: r.Rule, routine: true, apply: func(s *Status) {
			version := r.Rule.Fingerprint()
			s.settling.follow(r.Rule.LooksUp, s.Watermark)
			for _, seen := range r.Sightings {
				s.recordSighting(seen)
			}
			for _, q := range r.Requests {
				s.submit(q)
			}
			for _, m := range r.Marks {
				m.Interrupted = m.Interrupted || m.Resumed && absences.since(r.Rule.name, s.lastMarkOf(m.Partition))
				s.recordMark(m, version, r.Rule.Version)
			}
			if s.Fingerprint.Values == version.Values {
				s.Tally = Tally{s.Tally.Dirty + r.Tally.Dirty, s.Tally.Found + r.Tally.Found}
			}
		}}
	}
	_, errs := s.update(ctx, changes...)
	return errs
}

// Period is how often the marks of rules that have no changes are recorded, and their state read, when there are so many rules.
// It is zero if that is done for every mark.
func Period(rules int) time.Duration {
	const many = 50
	if rules > many {
		return time.Second
	}
	return 0
}
