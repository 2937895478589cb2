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

// tablesPerLook is how many tables one query of information_schema asks about.
const tablesPerLook = 500

// namesakes is tables in look-alike databases, or in one, whose names differ only in their numbers.
type namesakes struct {
	databases lookalikes
	tables    []cdc.Table
	// sets has those that are also alike in shape, once read is set.
	sets []*shards
	read bool
}

// setsOf sorts namesakes by their shapes. A table that is like no other is in no set.
func (c *catalog) setsOf(ctx context.Context, n *namesakes) ([]*shards, error) {
	if n.read {
		return n.sets, nil
	}
	definitions, err := readDefinitions(ctx, c.db, n.tables)
	if err != nil {
		return nil, fmt.Errorf("compare the tables like %s: %w", n.tables[0], err)
	}
	identical := groupBy(n.tables, func(t cdc.Table) string { return definitions[t] })
	slices.SortStableFunc(identical, func(a, b []cdc.Table) int { return len(b) - len(a) })
	var described []shard
	for _, tables := range identical {
		if definitions[tables[0]] == "" {
			continue
		}
		shape, err := c.table(ctx, tables[0])
		if err != nil {
			return nil, err
		}
		for i := 0; i < len(tables) && shape != nil; i++ {
			described = append(described, shard{Table: tables[i], shape: shape})
		}
	}
	for _, alike := range cluster(described, func(a, b shard) bool { return a.shape == b.shape || areAlike(a.shape, b.shape) }) {
		if len(alike) > 1 {
			n.sets = append(n.sets, newShards(n.databases, alike))
		}
	}
	n.read = true
	return n.sets, nil
}

// areAlike allows for a migration that has reached only one of two tables.
func areAlike(a, b *schema.Table) bool {
	names := func(t *schema.Table) map[string]bool {
		set := map[string]bool{}
		for _, c := range t.Columns {
			set[strings.ToLower(c.Name)] = true
		}
		return set
	}
	return overlap(names(a), names(b)) && slices.EqualFunc(a.PrimaryKey, b.PrimaryKey, func(inA, inB string) bool {
		columnA, _ := a.Column(inA)
		columnB, _ := b.Column(inB)
		return strings.EqualFold(inA, inB) && columnA.Type == columnB.Type
	})
}

// readDefinitions returns a text for each table that may be read, which is the same for those with the same columns and indexes.
func readDefinitions(ctx context.Context, db *sql.DB, tables []cdc.Table) (map[cdc.Table]string, error) {
	definitions := map[cdc.Table]string{}
	for some := range slices.Chunk(tables, tablesPerLook) {
		columns, err := readLines(ctx, db, some, "CONCAT_WS(' ', ORDINAL_POSITION, COLUMN_NAME, COLUMN_TYPE, COLLATION_NAME) FROM information_schema.COLUMNS WHERE PRIVILEGES LIKE '%select%' AND")
		if err != nil {
			return nil, err
		}
		indexes, err := readLines(ctx, db, some, "CONCAT_WS(' ', INDEX_NAME, NON_UNIQUE, SEQ_IN_INDEX, COLUMN_NAME) FROM information_schema.STATISTICS WHERE")
		if err != nil {
			return nil, err
		}
		for _, t := range some {
			if len(columns[t]) > 0 {
				definitions[t] = strings.Join(slices.Sorted(slices.Values(append(columns[t], indexes[t]...))), "\n")
			}
		}
	}
	return definitions, nil
}

// readLines completes a query that lacks its first two columns and its last condition. It may return other tables too.
func readLines(ctx context.Context, db *sql.DB, tables []cdc.Table, query string) (map[cdc.Table][]string, error) {
	var args []any
	list := func(nameOf func(cdc.Table) string) string {
		distinct := groupBy(tables, nameOf)
		for _, same := range distinct {
			args = append(args, nameOf(same[0]))
		}
		return " IN (?" + strings.Repeat(", ?", len(distinct)-1) + ")"
	}
	query = "SELECT TABLE_SCHEMA, TABLE_NAME, " + query + " TABLE_SCHEMA" + list(func(t cdc.Table) string { return t.Database }) +
		" AND TABLE_NAME" + list(func(t cdc.Table) string { return t.Name })
	lines := map[cdc.Table][]string{}
	return lines, schema.Each(ctx, db, query, args, func(rows *sql.Rows) error {
		var t cdc.Table
		var line string
		err := rows.Scan(&t.Database, &t.Name, &line)
		lines[t] = append(lines[t], line)
		return err
	})
}
