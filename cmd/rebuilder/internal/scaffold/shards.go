package scaffold

import (
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// shard is one of some tables that are alike.
type shard struct {
	cdc.Table
	// shape describes some table with the same columns and indexes.
	shape *schema.Table
	// texts has its text for each of the parts.
	texts []string
}

// part is a place where the names of some tables differ.
type part struct {
	// name is for a group that takes it.
	name string
	// tenant says that it is a word. Any other is a number.
	tenant bool
}

// shards is tables that one rule can have. The first has the commonest shape.
type shards struct {
	databases lookalikes
	tables    []shard
	// literals stand around the parts, in database.table.
	literals []string
	parts    []part
}

func newShards(databases lookalikes, tables []shard) *shards {
	s := &shards{databases: databases, tables: slices.Clone(tables), literals: []string{""}}
	for i := range s.tables {
		s.tables[i].texts = nil
	}
	if first := tables[0].Database; !s.vary(func(t shard) string { return t.Database }) {
		s.addLiteral(first)
	} else if databases.tenants {
		s.addLiteral(databases.prefix)
		s.addPart(part{name: "tenant", tenant: true}, func(t shard) string { return databases.tenant(t.Database) })
		s.addLiteral(databases.suffix)
	} else {
		s.addNumbered(databaseGroup(first), func(t shard) string { return t.Database })
	}
	s.addLiteral(".")
	s.addNumbered("shard", func(t shard) string { return t.Name })
	return s
}

func databaseGroup(database string) string {
	if slices.Contains(wordsOf(database), "tenant") {
		return "tenant"
	}
	return "db"
}

func (s *shards) vary(textOf func(shard) string) bool {
	return slices.ContainsFunc(s.tables, func(t shard) bool { return textOf(t) != textOf(s.tables[0]) })
}

func (s *shards) addLiteral(text string) { s.literals[len(s.literals)-1] += text }

func (s *shards) addPart(p part, textOf func(shard) string) {
	s.parts, s.literals = append(s.parts, p), append(s.literals, "")
	for i, t := range s.tables {
		s.tables[i].texts = append(s.tables[i].texts, textOf(t))
	}
}

// addNumbered makes a part of each number in a name that varies. So it does of the year in log_2026_01, which will, but not of the 2 in oauth2_01.
func (s *shards) addNumbered(group string, nameOf func(shard) string) {
	literals := number.Split(nameOf(s.tables[0]), -1)
	for i, literal := range literals[:len(literals)-1] {
		s.addLiteral(literal)
		textOf := func(t shard) string { return number.FindAllString(nameOf(t), -1)[i] }
		if s.vary(textOf) || s.vary(nameOf) && strings.TrimRight(literal, nameSeparators) != literal {
			s.addPart(part{name: group}, textOf)
		} else {
			s.addLiteral(textOf(s.tables[0]))
		}
	}
	s.addLiteral(literals[len(literals)-1])
}

// String names the tables for people.
func (s *shards) String() string { return strings.Join(s.literals, "*") }

// stem is the tables' name without the numbers that are parts.
func (s *shards) stem() string {
	whole := strings.Join(s.literals, "")
	return whole[strings.LastIndexByte(whole, '.')+1:]
}

// in lists those in a database.
func (s *shards) in(database string) []shard {
	return slices.DeleteFunc(slices.Clone(s.tables), func(t shard) bool { return t.Database != database })
}

// ofTenant returns those of one tenant, or nil.
func (s *shards) ofTenant(name string) *shards {
	if own := s.in(s.databases.prefix + name + s.databases.suffix); s.databases.tenants && len(own) > 0 {
		return newShards(s.databases, own)
	}
	return nil
}
