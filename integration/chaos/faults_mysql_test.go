//go:build !byaddress

package chaos_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func (w *world) mysqlFaults() []fault {
	links := func(how func(*testenv.Proxy)) func(*world) func() {
		return atOneOf(w.mysqls, func(w *world, s *mysql) func() {
			return disturb(func(m *member) *testenv.Proxy { return m.toMySQL[s] }, how)(w)
		})
	}
	faults := []fault{
		{name: "links to MySQL are cut", longest: briefly, strike: links((*testenv.Proxy).Cut)},
		{name: "links to MySQL go silent", longest: pastTimeouts, strike: links((*testenv.Proxy).Stall)},
	}
	if len(w.layout.mysqls) > 0 {
		faults = append(faults, w.ownMySQLFaults()...)
	}
	for i := range faults {
		faults[i].target = ofMySQL
	}
	return faults
}

// ownMySQLFaults need servers that no other test uses.
func (w *world) ownMySQLFaults() []fault {
	faults := []fault{
		{name: "MySQL crashes and restarts", longest: briefly, strike: atOneOf(w.mysqls, crashMySQL)},
		{name: "MySQL freezes", longest: pastTimeouts, strike: atOneOf(w.mysqls, func(w *world, s *mysql) func() { return w.pause(s.source().Server) })},
		{name: "MySQL has no connection to spare", longest: 2 * briefly, strike: atOneOf(w.mysqls, limitConnections)},
	}
	if s := w.mysqls[0]; s.shown != nil {
		return append(faults, replicaFaults(s.shown.Server)...)
	}
	if w.producer != nil { // Its topics show none of what follows.
		return faults
	}
	faults = append(faults, fault{name: "MySQL is made a replica that is stopped", longest: briefly, strike: atOneOf(w.mysqls, func(w *world, s *mysql) func() {
		s.source().Server.Exec(w.t, "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = 1")
		return func() { s.source().Server.Promote(w.t) }
	})})
	lone := slices.DeleteFunc(slices.Clone(w.mysqls), func(s *mysql) bool { return s.standby })
	if len(lone) > 0 { // A replica would stop at the transactions that it cannot be sent.
		faults = append(faults, fault{name: "a dump is restored past the binlog", longest: briefly, alone: true, loses: true, strike: atOneOf(lone, restoreDump)})
	}
	if paired := slices.DeleteFunc(slices.Clone(w.mysqls), func(s *mysql) bool { return !s.standby }); len(paired) > 0 {
		faults = append(faults,
			fault{name: "MySQL fails over", longest: briefly, ridden: true, strike: atOneOf(paired, func(w *world, s *mysql) func() {
				w.detachStandby(s)
				return w.switchMySQL(s)
			})},
			fault{name: "MySQL fails over and loses a transaction", longest: briefly, alone: true, loses: true, strike: atOneOf(paired, loseTransaction)})
	}
	if len(w.mysqls) > 1 {
		faults = append(faults,
			fault{name: "one MySQL is down for a while", longest: pastTimeouts, strike: atOneOf(w.mysqls, crashMySQL)},
			fault{name: "one MySQL is down, and the other is watched", longest: pastTimeouts, alone: true, strike: atOneOf(w.mysqls, watchOutage)})
	}
	return faults
}

// replicaFaults last long enough, at times, for a replica in mysql.replicas to be passed over.
func replicaFaults(replica *testenv.MySQLServer) []fault {
	const pastPatience = 9 * time.Second
	return []fault{
		{name: "the replica stops applying", longest: pastPatience, strike: func(w *world) func() {
			replica.Exec(w.t, "STOP REPLICA SQL_THREAD")
			return func() { replica.Exec(w.t, "START REPLICA") }
		}},
		{name: "the replica freezes", longest: pastPatience, strike: func(w *world) func() { return w.pause(replica) }},
		{name: "the replica restarts", longest: briefly, strike: func(w *world) func() {
			replica.Stop(w.t)
			return func() { replica.Start(w.t) }
		}},
	}
}

func (w *world) pause(server *testenv.MySQLServer) (heal func()) {
	server.Pause(w.t)
	return func() { server.Resume(w.t) }
}

// limitConnections ends those of rebuilder, and lets it have one again.
func limitConnections(w *world, s *mysql) func() {
	limit := func(n int) { s.source().Exec(w.t, fmt.Sprint("ALTER USER ", w.Name, " WITH MAX_USER_CONNECTIONS ", n)) }
	limit(1)
	for _, m := range w.members {
		m.toMySQL[s].Cut()
		m.toMySQL[s].Restore()
	}
	return func() { limit(0) }
}

// atOneOf aims a fault at a server, which it draws anew each time.
func atOneOf(servers []*mysql, strike func(*world, *mysql) func()) func(*world) func() {
	return func(w *world) func() {
		s := pick(w, servers)
		if s.name != "" {
			w.t.Logf("    the server is %s", s.name)
		}
		return strike(w, s)
	}
}

func crashMySQL(w *world, s *mysql) func() {
	s.source().Server.Kill(w.t)
	return func() { s.source().Server.Start(w.t) }
}

