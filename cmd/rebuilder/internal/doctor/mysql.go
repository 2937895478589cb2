package doctor

import (
	"context"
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
	variables, err := schema.Variables(ctx, db, "SHOW GLOBAL VARIABLES")
	if err != nil {
		db.Close()
		return []Finding{{
			Severity: Problem, Found: fmt.Sprintf("%s: %v", connect.MySQLName(e.cfg), err),
			Follows: "no change can be read",
			Fix:     "check the host, login and database in mysql.url, and mysql.tls; the user needs SELECT on the database",
		}}, nil
	}
	e.db, e.variables = db, variables
	return []Finding{fine("%s, version %s", connect.MySQLName(e.cfg), e.variables["version"])}, nil
}
