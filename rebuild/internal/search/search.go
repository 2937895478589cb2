// Package search finds the rows of keys among a rule's tables.
//
// A key of one row is answered by the first table that has it, beginning with the one that its change came from.
// A group asks every table. A key has no row only when every table that could hold one has said so.
package search

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// Tables runs queries on the tables of rules. A failure of MySQL is a [write.QueryError].
type Tables interface {
	// Current returns a rule with every table that was there [write.ListLife] ago, and the failures of those of its servers that do not answer.
	Current(ctx context.Context, rule *plan.Rule, p write.Priority) (current *plan.Rule, down map[string]error)
	// Select reads one table's rows for some keys. It calls visit with the place of each row's key, and the row's items, which are reused.
	Select(ctx context.Context, rule *plan.Rule, ask plan.Ask, how plan.Selection, p write.Priority, visit func(at int, items []string, rank plan.Rank) error) error
	// Exists runs [plan.ExistsQuery], and calls visit with the place of each row's ask, and the key that the template gives it.
	Exists(ctx context.Context, rule *plan.Rule, t *plan.Template, asks []plan.Ask, how plan.Existence, p write.Priority, visit func(ask int, key string)) error
}

// search is one load.
type search struct {
	tables   Tables
	rule     *plan.Rule
	template *plan.Template
	keys     []plan.Key
	reading  write.Reading
	visit    func(at int, items []string) error

	// foundIn has, for each key, the first table that had a row.
	foundIn           []*plan.Shard
	unanswered, unfit []bool
	failure           error
	down              map[string]error
	// merger is nil unless ordered rows may come from several tables.
	merger *merger
}

// ask is some keys, by their places, to look for in one table.
type ask struct {
	shard  *plan.Shard
	places []int
}

func newSearch(tables Tables, rule *plan.Rule, t *plan.Template, keys []plan.Key, r write.Reading) *search {
	n := len(keys)
	return &search{tables: tables, rule: rule, template: t, keys: keys, reading: r, foundIn: make([]*plan.Shard, n), unanswered: make([]bool, n), unfit: make([]bool, n)}
}

// Load is [write.Loader.Load] for a rule's tables.
func Load(ctx context.Context, tables Tables, rule *plan.Rule, keys []plan.Key, r write.Reading, visit func(at int, items []string) error) error {
	if !rule.Sharded {
		return tables.Select(ctx, rule, plan.Ask{Shard: rule.First(), Keys: keys}, plan.Selection{Patch: r.Patch}, r.Priority,
			func(at int, items []string, _ plan.Rank) error { return visit(at, items) })
	}
	s := newSearch(tables, rule, rule.Templates[0], keys, r)
	s.visit = visit
	if r.Every == nil {
		if err := s.readAll(ctx, s.hinted()); err != nil {
			return err
		}
	}
	if err := s.askOthers(ctx); err != nil {
		return err
	}
	return s.incomplete()
}

// hinted returns the asks for the tables that the keys' changes came from.
func (s *search) hinted() (asks []ask) {
	places := map[*plan.Shard]int{}
	for at, k := range s.keys {
		if from := k.Rows.From; from != nil && from.Fits() {
			if _, seen := places[from]; !seen {
				places[from], asks = len(asks), append(asks, ask{shard: from})
			}
			asks[places[from]].places = append(asks[places[from]].places, at)
		}
	}
	return asks
}

// isOpen reports whether more tables must be asked for a key.
func (s *search) isOpen(at int) bool {
	return !s.unanswered[at] && !s.unfit[at] && (s.foundIn[at] == nil || s.rule.IsGroup() || s.reading.Every != nil)
}

func (s *search) open(places []int) []int {
	open, _ := plan.Divide(places, s.isOpen)
	return open
}

// askOthers asks every table that could hold a key which is still open.
func (s *search) askOthers(ctx context.Context) error {
	asks := s.others(ctx)
	if len(asks) > 1 && slices.ContainsFunc(asks, func(a ask) bool { return a.shard.IsOrdered() }) && s.sharesKeys(asks) {
		s.merger = &merger{scales: make([]plan.Scales, len(s.keys))}
	}
	for _, run := range runsOf(s.template, asks) {
		located, err := s.locate(ctx, run, len(asks) > fewTables)
		if err == nil {
			err = s.readAll(ctx, located)
		}
		if err != nil {
			return err
		}
	}
	s.giveUpIfDown(func(at int) bool { return s.isOpen(at) })
	return s.merger.flush(func(at int, items []string) error {
		if !s.isOpen(at) {
			return nil
		}
		return s.visit(at, items)
	})
}

