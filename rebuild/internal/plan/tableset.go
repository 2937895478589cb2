package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/tablepattern"
)

// Server is a MySQL server. A deployment's only one may have no name.
type Server struct {
	// ID is what its marks are stored under, and Database that of tables which are named without one.
	Name, ID, Database string
}

// ServerNamed returns the one of some that a batch of changes names as its source.
func ServerNamed(servers []Server, name string) (Server, error) {
	if at := slices.IndexFunc(servers, func(s Server) bool { return s.Name == name }); at >= 0 {
		return servers[at], nil
	}
	return Server{}, fmt.Errorf("there is no server %q; the rules were bound to %q", name, Map(servers, func(s Server) string { return s.Name }))
}

// Place is a table on a server.
type Place struct {
	Server string
	cdc.Table
}

// String names it for an operator.
func (p Place) String() string {
	if p.Server == "" {
		return p.Table.String()
	}
	return p.Table.String() + " on " + p.Server
}

// Compare orders places by server, database and name.
func (p Place) Compare(other Place) int {
	return cmp.Or(strings.Compare(p.Server, other.Server), strings.Compare(p.Database, other.Database), strings.Compare(p.Name, other.Name))
}

// tableSet is the tables that a rule, or one of its dependencies, names.
type tableSet struct {
	// field is the rule's field that names them.
	field string
	// pattern is nil if they are named by table.
	table   string
	pattern *tablepattern.Pattern
	// shapes has that of each of the pattern's groups.
	shapes map[string]string
	// servers is in the order of their ids.
	servers []Server
}

// newTableSet returns one without servers if the fields have a mistake, which [Validate] reports.
func newTableSet(prefix, table, tables string, sources []string, all []Server) tableSet {
	set := tableSet{field: prefix + "table", table: table}
	if tables != "" {
		set.field = prefix + "tables"
		set.pattern, _ = tablepattern.Compile(tables)
	}
	if (table == "") == (set.pattern == nil) {
		return set
	}
	set.shapes = map[string]string{}
	for _, name := range set.groups() {
		set.shapes[name] = set.pattern.Shape(name)
	}
	for _, server := range all {
		if len(sources) == 0 || slices.Contains(sources, server.Name) {
			set.servers = append(set.servers, server)
		}
	}
	slices.SortFunc(set.servers, func(a, b Server) int { return strings.Compare(a.ID, b.ID) })
	return set
}

func (s tableSet) on(name string) (Server, bool) {
	if at := slices.IndexFunc(s.servers, func(server Server) bool { return server.Name == name }); at >= 0 {
		return s.servers[at], true
	}
	return Server{}, false
}

func (s tableSet) groups() []string {
	if s.pattern == nil {
		return nil
	}
	return s.pattern.Groups()
}

// watched returns the entry of a watch that stands for the set on a server.
func (s tableSet) watched(server Server) cdc.Table {
	if s.pattern != nil {
		return cdc.Matching(s.pattern.String())
	}
	return tableNamed(s.table, server.Database)
}

// match reports whether a table, or any table of a database, may be one of the set's.
func (s tableSet) match(p Place) (tablepattern.Groups, bool) {
	switch server, ok := s.on(p.Server); {
	case !ok:
		return nil, false
	case s.pattern == nil:
		return nil, s.watched(server) == p.Table
	case p.IsDatabase():
		return s.pattern.MatchDatabase(p.Database)
	}
	return s.pattern.Match(p.Table)
}

// ShardID names a shard within its rule.
type ShardID struct {
	// Set is 0 for one of the rule's own tables, and then counts its dependencies.
	Set int
	Place
}

// HasPatternOn reports whether the rule's tables on a server must be looked for in a list.
func (b *Rule) HasPatternOn(server string) bool {
	return slices.ContainsFunc(b.sets, func(s tableSet) bool { _, on := s.on(server); return on && s.pattern != nil })
}

// Candidates returns the shards that the rule has on a server if the tables exist: those that it names, and those of some tables that match.
func (b *Rule) Candidates(name string, tables []cdc.Table) (ids []ShardID) {
	for i, set := range b.sets {
		switch server, on := set.on(name); {
		case !on:
		case set.pattern == nil:
			ids = append(ids, ShardID{i, Place{name, set.watched(server)}})
		default:
			for _, table := range tables {
				if set.pattern.Matches(table) {
					ids = append(ids, ShardID{i, Place{name, table}})
				}
			}
		}
	}
	return ids
}
