package scaffold

import (
	"fmt"
	"io"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/display"
)

// The environment variables that a written config takes its passwords from.
const (
	MySQLPassword = "MYSQL_PASSWORD"
	RedisPassword = "REDIS_PASSWORD"
)

const maxUnmatched = 30

var plainWord = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// WriteConfig writes a whole config, with variables in place of the passwords.
// Write errors are left for w to report.
func (d *Draft) WriteConfig(w io.Writer, cfg *config.Config) {
	fmt.Fprint(w, `# Written by "rebuilder init". Every rule is a guess from the keys that were in Redis.
#
# A rule deletes its keys whenever their rows change. Keep it only if the application
# reloads those keys on a miss, and never holds newer data in them than MySQL does.
#
# Then run "rebuilder doctor", "rebuilder run --dry-run" and "rebuilder run".

`)
	writeServers(w, cfg)
	if d.Active() > 0 {
		fmt.Fprint(w, "\nrules:\n")
	} else {
		fmt.Fprint(w, "\nrules: [] # Remove the [] with the first rule that you switch on.\n")
	}
	d.WriteRules(w)
}

func writeServers(w io.Writer, cfg *config.Config) {
	m, r := cfg.MySQL[0], cfg.Redis
	fmt.Fprintf(w, "mysql:\n  url: \"mysql://%s%s/%s\"\n", login(m.User, m.Password, MySQLPassword), strings.Join(m.Hosts, ","), escape(m.Database))
	fmt.Fprint(w, "  # replicas: [\"mysql://HOST:3306\"] # List every replica that applications read from.\n")
	if m.Changes != nil {
		writeChanges(w, m.Changes)
	}
	scheme, user := "redis", login(r.User, r.Password, RedisPassword)
	if r.TLS != nil {
		scheme = "rediss"
	}
	if r.User != "" && r.Password == "" {
		user = escape(r.User) + ":@"
	}
	fmt.Fprintf(w, "redis:\n  url: \"%s://%s%s/%d\"\n", scheme, user, strings.Join(r.Hosts, ","), r.DB)
	if r.Cluster {
		fmt.Fprint(w, "  cluster: true\n")
	}
	if r.Sentinel != nil {
		fmt.Fprintf(w, "  sentinel: {master: %s}\n", scalar(r.Sentinel.Master))
	}
}

func login(user string, password config.Secret, variable string) string {
	switch {
	case password != "":
		return escape(user) + ":${" + variable + "}@"
	case user != "":
		return escape(user) + "@"
	}
	return ""
}

func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// WriteRules writes the items of the list of rules, and what was left out of it.
func (d *Draft) WriteRules(w io.Writer) {
	for _, rule := range d.Rules {
		fmt.Fprintf(w, "\n  # GUESS: %s.\n", rule.Evidence)
		for _, doubt := range rule.Doubts {
			fmt.Fprintf(w, "  # OFF: %s.\n", doubt)
		}
		rule.write(w, len(rule.Doubts) == 0)
	}
	if len(d.Examples) > 0 {
		fmt.Fprint(w, "\n  # No key in Redis led to a table. These show the form: put in the keys that your application uses.\n")
	}
	for _, rule := range d.Examples {
		rule.write(w, false)
	}
	if len(d.Unmatched) > 0 {
		fmt.Fprint(w, "\n# Keys that fit no table, or are a cache library's own lists of keys:\n")
	}
	for _, p := range d.Unmatched[:min(len(d.Unmatched), maxUnmatched)] {
		if p.KeyEncoding != "" {
			p.Pattern += display.JavaMark
		}
		fmt.Fprintf(w, "#   %s (%d sampled)\n", p.Pattern, p.Keys)
	}
	if len(d.Unmatched) > maxUnmatched {
		fmt.Fprint(w, "#   and more, which \"rebuilder audit\" lists\n")
	}
}

func (r Rule) write(w io.Writer, on bool) {
	margin := "  "
	if !on {
		margin += "# "
	}
	for _, note := range r.Notes {
		fmt.Fprintf(w, "  # NOTE: %s.\n", note)
	}
	tables := "table: " + scalar(r.Table)
	if r.Tables != "" {
		tables = "tables: " + quoted(r.Tables)
	}
	fmt.Fprintf(w, "%[1]s- name: %[2]s\n%[1]s  %[3]s\n%[1]s  key: %[4]s\n", margin, scalar(r.Name), tables, scalar(r.Key))
	if r.KeyEncoding != "" {
		fmt.Fprintf(w, "%s  key_encoding: %s\n", margin, r.KeyEncoding)
	}
}

// quoted is scalar for an expression. Single quotes spare it doubled backslashes.
func quoted(expression string) string {
	if display.Odd(expression) || strings.Contains(expression, "${") {
		return scalar(expression)
	}
	return "'" + expression + "'"
}

// scalar writes text so that the config reads it back the same.
func scalar(text string) string {
	if plainWord.MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(strings.ReplaceAll(text, "${", "$${"))
}
