package doctor

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/connect"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// patience is how long a server that is silent is waited for, once another has answered.
const patience = 5 * time.Second

// greet finds out which servers answer.
func (c *checker) greet(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	c.silences = c.clients.Ask(ctx, patience, func(ctx context.Context, i int, s connect.Server) (err error) {
		c.servers[i].variables, err = schema.Variables(ctx, s.DB, "SHOW GLOBAL VARIABLES")
		return err
	})
	for i, err := range c.silences {
		c.servers[i].silence = err
	}
}

func (s *server) checkMySQL(context.Context) ([]Finding, error) {
	name := "MySQL at " + strings.Join(s.Hosts, ",")
	if s.silence != nil {
		return []Finding{{
			Severity: Problem, Found: fmt.Sprintf("%s: %v", name, s.silence), Follows: "no change can be read",
			Fix: fmt.Sprintf("check the host, login and database in %s, and %s; the user needs SELECT on the database", s.Field("url"), s.Field("tls")),
		}}, nil
	}
	return []Finding{fine("%s, version %s", name, s.variables["version"])}, nil
}

// grantLine takes the privileges and their scope from a line of SHOW GRANTS.
var grantLine = regexp.MustCompile(`^GRANT (.+?) ON (\S+) `)

const allPrivileges = "ALL PRIVILEGES"

// privileges lists what a user holds on every database, and on any.
type privileges struct{ global, anywhere []string }

func (s *server) checkGrants(ctx context.Context) ([]Finding, error) {
	held, err := s.privileges(ctx)
	if err != nil {
		return nil, err
	}
	account, err := s.account(ctx)
	if err != nil {
		return nil, err
	}
	var findings []Finding
	replication, enough := "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO rebuilder; ", "has the privileges to read the binlog, and none to write"
	if s.readsTopics() {
		replication, enough = "", "needs only SELECT, and has no privilege to write"
	}
	// That the binlog can be read is better proof than any list.
	if missing := held.missing(); s.readsBinlog() && s.source == nil && missing != "" {
		findings = append(findings, Finding{
			Severity: Problem, Found: fmt.Sprintf("%s lacks %s", account, missing), Follows: "the binlog cannot be read",
			Fix: fmt.Sprintf("GRANT %s ON *.* TO %s;", missing, account),
		})
	}
	if holdsAny(held.anywhere, allPrivileges, "INSERT", "UPDATE", "DELETE", "DROP", "ALTER", "SUPER") {
		findings = append(findings, Finding{
			Severity: Advice, Found: account + " can change data",
			Follows: "its password can do more harm than it needs to: rebuilder only reads",
			Fix:     fmt.Sprintf("make a user for it: %sGRANT SELECT ON %s.* TO rebuilder;", replication, schema.Quote(s.Database)),
		})
	}
	return orFine(findings, "%s %s", account, enough), nil
}

func (s *server) privileges(ctx context.Context) (held privileges, err error) {
	rows, err := schema.NamedRows(ctx, s.DB, "SHOW GRANTS")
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
func (s *server) account(ctx context.Context) (string, error) {
	var account string
	if err := s.DB.QueryRowContext(ctx, "SELECT CURRENT_USER()").Scan(&account); err != nil {
		return "", err
	}
	at := max(0, strings.LastIndexByte(account, '@'))
	return schema.Quote(account[:at]) + "@" + schema.Quote(strings.TrimPrefix(account[at:], "@")), nil
}
