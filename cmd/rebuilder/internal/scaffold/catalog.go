package scaffold

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/tablepattern"
)

// catalog describes the tables that the account can see, each when it is first asked for.
type catalog struct {
	db *sql.DB
	// database is the home one, which the URL names, and names lists its tables.
	database string
	names    []string
	// all has every table that an expression can match.
	all       []cdc.Table
	namesakes []*namesakes
	// tenants has the words by which look-alike databases differ.
	tenants map[string]bool
	loaded  map[cdc.Table]*schema.Table
}

func openCatalog(ctx context.Context, db *sql.DB, database string) (*catalog, error) {
	names, err := schema.TableNames(ctx, db, database)
	if err != nil {
		return nil, err
	}
	all, err := schema.AllTables(ctx, db)
	c := &catalog{
		db: db, database: database, names: slices.DeleteFunc(names, isUnusable), tenants: map[string]bool{}, loaded: map[cdc.Table]*schema.Table{},
		all: slices.DeleteFunc(all, func(t cdc.Table) bool { return tablepattern.IsShadow(t.Name) }),
	}
	c.findNamesakes()
	return c, err
}

// isUnusable is also true of a name with a dot, which a rule would read as ending a database's name.
func isUnusable(table string) bool {
	return strings.Contains(table, ".") || tablepattern.IsShadow(table)
}

func (c *catalog) findNamesakes() {
	tables, skeletons := map[string][]cdc.Table{}, map[string]map[string]bool{}
	for _, t := range c.all {
		if isUnusable(t.Name) {
			continue
		}
		if tables[t.Database] = append(tables[t.Database], t); skeletons[t.Database] == nil {
			skeletons[t.Database] = map[string]bool{}
		}
		skeletons[t.Database][skeleton(t.Name)] = true
	}
	for _, databases := range findLookalikes(skeletons, c.database) {
		var theirs []cdc.Table
		for _, name := range databases.names {
			// A number, or a word such as cache, says too little where it stands in a key.
			if theirs = append(theirs, tables[name]...); databases.tenants && word.MatchString(databases.tenant(name)) {
				c.tenants[databases.tenant(name)] = !neutral.MatchString(databases.tenant(name))
			}
		}
		for _, same := range groupBy(theirs, func(t cdc.Table) string { return skeleton(t.Name) }) {
			if len(same) > 1 {
				c.namesakes = append(c.namesakes, &namesakes{databases: databases, tables: same})
			}
		}
	}
}

// table returns nil for what a rule cannot have as its table.
func (c *catalog) table(ctx context.Context, name cdc.Table) (*schema.Table, error) {
	if table, ok := c.loaded[name]; ok {
		return table, nil
	}
	table, err := schema.Load(ctx, c.db, name)
	if errors.Is(err, schema.ErrNoTable) || err == nil && table.View {
		table, err = nil, nil
	}
	c.loaded[name] = table
	return table, err
}

func (c *catalog) home(name string) cdc.Table { return cdc.Table{Database: c.database, Name: name} }
