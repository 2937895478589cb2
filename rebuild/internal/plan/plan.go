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

// Affected returns the rules whose tables may have another definition after these changes.
func (p *Plan) Affected(changes []cdc.Change) (rules []*Rule) {
	for i := range changes {
		if c := &changes[i]; c.Op == cdc.OpSchema || c.Op == cdc.OpUnknown {
			rules = append(rules, p.concerned(c.Table)...)
		}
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
