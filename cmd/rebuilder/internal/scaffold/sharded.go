package scaffold

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/display"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// shardedCandidates tries each set of tables that the key names. It also returns those home tables that only a set may stand for.
func (m *matcher) shardedCandidates(ctx context.Context, f *family) (all []*guess, covered map[string]bool, err error) {
	covered = map[string]bool{}
	for _, n := range m.namesakes {
		named, whole, ok := f.namesTable(n.tables[0].Name)
		if !ok {
			continue
		}
		sets, err := m.setsOf(ctx, n)
		if err != nil {
			return nil, nil, err
		}
		for _, s := range sets {
			home := s.in(m.database)
			for _, t := range home {
				covered[t.Name] = len(home) > 1
			}
			found, err := m.tryShards(ctx, guess{family: f, table: s.tables[0].shape, shards: s, named: named, whole: whole})
			if err != nil && (len(home) > 0 || schema.Refusal(err) == nil) { // Another database's tables may have gone.
				return nil, nil, err
			}
			all = append(all, found...)
		}
	}
	return all, covered, nil
}

// tryShards believes that a key names its table only if that table has the row. Any small number is some shard's.
func (m *matcher) tryShards(ctx context.Context, blank guess) (all []*guess, err error) {
	readings := blank.readings()
	if tenant := blank.leadingTenant(m.tenants); tenant != "" && blank.named.start > 0 {
		if own := blank.shards.ofTenant(tenant); own != nil {
			blank.shards, blank.tenant = own, tenant
			readings = append(readings, blank.readings()...)
		}
	}
	for _, reading := range slices.Backward(readings) {
		// A tenant's name is no accident, so there is no need to search the tables of all the others.
		if !reading.namesShard() && slices.ContainsFunc(all, func(g *guess) bool { return g.verified() && (g.namesTenant() || g.tenant != "") }) {
			continue
		}
		found, err := m.tryColumns(ctx, reading)
		if err != nil {
			return nil, err
		}
		all = append(all, slices.DeleteFunc(found, func(g *guess) bool {
			return g.namesShard() && !g.verified() && (len(g.wordsBefore) > 0 || !g.namesTenant())
		})...)
	}
	return all, nil
}

func (g *guess) namesShard() bool { return len(g.groups) > 0 || g.tenant != "" }

// preferHome decides between a home table and the tables of other databases, for keys that do not say which they are from.
// Other databases may be copies or another application's, so they count only where the rows speak for them.
func (m *matcher) preferHome(candidates []*guess) []*guess {
	outdone := map[*guess]bool{}
	for _, g := range candidates {
		if g.shards == nil || g.namesShard() {
			continue
		}
		switch home := g.shards.in(m.database); len(home) {
		case 0:
			outdone[g] = !g.verified() || slices.ContainsFunc(candidates, func(other *guess) bool {
				isHome := other.shards == nil || len(other.shards.in(m.database)) > 0
				return isHome && other.verified() && count(other.explained...) >= count(g.explained...)
			})
		case 1:
			i := slices.IndexFunc(candidates, func(other *guess) bool {
				return other.shards == nil && other.table.Name == home[0].Name && slices.Equal(other.columnNames(), g.columnNames())
			})
			if i < 0 {
				continue
			}
			if lone := candidates[i]; g.hits > lone.hits || g.hits > 0 && g.collision == nil {
				outdone[lone] = true
			} else {
				outdone[g], lone.wider = true, g
			}
		}
	}
	return slices.DeleteFunc(candidates, func(g *guess) bool { return outdone[g] })
}

func (c *collision) String() string {
	return fmt.Sprintf("%s has a row in both %s and %s", display.Key(c.key), display.Key(c.first.String()), display.Key(c.second.String()))
}

// placeRule gives a rule its table or tables, and says what its reader must know of them.
func (c *catalog) placeRule(r *Rule, g *guess) {
	note := func(format string, args ...any) { r.Notes = append(r.Notes, fmt.Sprintf(format, args...)) }
	if g.tenant != "" {
		note("a key cannot begin with a placeholder, so each tenant needs a rule of its own")
	}
	switch {
	case g.shards == nil:
		r.Table = g.table.Name
		if wider := g.wider; wider != nil {
			if wider.collision != nil {
				note("%s, and the keys do not say which is meant", wider.collision)
			}
			note("only this database is followed; tables: %s would follow those like it too", quoted(wider.shards.express(nil, c.all).text))
		}
		return
	case len(g.shards.tables) == 1 && !strings.Contains(g.shards.tables[0].Database, "."):
		r.Table = g.shards.tables[0].String()
		return
	}
	e := g.shards.express(g.groups, c.all)
	r.Tables = e.text
	if e.failed {
		r.Doubts = append(r.Doubts, fmt.Sprintf("the expression also matches %s, which is unlike the others or seems to be a copy", display.Key(e.avoided.String())))
	} else if e.listed {
		note("%s is unlike the others or seems to be a copy. The names are listed to leave it out, so add any new one", display.Key(e.avoided.String()))
	}
	if lacking := slices.IndexFunc(g.shards.tables, g.lacksColumn); lacking >= 0 {
		note("%s lacks a column of the key", display.Key(g.shards.tables[lacking].String()))
	}
}

func (g *guess) lacksColumn(t shard) bool {
	return slices.ContainsFunc(g.columns, func(c schema.Column) bool { _, ok := t.shape.Column(c.Name); return !ok })
}
