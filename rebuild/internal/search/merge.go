package search

import (
	"slices"

	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

const (
	// mergeBytes is the most memory that the rows of one load take while they wait to be put in order.
	mergeBytes = 64 << 20
	// rowBytes is about what a row takes beside its text, and termBytes each term of its rank.
	rowBytes, termBytes = 100, 150
)

// merger puts the rows of several tables in one order.
type merger struct {
	rows  []row
	bytes int
	// scales is by the key's place.
	scales []plan.Scales
}

type row struct {
	at    int
	items []string
	rank  plan.Rank
}

func (m *merger) add(at int, items []string, rank plan.Rank) error {
	m.rows, m.bytes = append(m.rows, row{at, slices.Clone(items), rank}), m.bytes+rowBytes+termBytes*len(rank)+rank.Bytes()
	for _, item := range items {
		m.bytes += len(item)
	}
	if m.bytes > mergeBytes {
		return write.ErrTooMuch
	}
	return nil
}

// flush hands on the rows, if there is a merger. Those that rank alike keep the order of their tables.
func (m *merger) flush(visit func(at int, items []string) error) error {
	if m == nil {
		return nil
	}
	slices.SortStableFunc(m.rows, func(a, b row) int { return a.rank.Compare(b.rank) })
	for _, r := range m.rows {
		if err := visit(r.at, r.items); err != nil {
			return err
		}
	}
	return nil
}
