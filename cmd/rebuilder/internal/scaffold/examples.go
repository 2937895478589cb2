package scaffold

import (
	"context"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
)

const maxExamples = 20

// examples makes a rule for each of the first few tables or sets of them, by the primary key.
func (c *catalog) examples(ctx context.Context) (rules []Rule, err error) {
	guesses, err := c.firstTables(ctx)
	var taken []string
	for _, g := range guesses {
		if len(g.table.PrimaryKey) == 0 {
			continue
		}
		rule, placeholders := Rule{Name: freeName(g.name(), taken)}, g.table.PrimaryKey
		if s := g.shards; s != nil && s.parts[0].name == "tenant" {
			g.groups = []group{{name: s.groupName(0, nil)}}
			placeholders = append([]string{g.groups[0].name}, placeholders...)
		}
		rule.Key = rule.Name + ":{" + strings.Join(placeholders, "}:{") + "}"
		c.placeRule(&rule, g)
		rules, taken = append(rules, rule), append(taken, rule.Name)
	}
	return rules, err
}

// firstTables returns guesses with no key: for the home database's tables, and then for those of look-alike databases.
func (c *catalog) firstTables(ctx context.Context) (guesses []*guess, err error) {
	var names []cdc.Table
	for _, name := range c.names {
		names = append(names, c.home(name))
	}
	namesakesOf := map[cdc.Table]*namesakes{}
	for _, n := range c.namesakes {
		for _, t := range n.tables {
			namesakesOf[t] = n
		}
		if len(n.databases.names) > 1 && !slices.Contains(n.databases.names, c.database) {
			names = append(names, n.tables[0])
		}
	}
	shown := map[cdc.Table]bool{}
	for _, name := range names {
		if shown[name] || len(guesses) == maxExamples {
			continue
		}
		g, err := c.tableOrSet(ctx, name, namesakesOf[name])
		if err != nil {
			return nil, err
		}
		if g.shards != nil {
			for _, t := range g.shards.tables {
				shown[t.Table] = true
			}
		}
		if g.table != nil && (g.shards != nil || name.Database == c.database) {
			guesses = append(guesses, g)
		}
	}
	return guesses, nil
}

func (c *catalog) tableOrSet(ctx context.Context, name cdc.Table, n *namesakes) (*guess, error) {
	if n != nil {
		sets, err := c.setsOf(ctx, n)
		if err != nil {
			return nil, err
		}
		for _, s := range sets {
			if slices.ContainsFunc(s.tables, func(t shard) bool { return t.Table == name }) {
				return &guess{table: s.tables[0].shape, shards: s}, nil
			}
		}
	}
	table, err := c.table(ctx, name)
	return &guess{table: table}, err
}
