package doctor

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/connect"
	"github.com/rebuilder/rebuilder/internal/schema"
)

func (e *exam) checkMySQL(ctx context.Context) ([]Finding, error) {
	e.mysql = connect.MySQL(e.cfg)
	db, err := schema.Open(e.mysql)
	if err != nil {
		return nil, err
	}
	rows, err := queryRows(ctx, db, "SHOW GLOBAL VARIABLES")
	if err != nil {
		db.Close()
		return []Finding{{
			Severity: Problem, Found: fmt.Sprintf("%s: %v", connect.MySQLName(e.cfg), err),
			Follows: "no change can be read",
			Fix:     "check the host, login and database in mysql.url, and mysql.tls; the user needs SELECT on the database",
		}}, nil
	}
	e.db, e.variables = db, map[string]string{}
	for _, row := range rows {
		e.variables[row["Variable_name"]] = row["Value"]
	}
	return []Finding{fine("%s, version %s", connect.MySQLName(e.cfg), e.variables["version"])}, nil
}

// queryRows returns each row by column name, for statements whose columns vary between servers. NULL is "".
func queryRows(ctx context.Context, db *sql.DB, query string, args ...any) ([]map[string]string, error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	names, err := rows.Columns()
	var all []map[string]string
	for err == nil && rows.Next() {
		cells := make([]any, len(names))
		for i := range cells {
			cells[i] = &sql.NullString{}
		}
		err = rows.Scan(cells...)
		row := map[string]string{}
		for i, cell := range cells {
			row[names[i]] = cell.(*sql.NullString).String
		}
		all = append(all, row)
	}
	if err != nil {
		return nil, err
	}
	return all, rows.Err()
}