// others returns the asks of all tables for the keys that are open, in the tables' order.
func (s *search) others(ctx context.Context) (asks []ask) {
	var open []int
	for at := range s.keys {
		if s.isOpen(at) {
			open = append(open, at)
		}
	}
	if len(open) == 0 {
		return nil
	}
	var current *plan.Rule
	current, s.down = s.tables.Current(ctx, s.rule, s.reading.Priority)
	if s.rule.IsGroup() { // None could be whole.
		s.giveUpIfDown(func(int) bool { return true })
	}
	places, holders := map[string][]int{}, map[string][]*plan.Shard{}
	for _, at := range s.open(open) {
		id, shards := current.Holders(s.template, s.keys[at])
		places[id], holders[id] = append(places[id], at), shards
	}
	for id, shards := range holders {
		for _, shard := range shards {
			if s.down[shard.ID.Server] == nil {
				asks = append(asks, ask{shard, places[id]})
			}
		}
	}
	slices.SortFunc(asks, func(a, b ask) int { return a.shard.Place().Compare(b.shard.Place()) })
	return asks
}

// giveUpIfDown leaves some keys unanswered if a server that may have their rows is down.
func (s *search) giveUpIfDown(chosen func(at int) bool) {
	for _, server := range s.rule.OwnServers() {
		for at := range s.keys {
			if err := s.down[server]; err != nil && chosen(at) {
				s.unanswered[at], s.failure = true, cmp.Or(s.failure, err)
			}
		}
	}
}

// sharesKeys reports whether some key is asked of two tables. Asks for the same key have the same places.
func (s *search) sharesKeys(asks []ask) bool {
	seen := map[int]bool{}
	return slices.ContainsFunc(asks, func(a ask) bool {
		again := seen[a.places[0]]
		seen[a.places[0]] = true
		return again
	})
}

func (s *search) readAll(ctx context.Context, asks []ask) error {
	for _, a := range asks {
		if a.places = s.open(a.places); len(a.places) == 0 {
			continue
		}
		err := s.read(ctx, a)
		if schema.IsInconvertible(err) {
			err = s.readAll(ctx, slices.Concat(halves([]ask{a})...))
		}
		if err := s.pass(ctx, err, a); err != nil {
			return err
		}
	}
	return nil
}

// halves divides asks by their keys, after MySQL has refused one for text that the tables cannot hold. Of that key alone, nothing is left to ask.
func halves(asks []ask) [][]ask {
	places := slices.Concat(plan.Map(asks, func(a ask) []int { return a.places })...)
	low, high := slices.Min(places), slices.Max(places)
	if low == high {
		return nil
	}
	parts := make([][]ask, 2)
	for _, a := range asks {
		first, second := plan.Divide(a.places, func(at int) bool { return at <= (low+high)/2 })
		parts[0], parts[1] = append(parts[0], ask{a.shard, first}), append(parts[1], ask{a.shard, second})
	}
	return parts
}

// read hands on the rows that one table has.
func (s *search) read(ctx context.Context, a ask) error {
	how, told := plan.Selection{Patch: s.reading.Patch, Ranked: s.merger != nil}, map[int]bool{}
	return s.tables.Select(ctx, s.rule, s.export(a), how, s.reading.Priority, func(i int, items []string, rank plan.Rank) error {
		at := a.places[i]
		if s.reading.Every != nil && !told[at] {
			told[at] = true
			s.reading.Every(at, a.shard)
		}
		switch s.foundIn[at] = cmp.Or(s.foundIn[at], a.shard); {
		case s.merger != nil:
			s.unfit[at] = s.unfit[at] || !s.merger.scales[at].Admit(rank)
			return s.merger.add(at, items, rank)
		case s.rule.IsGroup() || s.foundIn[at] == a.shard:
			return s.visit(at, items)
		}
		return nil
	})
}

func (s *search) export(a ask) plan.Ask {
	return plan.Ask{Shard: a.shard, Keys: plan.Map(a.places, func(at int) plan.Key { return s.keys[at] })}
}

// pass goes on without the keys of some asks whose query has failed. It returns any other error.
func (s *search) pass(ctx context.Context, err error, asks ...ask) error {
	if !errors.As(err, new(write.QueryError)) || write.BlamesRows(err) || ctx.Err() != nil {
		return err
	}
	s.failure = cmp.Or(s.failure, err)
	for _, a := range asks {
		for _, at := range a.places {
			s.unanswered[at] = true
		}
	}
	return nil
}

// incomplete returns the error for the keys that have no whole answer, if there are any.
func (s *search) incomplete() error {
	e := &write.IncompleteError{Err: s.failure}
	for at := range s.keys {
		if s.unanswered[at] {
			e.Unanswered = append(e.Unanswered, at)
		} else if s.unfit[at] {
			e.Unfit = append(e.Unfit, at)
		}
	}
	if len(e.Unanswered)+len(e.Unfit) == 0 {
		return nil
	}
	return e
}
