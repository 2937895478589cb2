package sqldb

import (
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// Focus says what a refresh reads. A rule with one table on one server is always bound whole.
type Focus struct {
	Depth Depth
	// List has the server's tables listed, to find those that have come or gone. Otherwise only the named ones may have.
	List  bool
	named []cdc.Table
	// only, if set, chooses the known shards to bind again. stale chooses those whose SQL is to be checked, too.
	only  func(*plan.Shard) bool
	stale bool
	// first says that the rules have never been bound.
	first bool
}

// After returns the focus for DDL on some tables, among which the zero Table stands for all.
func After(tables []cdc.Table) Focus {
	if slices.Contains(tables, cdc.Table{}) {
		return Focus{List: true}
	}
	return Focus{
		List: slices.ContainsFunc(tables, cdc.Table.IsDatabase), named: tables,
		only: func(s *plan.Shard) bool { return slices.ContainsFunc(tables, s.Concerns) },
	}
}

func unsettledShards() Focus {
	return Focus{Depth: Queries, stale: true, only: func(s *plan.Shard) bool { return !s.Fits() || s.Trouble != plan.Trouble{} }}
}

// lists reports whether a rule needs the list of a server's tables. The binder's lock is held.
func (f Focus) lists(rule *plan.Rule, known *binding, server string) bool {
	return rule.HasPatternOn(server) && (f.List || known.isBehind(server) || f.stale && !rule.Fits()) || f.List && f.only != nil && rule.Sharded
}

func (k *binding) isBehind(server string) bool { return k.behind[server] || !k.reached[server] }

// choose returns the shards of a rule on a server that are to be bound. Listed is nil unless there is a list. The binder's lock is held.
func (f Focus) choose(rule *plan.Rule, known *binding, server string, listed *listing) (ids []plan.ShardID) {
	all, tables := f.only == nil || !rule.Sharded || known.isBehind(server), f.named
	if listed != nil {
		tables = listed.tables
	}
	for _, id := range rule.Candidates(server, tables) {
		if e := known.shards[id]; e.shard == nil || e.shard.Missing && e.shard.IsMatched() {
			ids = append(ids, id)
		}
	}
	for id, e := range known.shards {
		switch s := e.shard; {
		case id.Server != server || s.Missing && s.IsMatched():
		case all || f.only(s) || f.stale && known.stale[id] || listed != nil && listed.has(s) != s.IsKnown():
			ids = append(ids, id)
		}
	}
	return ids
}

// listing is the tables of a server.
type listing struct {
	tables        []cdc.Table
	exact, folded map[cdc.Table]bool
}

func newListing(tables []cdc.Table) *listing {
	l := &listing{tables: tables, exact: make(map[cdc.Table]bool, len(tables)), folded: map[cdc.Table]bool{}}
	for _, table := range tables {
		l.exact[table], l.folded[fold(table)] = true, true
	}
	return l
}

// has ignores case for a table that was never found, since the rule may spell it otherwise than the server.
func (l *listing) has(s *plan.Shard) bool {
	return l.exact[s.Definition.Table] || !s.IsKnown() && l.folded[fold(s.Definition.Table)]
}

func fold(t cdc.Table) cdc.Table {
	return cdc.Table{Database: strings.ToLower(t.Database), Name: strings.ToLower(t.Name)}
}
