package scaffold

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

const maxExamples = 20

// catalog describes a database's tables, each when it is first asked for.
type catalog struct {
	db       *sql.DB
	database string
	names    []string
	loaded   map[string]*schema.Table
}

func openCatalog(ctx context.Context, db *sql.DB, database string) (*catalog, error) {
	names, err := schema.TableNames(ctx, db, database)
	// A rule would read the dot as ending a database's name.
	names = slices.DeleteFunc(names, func(name string) bool { return strings.Contains(name, ".") })
	return &catalog{db: db, database: database, names: names, loaded: map[string]*schema.Table{}}, err
}

// table returns nil for what a rule cannot have as its table.
func (c *catalog) table(ctx context.Context, name string) (*schema.Table, error) {
	if table, ok := c.loaded[name]; ok {
		return table, nil
	}
	table, err := schema.Load(ctx, c.db, cdc.Table{Database: c.database, Name: name})
	if errors.Is(err, schema.ErrNoTable) || err == nil && table.View {
		table, err = nil, nil
	}
	c.loaded[name] = table
	return table, err
}

// examples makes a rule for each of the first few tables, by its primary key.
func (c *catalog) examples(ctx context.Context) (rules []Rule, err error) {
	var taken []string
	for _, name := range c.names[:min(len(c.names), maxExamples)] {
		table, err := c.table(ctx, name)
		if err != nil {
			return nil, err
		}
		if table != nil && len(table.PrimaryKey) > 0 {
			rule := Rule{Name: freeName(name, taken), Table: name}
			rule.Key = rule.Name + ":{" + strings.Join(table.PrimaryKey, "}:{") + "}"
			rules, taken = append(rules, rule), append(taken, rule.Name)
		}
	}
	return rules, nil
}
