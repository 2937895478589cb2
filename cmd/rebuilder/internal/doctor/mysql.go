package doctor

import (
	"context"
	"fmt"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/connect"
	"github.com/rebuilder/rebuilder/internal/schema"
)

func (c *checker) checkMySQL(ctx context.Context) ([]Finding, error) {
	c.mysql = connect.MySQL(c.cfg)
	db, err := schema.Open(c.mysql)
	if err != nil {
		return nil, err
	}
	variables, err := schema.Variables(ctx, db, "SHOW GLOBAL VARIABLES")
	if err != nil {
		db.Close()
		return []Finding{{
			Severity: Problem, Found: fmt.Sprintf("%s: %v", connect.MySQLName(c.cfg), err),
			Follows: "no change can be read",
			Fix:     "check the host, login and database in mysql.url, and mysql.tls; the user needs SELECT on the database",
		}}, nil
	}
	c.db, c.variables = db, variables
	return []Finding{fine("%s, version %s", connect.MySQLName(c.cfg), c.variables["version"])}, nil
}
