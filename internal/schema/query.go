package schema

import (
	"context"
	"database/sql"
)

// Querier is a pool or one of its connections.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Each calls scan for every row of a query.
func Each(ctx context.Context, db Querier, query string, args []any, scan func(*sql.Rows) error) error {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// NamedRows runs a statement whose columns vary between servers, and returns each row by column name. NULL is "".
func NamedRows(ctx context.Context, db Querier, statement string, args ...any) (all []map[string]string, err error) {
	err = Each(ctx, db, statement, args, func(rows *sql.Rows) error {
		names, err := rows.Columns()
		if err != nil {
			return err
		}
		values, into := make([]sql.NullString, len(names)), make([]any, len(names))
		for i := range values {
			into[i] = &values[i]
		}
		err = rows.Scan(into...)
		row := make(map[string]string, len(names))
		for i, name := range names {
			row[name] = values[i].String
		}
		all = append(all, row)
		return err
	})
	return all, err
}

// Variables runs a SHOW VARIABLES or a SHOW STATUS, and returns the values by name.
func Variables(ctx context.Context, db Querier, statement string) (map[string]string, error) {
	rows, err := NamedRows(ctx, db, statement)
	values := make(map[string]string, len(rows))
	for _, row := range rows {
		values[row["Variable_name"]] = row["Value"]
	}
	return values, err
}
