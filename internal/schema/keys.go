package schema

import (
	"context"
	"database/sql"
	"slices"
)

type index struct {
	name, method string
	columns      []string // "" stands for an expression
	unique       bool
}

func (t *Table) loadKeys(ctx context.Context, db *sql.DB) error {
	var indexes []index
	err := Each(ctx, db, `
		SELECT INDEX_NAME, COALESCE(COLUMN_NAME, ''), NON_UNIQUE = 0, INDEX_TYPE
		FROM information_schema.STATISTICS WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?
		ORDER BY INDEX_NAME <> 'PRIMARY', CAST(INDEX_NAME AS BINARY), SEQ_IN_INDEX`,
		[]any{t.Database, t.Name}, func(rows *sql.Rows) error {
			var ix index
			var column string
			if err := rows.Scan(&ix.name, &column, &ix.unique, &ix.method); err != nil {
				return err
			}
			if len(indexes) == 0 || indexes[len(indexes)-1].name != ix.name {
				indexes = append(indexes, ix)
			}
			last := &indexes[len(indexes)-1]
			last.columns = append(last.columns, column)
			return nil
		})
	for _, ix := range indexes {
		t.addIndex(ix)
	}
	return err
}

func (t *Table) addIndex(ix index) {
	if ix.unique && ix.method == "HASH" && t.Engine != "MEMORY" {
		t.Hidden++
	}
	if slices.Contains(ix.columns, "") {
		return
	}
	// MariaDB ends the keys of a versioned table with a column that it does not list.
	columns := slices.DeleteFunc(ix.columns, func(name string) bool { _, ok := t.Column(name); return !ok })
	if ix.method == "BTREE" {
		t.Indexes = append(t.Indexes, columns)
	}
	if ix.unique {
		t.Unique = append(t.Unique, columns)
	}
	if ix.name == "PRIMARY" {
		t.PrimaryKey = columns
	}
}
