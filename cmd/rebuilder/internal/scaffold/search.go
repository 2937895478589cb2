package scaffold

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// tablesPerSearch is how many tables one query looks in.
const tablesPerSearch = 64

// search looks for the samples' rows in all the shards. It ends early once it has found each, and two that collide.
type search struct {
	*guess
	key *template
	// wanted has the samples' values, by the texts of their groups.
	wanted map[string][]keyValues
	// holders has the first table with a row for each key, as that is rendered.
	holders   map[string]*shard
	collision *collision
}

// collision is a key for which two tables each have a row, though they should not share it.
type collision struct {
	key           string
	first, second cdc.Table
}

func (g *guess) searchShards(ctx context.Context, db *sql.DB, key *template) (finds, error) {
	s, asked := &search{guess: g, key: key, wanted: map[string][]keyValues{}, holders: map[string]*shard{}}, g.ask(key)
	for _, a := range asked {
		at := strings.Join(a.groups, "\x00")
		s.wanted[at], s.holders[a.made] = append(s.wanted[at], a.keyValues), nil
	}
	found := func() (n int) {
		for _, a := range asked {
			n += count(s.holders[a.made] != nil)
		}
		return n
	}
	tables := slices.DeleteFunc(slices.Clone(g.shards.tables), func(t shard) bool { return len(s.wantedOf(t)) == 0 })
	// A UNION cannot join every type and collation.
	for _, same := range groupBy(tables, func(t shard) string { return t.shape.String() }) {
		if !isIndexed(same[0].shape, g.columnNames()) {
			continue
		}
		for some := range slices.Chunk(same, tablesPerSearch) {
			if s.collision != nil && found() == len(asked) {
				break
			}
			if err := s.lookIn(ctx, db, some); err != nil {
				return finds{}, err
			}
		}
	}
	return finds{found(), s.collision}, nil
}

func (s *search) groupsOf(t shard) (texts []string) {
	for _, g := range s.groups {
		texts = append(texts, g.textOf(t))
	}
	return texts
}

func (s *search) wantedOf(t shard) []keyValues { return s.wanted[strings.Join(s.groupsOf(t), "\x00")] }

// lookIn asks each table once, by an index, for all the keys that it may have.
func (s *search) lookIn(ctx context.Context, db *sql.DB, tables []shard) error {
	var selects []string
	var args []any
	quoted := s.quotedColumns()
	for i, t := range tables {
		wanted := s.wantedOf(t)
		for _, v := range wanted {
			args = append(args, s.args(v)...)
		}
		selects = append(selects, fmt.Sprintf("(SELECT DISTINCT %d, %s FROM %s WHERE %s)", i, strings.Join(quoted, ", "), schema.QuoteTable(t.Table), anyOf(quoted, len(wanted))))
	}
	return eachRow(ctx, db, selects, args, func(row []cdc.Value) {
		var i int
		_, _ = fmt.Sscan(row[0].Data, &i) // It is the number above.
		if made, ok := s.render(s.key, keyValues{row[1:], s.groupsOf(tables[i])}); ok {
			s.note(made, &tables[i])
		}
	})
}

// anyOf returns a condition with the parameters for so many rows.
func anyOf(columns []string, rows int) string {
	if len(columns) == 1 {
		return columns[0] + " IN (?" + strings.Repeat(", ?", rows-1) + ")"
	}
	return strings.Join(slices.Repeat([]string{strings.Join(columns, " = ? AND ") + " = ?"}, rows), " OR ")
}

// note records that a table has a row for a key. A key of many rows may have them in many tables, but not with many tenants.
func (s *search) note(key string, t *shard) {
	switch first, asked := s.holders[key]; {
	case !asked: // The collation also finds rows whose keys would be spelt otherwise.
	case first == nil:
		s.holders[key] = t
	case s.collision == nil && first.Table != t.Table && (s.isUnique() || s.shards.databases.tenants && first.Database != t.Database):
		s.collision = &collision{key, first.Table, t.Table}
	}
}
