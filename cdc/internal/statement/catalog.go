package statement

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/watchlist"
	"github.com/rebuilder/rebuilder/internal/schema"
)

type tableFacts struct {
	found     bool
	locked    bool // so nothing else is known
	indirect  bool // a view or a MERGE table
	triggers  triggers
	generated []string
}

const (
	// cacheTTL catches the changes that were kept out of the binlog.
	cacheTTL  = time.Minute
	maxCached = 10_000
)

// catalog answers questions about the server as it is today, and caches the answers.
type catalog struct {
	db     *sql.DB
	tables map[cdc.Table]tableFacts
	// children is the answer of descendants for one version of the list, or nil.
	children map[cdc.Table][]descendant
	version  int
	since    time.Time
	// reconnected says that no idle connection is older than since.
	reconnected bool
}

func newCatalog(db *sql.DB) *catalog {
	return &catalog{db: db, tables: map[cdc.Table]tableFacts{}}
}

// forget says that definitions or privileges may have changed.
func (c *catalog) forget() {
	clear(c.tables)
	c.children, c.since, c.reconnected = nil, time.Now(), false
}

func (c *catalog) expire() {
	if time.Since(c.since) > cacheTTL || len(c.tables) >= maxCached {
		c.forget()
	}
}

func (c *catalog) table(ctx context.Context, name cdc.Table) (tableFacts, error) {
	c.expire()
	if facts, ok := c.tables[name]; ok {
		return facts, nil
	}
	facts, err := c.loadTable(ctx, name)
	if refused(err) {
		facts, err = tableFacts{locked: schema.IsLocked(err)}, nil
	}
	if err == nil {
		c.tables[name] = facts
	}
	return facts, err
}

func (c *catalog) loadTable(ctx context.Context, name cdc.Table) (tableFacts, error) {
	table, err := schema.Describe(ctx, c.db, name)
	if err != nil {
		return tableFacts{}, err
	}
	facts := tableFacts{found: true, indirect: table.View || strings.EqualFold(table.Engine, "MRG_MyISAM")}
	for _, column := range table.Columns {
		if column.Generated {
			facts.generated = append(facts.generated, column.Name)
		}
	}
	facts.triggers, err = c.triggersOf(ctx, table.Table)
	return facts, err
}

// descendant is a watched table, and the writes that cascade to it.
type descendant struct {
	table  cdc.Table
	passed verbs
}

// descendants returns the tables of a list, under the key of each of their ancestors.
func (c *catalog) descendants(ctx context.Context, list *watchlist.List) (map[cdc.Table][]descendant, error) {
	if c.expire(); c.children != nil && c.version == list.Version() {
		return c.children, nil
	}
	children := map[cdc.Table][]descendant{}
	for _, table := range list.Tables(nil) {
		parents, err := c.ancestors(ctx, table)
		if err != nil {
			return nil, err
		}
		for parent, passed := range parents {
			children[list.Key(parent)] = append(children[list.Key(parent)], descendant{table, passed})
		}
	}
	c.children, c.version = children, list.Version()
	return children, nil
}

// ancestors returns the tables from which foreign keys cascade to a table,
// directly or not. The zero Table stands for those that cannot be seen.
func (c *catalog) ancestors(ctx context.Context, table cdc.Table) (map[cdc.Table]verbs, error) {
	found := map[cdc.Table]verbs{}
	for queue := []cdc.Table{table}; len(queue) > 0; queue = queue[1:] {
		keys, err := schema.ForeignKeys(ctx, c.db, queue[0])
		if err != nil && !refused(err) {
			return nil, err
		}
		if err != nil && !errors.Is(err, schema.ErrNoTable) {
			found[cdc.Table{}] = updates | deletes
		}
		for _, key := range slices.DeleteFunc(keys, func(k schema.ForeignKey) bool { return passedOn(k) == 0 }) {
			if found[key.Parent] == 0 {
				queue = append(queue, key.Parent)
			}
			found[key.Parent] |= passedOn(key)
		}
	}
	return found, nil
}

func passedOn(key schema.ForeignKey) (passed verbs) {
	if key.OnUpdate != schema.NoAction {
		passed |= updates
	}
	if key.OnDelete != schema.NoAction {
		passed |= deletes
	}
	return passed
}

// refused reports whether the server answered, and may go on answering the same, as for a
// locked table. Retrying such an error would stop the stream.
func refused(err error) bool {
	answer, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok {
		return errors.Is(err, schema.ErrNoTable)
	}
	switch answer.Number {
	case 1040, 1045, 1053, 1203, 1213, 1226, 1317, 1927, 3024, 4031: // no connection, or interrupted
		return false
	}
	return true
}
