//go:build !byaddress

package chaos_test

import (
	"fmt"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/testenv"
)

func (w *world) mysqlFaults() []fault {
	link := func(m *member) *testenv.Proxy { return m.toMySQL }
	faults := []fault{
		{name: "links to MySQL are cut", target: ofMySQL, longest: briefly, strike: disturb(link, (*testenv.Proxy).Cut)},
		{name: "links to MySQL go silent", target: ofMySQL, longest: pastTimeouts, strike: disturb(link, (*testenv.Proxy).Stall)},
	}
	if w.layout.mysqls > 0 {
		faults = append(faults,
			fault{name: "MySQL crashes and restarts", target: ofMySQL, longest: briefly, strike: func(w *world) func() {
				w.MySQL.Server.Kill(w.t)
				return func() { w.MySQL.Server.Start(w.t) }
			}},
			fault{name: "MySQL freezes", target: ofMySQL, longest: pastTimeouts, strike: func(w *world) func() {
				w.MySQL.Server.Pause(w.t)
				return func() { w.MySQL.Server.Resume(w.t) }
			}},
			fault{name: "MySQL is made a replica that is stopped", target: ofMySQL, longest: briefly, strike: func(w *world) func() {
				w.MySQL.Server.Exec(w.t, "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = 1")
				return func() { w.MySQL.Server.Promote(w.t) }
			}})
	}
	if w.layout.mysqls == 1 { // A replica would stop at the transactions that it cannot be sent.
		faults = append(faults, fault{name: "a dump is restored past the binlog", target: ofMySQL, longest: briefly, alone: true, loses: true, strike: restoreDump})
	}
	if w.layout.mysqls > 1 {
		faults = append(faults,
			fault{name: "MySQL fails over", target: ofMySQL, longest: briefly, ridden: true, strike: func(w *world) func() {
				w.detachStandby()
				return w.switchMySQL()
			}},
			fault{name: "MySQL fails over and loses a transaction", target: ofMySQL, longest: briefly, alone: true, loses: true, strike: loseTransaction})
	}
	return faults
}

// restoreDump does as mysqldump's output does: it announces its transactions, and then writes without logging.
func restoreDump(w *world) func() {
	session, err := w.MySQL.DB.Conn(w.t.Context())
	require.NoError(w.t, err)
	run := func(statements string) {
		_, err := session.ExecContext(w.t.Context(), statements)
		require.NoError(w.t, err)
	}
	w.MySQL.Exec(w.t, "INSERT INTO entries VALUES (-2, -2, 1, 1)")
	w.Holds(w.t, "zset:-2", "zset{-2=1}")
	run("SET sql_log_bin = 0; SET GLOBAL gtid_purged = '+" + uuid.NewString() + ":1-9'")
	return func() {
		run("DELETE FROM entries WHERE id = -2; SET sql_log_bin = 1")
		require.NoError(w.t, session.Close())
	}
}

// detachStandby stops the writes, and makes the standby a source once it has all of them.
func (w *world) detachStandby() {
	w.app.hold()
	executed := w.Rows(w.t, "SELECT @@gtid_executed")[0][0]
	var timedOut bool
	require.NoError(w.t, w.standby.DB.QueryRow("SELECT WAIT_FOR_EXECUTED_GTID_SET(?, 120)", executed).Scan(&timedOut))
	require.False(w.t, timedOut, "the standby does not catch up")
	w.standby.Server.Promote(w.t)
}

// switchMySQL moves the address and the writes to the standby. The old source stays up, and keeps its connections.
func (w *world) switchMySQL() (heal func()) {
	w.MySQL, w.standby = w.standby, w.MySQL
	for _, m := range w.members {
		m.toMySQL.SetTarget(w.MySQL.Server.Addr)
	}
	w.app.db.Store(w.MySQL.DB)
	w.app.release()
	return func() { w.standby.Server.Replicate(w.t, w.MySQL.Server) }
}

// loseTransaction has a row cached that the next source never sees. Nothing else touches that row, so
// once it is deleted on the old source, that one can be the standby.
func loseTransaction(w *world) func() {
	w.detachStandby()
	w.MySQL.Exec(w.t, "INSERT INTO entries VALUES (-1, -1, 1, 1)")
	w.Holds(w.t, "zset:-1", "zset{-1=1}")
	w.awaitSavedPosition()
	rejoin := w.switchMySQL()
	return func() {
		testenv.Eventually(w.t, "the reader to leave the old source", func() bool {
			var dumps int
			query := fmt.Sprintf("SELECT COUNT(*) FROM performance_schema.processlist WHERE user = '%s' AND command LIKE 'Binlog%%'", w.Name)
			return w.MySQL.DB.QueryRow(query).Scan(&dumps) == nil && dumps > 0
		})
		w.standby.Exec(w.t, "DELETE FROM entries WHERE id = -1")
		rejoin()
	}
}

// awaitSavedPosition waits until the saved position covers every commit so far.
func (w *world) awaitSavedPosition() {
	w.CatchUp(w.t)
	w.awaitRechecks()
	reader := w.activeReader()
	saves := func() float64 { return reader.Metric(w.t, "rebuilder_reader_position_saves_total", `"ok"`) }
	before := saves()
	testenv.Eventually(w.t, "the position to be saved", func() bool { return saves() >= before+2 })
}

func (w *world) awaitRechecks() {
	for _, m := range w.choose(func(m *member) bool { return m.role != "reader" }) {
		m.AwaitMetric(w.t, 0, "rebuilder_recheck_keys")
	}
}
