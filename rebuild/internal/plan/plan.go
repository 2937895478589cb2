// Package plan binds rules to a copy of MySQL's catalog, and says which keys a change
// makes dirty, which rules a schema change affects, and what SQL finds a key's rows.
// It does no I/O and reads no clock.
package plan

import (
	"slices"
	"sync"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/scope"
)

// Plan is a set of rules under one schema. It never changes.
type Plan struct {
	Rules []*Rule

	mu sync.RWMutex
	// routes remembers, for each place that has had a change, the rules that it concerns.
	routes map[Place][]route
}

// route says how the changes of a table concern one rule.
type route struct {
	// at is the rule's place in the plan's list.
	at     int
	shards []*Shard
	// triggers are the shards' own for the table, and indirect the shards whose keys its rows may change in another way.
	// With a thousand tables, finding these again for each change would wait on memory more than it works.
	triggers []*Trigger
	indirect []*Shard
	// unbound says that the table may be one of the rule's, and has no shard. scope then has its keys.
	unbound bool
	scope   scope.Scope
	// hidden says that the user may not read it.
	hidden bool
}

// New returns the plan of some rules.
func New(rules []*Rule) *Plan { return &Plan{Rules: rules, routes: map[Place][]route{}} }

func (p *Plan) routesOf(place Place) []route {
	p.mu.RLock()
	routes, known := p.routes[place]
	if p.mu.RUnlock(); known {
		return routes
	}
	for at, b := range p.Rules {
		if r := b.route(place); r.unbound || len(r.shards) > 0 {
			r.at = at
			routes = append(routes, r)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.routes[place] = routes
	return routes
}

func (b *Rule) route(place Place) route {
	if place.Table == (cdc.Table{}) {
		return route{unbound: b.IsOn(place.Server)}
	}
	r := route{shards: b.watchers[place], hidden: b.Hides(place)}
	for _, s := range r.shards {
		if r.triggers = append(r.triggers, s.triggersOn(place.Table)...); len(s.cascades) > 0 || s.IsMisfit() {
			r.indirect = append(r.indirect, s)
		}
	}
	for i, set := range b.sets {
		if groups, ok := set.match(place); ok && b.shard(i, place) == nil {
			if !r.unbound {
				r.unbound, r.scope = true, b.scopeOf(groups)
			}
			r.scope = r.scope.With(b.scopeOf(groups))
		}
	}
	return r
}

// HiddenAmong returns the hidden tables whose rows a server's changes show. The source could read them, so they may have been granted.
func (p *Plan) HiddenAmong(server string, changes []cdc.Change) (tables []cdc.Table) {
	if !slices.ContainsFunc(p.Rules, func(b *Rule) bool { return len(b.Hidden) > 0 }) {
		return nil
	}
	seen := map[cdc.Table]bool{}
	for i := range changes {
		if c := &changes[i]; c.Op != cdc.OpSchema && c.Op != cdc.OpUnknown && !seen[c.Table] {
			if seen[c.Table] = true; slices.ContainsFunc(p.routesOf(Place{server, c.Table}), func(r route) bool { return r.hidden }) {
				tables = append(tables, c.Table)
			}
		}
	}
	return tables
}

// Watching returns the rules that watch any of some tables on a server, among which the zero Table stands for all.
func (p *Plan) Watching(server string, tables []cdc.Table) (rules []*Rule) {
	for _, table := range tables {
		for _, r := range p.routesOf(Place{server, table}) {
			rules = append(rules, p.Rules[r.at])
		}
	}
	slices.SortFunc(rules, func(a, b *Rule) int { return a.Index - b.Index })
	return slices.Compact(rules)
}

// Watch returns the tables and columns that the source of a server must deliver.
func (p *Plan) Watch(server string) cdc.Watch {
	watch := cdc.Watch{}
	for _, b := range p.Rules {
		addWatch(watch, b.Watch[server])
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
