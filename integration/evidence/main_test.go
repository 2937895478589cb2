//go:build !byaddress

// Package evidence_test has the cases in which Redis could hold a wrong value while all looked well.
package evidence_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	items = `
		CREATE TABLE items (id INT PRIMARY KEY, v INT NOT NULL);
		INSERT INTO items VALUES (1, 0), (2, 0), (3, 0);`

	deleting = `
- {name: item, table: items, key: "item:{id}", recheck: 0s}`
	mirroring = `
- {name: copy, table: items, key: "copy:{id}", rebuild: always, type: string, value: v, recheck: 0s}`
)

// report is what the tests read of `status --json`.
type report struct {
	Verdict  string
	Findings []struct{ Level, Problem, Fix, Missing string }
	Rules    []struct {
		Dirty int `json:"dirty_keys"`
		Found int `json:"found_keys"`
	}
}

func status(t *testing.T, r *rig.Rig) (s report) {
	t.Helper()
	result := r.Run(t, "status", "--json")
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &s), result.Stderr)
	assert.Equal(t, s.Verdict == "trusted", result.Code == 0)
	return s
}

// isHeld commits a change to item 1 and checks that, for want of some evidence, the watermark does not pass it and all say why.
func isHeld(t *testing.T, r *rig.Rig, worker *rig.Process, missing cdc.Evidence, fix string, commit func()) {
	t.Helper()
	testenv.Eventually(t, "a doubt", func() bool {
		return slices.ContainsFunc(r.State(t, "item").Doubts(), func(d cdc.Doubt) bool { return d.Missing == missing })
	})
	r.Plant(t, "item:1")
	before := r.Now(t)
	commit()
	for range 3 {
		last := r.State(t, "item").MarkedAt
		testenv.Eventually(t, "another mark", func() bool { return r.State(t, "item").MarkedAt.After(last) })
	}
	assert.False(t, r.State(t, "item").Watermark.After(before), "the watermark passed the commit")
	s := status(t, r)
	assert.Equal(t, "untrusted", s.Verdict)
	at := slices.IndexFunc(s.Findings, func(f struct{ Level, Problem, Fix, Missing string }) bool { return f.Missing == string(missing) })
	require.GreaterOrEqual(t, at, 0, "%+v", s)
	assert.Contains(t, s.Findings[at].Fix, fix)
	worker.AwaitMetric(t, 1, "rebuilder_evidence_missing", `rule="item"`, `evidence="`+string(missing)+`"`)
}

// recovers checks that the change of isHeld arrives, with no operator.
func recovers(t *testing.T, r *rig.Rig, worker *rig.Process) {
	t.Helper()
	r.CatchUp(t)
	r.Gone(t, "item:1")
	testenv.Eventually(t, "the doubts to end", func() bool { return len(r.State(t, "item").Doubts()) == 0 })
	worker.AwaitMetric(t, 0, "rebuilder_evidence_missing", `rule="item"`)
}

// awaitAccount waits until a replica has the deployment's account, which is the last thing that a rig makes.
func awaitAccount(t *testing.T, r *rig.Rig, replica *testenv.MySQLServer) {
	t.Helper()
	db := replica.Open(t, "").DB
	testenv.Eventually(t, "the replica to have the account", func() bool {
		return db.QueryRow("SELECT 1 FROM mysql.user WHERE user = ? AND Repl_client_priv = 'Y'", r.Name).Scan(new(int)) == nil
	})
}

// withGTIDs returns the options for a server of the suite's version of MySQL, or 8.4 in place of MariaDB, whose GTIDs work in another way.
func withGTIDs() testenv.MySQLOptions {
	o := testenv.MySQLOptions{GTID: new(true)}
	if testenv.MySQLVersion() == "mariadb" {
		o.Version = "8.4"
	}
	return o
}
