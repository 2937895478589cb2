// Package plan binds rules to a copy of MySQL's catalog, and says which keys a change
// makes dirty, which rules a schema change affects, and what SQL finds a key's rows.
// It does no I/O and reads no clock.
package plan

import (
	"slices"

	"github.com/rebuilder/rebuilder/cdc"
)

// Plan is a set of rules under one schema. It never changes.
type Plan struct {
	Rules []*Rule
	// routes lists the rules that a change in each table may concern.
	routes map[cdc.Table][]*Rule
}

// New returns the plan of rules, each at its Index.
func New(rules []*Rule) *Plan {
	p := &Plan{Rules: rules, routes: map[cdc.Table][]*Rule{}}
	for _, b := range rules {
		for table := range b.Watch {
			p.routes[table] = append(p.routes[table], b)
		}
	}
	return p
}

func (p *Plan) concerned(table cdc.Table) []*Rule {
	if table == (cdc.Table{}) {
		return p.Rules
	}
	return p.routes[table]
}

// Watching returns the rules that watch any of some tables, among which the zero Table stands for all.
func (p *Plan) Watching(tables []cdc.Table) (rules []*Rule) {
	for _, table := range tables {
		rules = append(rules, p.concerned(table)...)
	}
	slices.SortFunc(rules, func(a, b *Rule) int { return a.Index - b.Index })
	return slices.Compact(rules)
}

// Watch returns the tables and columns that a source must deliver.
func (p *Plan) Watch() cdc.Watch {
	watch := cdc.Watch{}
	for _, b := range p.Rules {
		for table, columns := range b.Watch {
			watch.Add(table, columns...)
		}
	}
	return watch
}

// Misfits returns the mistakes of those rules that pass a test as [Problems], or nil if there are none.
func (p *Plan) Misfits(test func(*Rule) bool) error {
	var problems Problems
	for _, rule := range p.Rules {
		if len(rule.Mistakes) > 0 && test(rule) {
			problems = append(problems, rule.Mistakes...)
		}
	}
	if len(problems) == 0 {
		return nil
	}
	return problems
}