// watchOutage checks that the other server's changes flow, that the watermark waits, and that keys which are not dirty stay.
func watchOutage(w *world, down *mysql) func() {
	other := w.mysqls[1-slices.Index(w.mysqls, down)]
	w.plantWitnesses("")
	restart, killed := crashMySQL(w, down), time.Now()
	w.Plant(w.t, "plain:-3")
	other.source().Exec(w.t, w.insertMarker(other, -3))
	w.Await(w.t, "plain:-3", rig.Missing)
	w.Holds(w.t, "row:-3", "hash{points=1 who=1}")
	return func() {
		other.source().Exec(w.t, w.deleteMarker(other, -3))
		w.Await(w.t, "row:-3", rig.Missing)
		for _, rule := range w.Config.RuleNames(w.t) {
			if (rule == firstServersRule || slices.Contains(catalogRuleNames(), rule)) && down != w.mysqls[0] {
				w.CatchUp(w.t, rule)
			} else {
				assert.False(w.t, w.State(w.t, rule).Watermark.After(killed), "the watermark of %s went on without %s", rule, down.name)
			}
		}
		restart()
	}
}

// insertMarker returns the statement for a row that the application does not touch. Its id, which is also its group, is negative.
func (w *world) insertMarker(s *mysql, id int) string {
	return fmt.Sprintf("INSERT INTO %s (id, grp, who, points) VALUES (%d, %[2]d, 1, 1)", w.shop.tableOn(s), id)
}

func (w *world) deleteMarker(s *mysql, id int) string {
	return fmt.Sprintf("DELETE FROM %s WHERE id = %d", w.shop.tableOn(s), id)
}

// restoreDump does as mysqldump's output does: it announces its transactions, and then writes without logging.
func restoreDump(w *world, s *mysql) func() {
	session, err := s.source().DB.Conn(w.t.Context())
	require.NoError(w.t, err)
	run := func(statements string) {
		_, err := session.ExecContext(w.t.Context(), statements)
		require.NoError(w.t, err)
	}
	s.source().Exec(w.t, w.insertMarker(s, -2))
	w.Holds(w.t, "zset:-2", "zset{-2=1}")
	run("SET sql_log_bin = 0; SET GLOBAL gtid_purged = '+" + uuid.NewString() + ":1-9'")
	return func() {
		run(w.deleteMarker(s, -2) + "; SET sql_log_bin = 1")
		require.NoError(w.t, session.Close())
	}
}

// detachStandby stops the writes, and makes the standby a source once it has all of them.
func (w *world) detachStandby(s *mysql) {
	w.app.hold()
	var executed string
	require.NoError(w.t, s.source().DB.QueryRow("SELECT @@gtid_executed").Scan(&executed))
	var timedOut bool
	require.NoError(w.t, s.next.DB.QueryRow("SELECT WAIT_FOR_EXECUTED_GTID_SET(?, 120)", executed).Scan(&timedOut))
	require.False(w.t, timedOut, "the standby does not catch up")
	s.next.Server.Promote(w.t)
}

// switchMySQL moves the address and the writes to the standby. The old source stays up, and keeps its connections.
func (w *world) switchMySQL(s *mysql) (heal func()) {
	s.next = s.current.Swap(s.next)
	w.MySQL = w.mysqls[0].source()
	for _, m := range w.members {
		m.toMySQL[s].SetTarget(s.source().Server.Addr)
	}
	w.app.release()
	return func() { s.next.Server.Replicate(w.t, s.source().Server) }
}

// loseTransaction has a row cached that the next source never sees. Nothing else touches that row, so
// once it is deleted on the old source, that one can be the standby.
func loseTransaction(w *world, s *mysql) func() {
	w.detachStandby(s)
	s.source().Exec(w.t, w.insertMarker(s, -1))
	w.Holds(w.t, "zset:-1", "zset{-1=1}")
	w.awaitSavedPositions()
	rejoin := w.switchMySQL(s)
	return func() {
		testenv.Eventually(w.t, "the reader to leave the old source", func() bool {
			var dumps int
			query := fmt.Sprintf("SELECT COUNT(*) FROM performance_schema.processlist WHERE user = '%s' AND command LIKE 'Binlog%%'", w.Name)
			return s.source().DB.QueryRow(query).Scan(&dumps) == nil && dumps > 0
		})
		s.next.Exec(w.t, w.deleteMarker(s, -1))
		rejoin()
	}
}

// awaitSavedPositions waits until the saved positions cover every commit so far.
func (w *world) awaitSavedPositions() {
	w.CatchUp(w.t)
	w.awaitRechecks()
	for _, s := range w.mysqls {
		reader := w.activeReader(s)
		saves := func() float64 { return reader.Metric(w.t, "rebuilder_reader_position_saves_total", `"ok"`, s.label()) }
		before := saves()
		testenv.Eventually(w.t, "the position to be saved", func() bool { return saves() >= before+2 })
	}
}

func (w *world) awaitRechecks() {
	for _, m := range w.choose(func(m *member) bool { return m.role != "reader" }) {
		m.AwaitMetric(w.t, 0, "rebuilder_recheck_keys")
	}
}
