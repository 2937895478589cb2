package doctor_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/doctor"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	items    = "CREATE TABLE items (id INT PRIMARY KEY, name TEXT)"
	itemRule = "[{name: item, table: items, key: 'item:{id}'}]"
)

// setup is a config. Each field is YAML, and a server that is left out is down.
type setup struct{ mysql, redis, kafka, rules string }

func url(address string) string { return fmt.Sprintf("{url: %q}", address) }

func (s setup) examine(t *testing.T) report {
	t.Helper()
	text := fmt.Sprintf("mysql: %s\nredis: %s\nkafka: %s\nrules: %s", cmp.Or(s.mysql, url("mysql://u@"+testenv.FreeAddr(t)+"/db")),
		cmp.Or(s.redis, url("redis://"+testenv.FreeAddr(t))), s.kafka, cmp.Or(s.rules, itemRule))
	path := filepath.Join(t.TempDir(), "rebuilder.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	cfg, err := config.Load(path)
	require.True(t, cfg.HasMySQL(), err)
	found, err := doctor.Run(t.Context(), cfg)
	require.NoError(t, err)
	return report{found, t}
}

type report struct {
	*doctor.Report
	t *testing.T
}

func (r report) String() string {
	var b strings.Builder
	r.Print(&b)
	return b.String()
}

// shows asserts a check's findings, in order. Each is its severity and some of its words, divided by "|".
func (r report) shows(check string, want ...string) []doctor.Finding {
	r.t.Helper()
	var findings []doctor.Finding
	for _, f := range r.Findings {
		if f.Check == check {
			findings = append(findings, f)
		}
	}
	require.Len(r.t, findings, len(want), "%s in:\n%s", check, r)
	for i, f := range findings {
		words := strings.Split(want[i], "|")
		assert.Equal(r.t, words[0], string(f.Severity), f)
		for _, w := range words[1:] {
			assert.Contains(r.t, strings.Join([]string{f.Where, f.Found, f.Follows, f.Fix}, "\n"), w)
		}
	}
	return findings
}

// newUser makes an account that may only SELECT in a database, and returns its URL.
func newUser(t *testing.T, db *testenv.Database, more string) string {
	t.Helper()
	name := db.Name[max(0, len(db.Name)-30):]
	db.Exec(t, strings.ReplaceAll("CREATE USER NAME IDENTIFIED BY 's3cret'; GRANT SELECT ON "+db.Name+".* TO NAME;"+more, "NAME", name))
	t.Cleanup(func() { db.Exec(t, "DROP USER "+name) })
	return fmt.Sprintf("mysql://%s:s3cret@%s/%s", name, db.Server.Addr, db.Name)
}

const replication = "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO NAME"

// do runs Redis commands whose arguments hold no space.
func do(t *testing.T, server *testenv.RedisServer, commands ...string) {
	t.Helper()
	for _, command := range commands {
		var args []any
		for word := range strings.FieldsSeq(command) {
			args = append(args, word)
		}
		require.NoError(t, server.Client.Do(t.Context(), args...).Err(), command)
	}
}
