package doctor

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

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

// grantLine takes the privileges and their scope from a line of SHOW GRANTS.
var grantLine = regexp.MustCompile(`^GRANT (.+?) ON (\S+) `)

const allPrivileges = "ALL PRIVILEGES"

// privileges lists what a user holds on every database, and on any.
type privileges struct{ global, anywhere []string }

func (c *checker) checkGrants(ctx context.Context) ([]Finding, error) {
	held, err := c.privileges(ctx)
	if err != nil {
		return nil, err
	}
	account, err := c.account(ctx)
	if err != nil {
		return nil, err
	}
	var findings []Finding
	// That the binlog can be read is better proof than any list.
	if missing := held.missing(); c.source == nil && missing != "" {
		findings = append(findings, Finding{
			Severity: Problem, Found: fmt.Sprintf("%s lacks %s", account, missing), Follows: "the binlog cannot be read",
			Fix: fmt.Sprintf("GRANT %s ON *.* TO %s;", missing, account),
		})
	}
	if holdsAny(held.anywhere, allPrivileges, "INSERT", "UPDATE", "DELETE", "DROP", "ALTER", "SUPER") {
		findings = append(findings, Finding{
			Severity: Advice, Found: account + " can change data",
			Follows: "its password can do more harm than it needs to: rebuilder only reads",
			Fix: fmt.Sprintf("make a user for it: GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO rebuilder; GRANT SELECT ON %s.* TO rebuilder;",
				schema.Quote(c.cfg.MySQL.Database)),
		})
	}
	return orFine(findings, "%s has the privileges to read the binlog, and none to write", account), nil
}

func (c *checker) privileges(ctx context.Context) (held privileges, err error) {
	rows, err := schema.NamedRows(ctx, c.db, "SHOW GRANTS")
	for _, row := range rows {
		for _, line := range row {
			if parts := grantLine.FindStringSubmatch(line); parts != nil {
				names := strings.Split(parts[1], ", ")
				if held.anywhere = append(held.anywhere, names...); parts[2] == "*.*" {
					held.global = append(held.global, names...)
				}
			}
		}
	}
	return held, err
}

func (p privileges) missing() string {
	var missing []string
	if !holdsAny(p.global, allPrivileges, "REPLICATION SLAVE") {
		missing = append(missing, "REPLICATION SLAVE")
	}
	// MariaDB shows REPLICATION CLIENT as BINLOG MONITOR.
	if !holdsAny(p.global, allPrivileges, "REPLICATION CLIENT", "BINLOG MONITOR", "SUPER") {
		missing = append(missing, "REPLICATION CLIENT")
	}
	return strings.Join(missing, ", ")
}

func holdsAny(held []string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(held, name) })
}

// account returns the account that MySQL matched the login to, as GRANT takes it.
func (c *checker) account(ctx context.Context) (string, error) {
	var account string
	if err := c.db.QueryRowContext(ctx, "SELECT CURRENT_USER()").Scan(&account); err != nil {
		return "", err
	}
	at := max(0, strings.LastIndexByte(account, '@'))
	return schema.Quote(account[:at]) + "@" + schema.Quote(strings.TrimPrefix(account[at:], "@")), nil
}
