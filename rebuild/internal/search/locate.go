package search

import (
	"context"
	"errors"
	"slices"

	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

const (
	// Up to fewTables are each asked for rows at once. More are first asked together which keys they have.
	fewTables = 4
	// One such query has at most tablesPerQuery tables and valuesPerQuery values.
	tablesPerQuery, valuesPerQuery = 64, 10_000
)

var errUnread = write.QueryError{Err: errors.New("the definition of one of the rule's tables cannot be read now")}

// runsOf divides asks into those that one query can locate.
func runsOf(t *plan.Template, asks []ask) (runs [][]ask) {
	values := 0
	for i, a := range asks {
		size := len(a.places) * len(t.Columns)
		if last := len(runs) - 1; i > 0 && len(runs[last]) < tablesPerQuery && values+size <= valuesPerQuery && goTogether(t, a.shard, asks[i-1].shard) {
			runs[last], values = append(runs[last], a), values+size
		} else {
			runs, values = append(runs, []ask{a}), size
		}
	}
	return runs
}

func goTogether(t *plan.Template, a, b *plan.Shard) bool {
	return a.Fits() && b.Fits() && a.ID.Server == b.ID.Server && a.Template(t) == b.Template(t) && a.HasForeignRows() == b.HasForeignRows()
}

// locate returns those of a run's asks whose tables are to be read. With narrow, it first finds out which have rows.
func (s *search) locate(ctx context.Context, run []ask, narrow bool) ([]ask, error) {
	first := run[0].shard
	switch {
	case first.Fits() && (!narrow || first.HasForeignRows()):
		return run, nil
	case first.Fits():
		return s.exists(ctx, run, plan.Existence{Any: s.rule.IsGroup()})
	case !first.IsKnown() || !first.IsMisfit():
		return nil, s.pass(ctx, errUnread, run...)
	case first.Template(s.template) == nil: // Its rows have no keys.
		return nil, nil
	}
	var err error
	if !first.HasForeignRows() || !s.rule.IsGroup() {
		run, err = s.exists(ctx, run, plan.Existence{})
	}
	for _, a := range run {
		for _, at := range s.open(a.places) {
			s.unfit[at] = true
		}
	}
	return nil, err
}

// exists returns asks for the open keys that the tables of a run have rows for.
func (s *search) exists(ctx context.Context, run []ask, how plan.Existence) (found []ask, err error) {
	run = slices.DeleteFunc(plan.Map(run, func(a ask) ask { return ask{a.shard, s.open(a.places)} }), func(a ask) bool { return len(a.places) == 0 })
	if len(run) == 0 {
		return nil, nil
	}
	has := make([]map[string]bool, len(run))
	err = s.tables.Exists(ctx, s.rule, s.template, plan.Map(run, s.export), how, s.reading.Priority, func(i int, key string) {
		if has[i] == nil {
			has[i] = map[string]bool{}
		}
		has[i][key] = true
	})
	if schema.IsInconvertible(err) {
		for _, half := range halves(run) {
			some, err := s.exists(ctx, half, how)
			if found = append(found, some...); err != nil {
				return nil, err
			}
		}
		return found, nil
	}
	if err != nil {
		return nil, s.pass(ctx, err, run...)
	}
	for i, a := range run {
		if has[i] != nil && !how.Any {
			a.places, _ = plan.Divide(a.places, func(at int) bool {
				key, _ := s.template.Render(s.keys[at].Rows.Values) // The part of a split key has another name.
				return has[i][key]
			})
		}
		if has[i] != nil {
			found = append(found, a)
		}
	}
	return found, nil
}

// WithoutRow returns those of a template's keys for which no table has a row. It fails unless every table has answered.
func WithoutRow(ctx context.Context, tables Tables, rule *plan.Rule, t *plan.Template, keys []plan.Key, how plan.Existence) (without []plan.Key, err error) {
	s := newSearch(tables, rule, t, keys, write.Reading{Priority: write.Background})
	for _, run := range runsOf(t, s.others(ctx)) {
		var found []ask
		switch first := run[0].shard; {
		case !first.IsKnown():
			err = s.pass(ctx, errUnread, run...)
		case first.Template(t) != nil:
			found, err = s.exists(ctx, run, how)
		}
		if err != nil {
			return nil, err
		}
		for _, a := range found {
			for _, at := range a.places {
				s.foundIn[at] = a.shard
			}
		}
	}
	s.giveUpIfDown(func(at int) bool { return s.foundIn[at] == nil })
	for at, k := range keys {
		if s.foundIn[at] == nil {
			without = append(without, k)
		}
	}
	return without, s.failure
}
