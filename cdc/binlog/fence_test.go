package binlog_test

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// withAndWithoutGTIDs runs a test on private servers of each kind that the suite's version has.
func withAndWithoutGTIDs(t *testing.T, test func(t *testing.T, o testenv.MySQLOptions)) {
	t.Parallel()
	for _, on := range []bool{true, false} {
		if on || testenv.MySQLVersion() != "mariadb" {
			t.Run(fmt.Sprint("gtids=", on), func(t *testing.T) {
				t.Parallel()
				test(t, testenv.MySQLOptions{GTID: &on})
			})
		}
	}
}

// readsBack is a sink that queries db for each inserted row and added column on receipt.
func readsBack(t *testing.T, db *sql.DB, table cdc.Table) *recorder {
	return &recorder{inspect: func(ctx context.Context, b cdc.Batch) error {
		for _, c := range b.Changes[:min(len(b.Changes), 3)] {
			var found bool
			var err error
			switch c.Op {
			case cdc.OpInsert:
				err = db.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+table.String()+" WHERE id = ?", idOf(c)).Scan(&found)
			case cdc.OpSchema:
				err = db.QueryRowContext(ctx, `SELECT COUNT(*) FROM information_schema.COLUMNS
					WHERE TABLE_SCHEMA = ? AND COLUMN_NAME = 'extra'`, table.Database).Scan(&found)
			default:
				continue
			}
			if assert.NoError(t, err) {
				assert.True(t, found, "a change (%s %v) was passed on before it was readable", c.Op, c.After)
			}
		}
		return nil
	}}
}

// delayNextCommit makes the server send the next transaction half a second before it is readable.
func (s *shop) delayNextCommit(t *testing.T) {
	t.Helper()
	if !s.Server.MariaDB {
		s.Exec(t, "SET GLOBAL sync_binlog = 0, GLOBAL binlog_group_commit_sync_delay = 500000")
		return
	}
	s.Exec(t, `SET GLOBAL rpl_semi_sync_master_enabled = OFF;
		SET GLOBAL rpl_semi_sync_master_wait_point = AFTER_SYNC, GLOBAL rpl_semi_sync_master_timeout = 500;
		SET GLOBAL rpl_semi_sync_master_enabled = ON`)
}

func TestChangesAreReadableWhenPassedOn(t *testing.T) {
	withAndWithoutGTIDs(t, func(t *testing.T, o testenv.MySQLOptions) {
		s := newShop(t, testenv.StartMySQL(t, o).Database(t))
		r := s.startWith(t, readsBack(t, s.DB, s.items()))
		want := map[bool]binlog.Fence{true: binlog.FenceGTID, false: binlog.FenceCommits}[*o.GTID]
		if s.Server.MariaDB {
			want = binlog.FenceSnapshot
		}
		assert.Equal(t, want, r.Status().Fence)
		info, err := binlog.Inspect(t.Context(), s.options)
		require.NoError(t, err)
		assert.Equal(t, binlog.Info{Server: r.Status().Server, End: info.End, Fence: want, Reading: true}, info)

		s.prepare(t, "xa", "INSERT INTO items (id) VALUES (2)")
		for _, commit := range []func(){
			func() { s.insert(t, 1) },
			func() { s.settle(t, "COMMIT", "xa") },
			func() {
				s.Exec(t, "XA START 'one'; INSERT INTO items (id) VALUES (3); XA END 'one'; XA COMMIT 'one' ONE PHASE")
			},
			func() { s.Exec(t, insertMany(10, 20000)) },
			func() { s.Exec(t, "ALTER TABLE items ADD extra INT") },
		} {
			s.delayNextCommit(t)
			commit()
		}
		s.catchUp(t, r)
		assert.Len(t, r.rows(), 20003)
		assert.Len(t, r.changes(cdc.OpSchema), 1)
		require.NoError(t, r.stop())

		t.Run("by a replay", func(t *testing.T) {
			from := cdc.Point{Position: s.end(t)}
			committed := s.insertSlowly(t, 4)
			sink := readsBack(t, s.DB, s.items())
			require.NoError(t, binlog.Replay(t.Context(), s.options, from, cdc.Point{}, sink))
			assert.Equal(t, []int{4}, sink.ids())
			<-committed
		})
		t.Run("after a gap", func(t *testing.T) {
			s.store.set("junk")
			committed := s.insertSlowly(t, 5)
			var readableAtGap bool
			r := s.startWith(t, &recorder{inspect: func(_ context.Context, b cdc.Batch) error {
				if len(b.Changes) > 0 && b.Changes[0].Op == cdc.OpUnknown {
					return s.DB.QueryRow("SELECT COUNT(*) FROM items WHERE id = 5").Scan(&readableAtGap)
				}
				return nil
			}})
			<-committed
			s.catchUp(t, r)
			assert.True(t, readableAtGap || slices.Contains(r.ids(), 5), "a commit under way was neither waited for nor read")
		})
		if !*o.GTID {
			t.Run("whatever commits them, on a busy server", func(t *testing.T) { waitsForEveryKindOfCommit(t, s.Server) })
			t.Run("or else delayed, with a warning", func(t *testing.T) {
				s.Exec(t, "SET GLOBAL binlog_group_commit_sync_delay = 20000")
				s.options.MySQL = newUser(t, s.Database, "blind", "SELECT ON *", "REPLICATION SLAVE, REPLICATION CLIENT ON *.*")
				r := s.start(t)
				assert.Equal(t, binlog.FenceDelay, r.Status().Fence)
				assert.Contains(t, r.Status().Advice, "GRANT SELECT ON performance_schema")
				assert.Equal(t, 1, s.log.count("cannot always tell when a SELECT"))
				s.insert(t, 6)
				r.awaitID(t, 6)
				assert.False(t, slices.ContainsFunc(r.rows(), func(c cdc.Change) bool { return c.Origin.Exact }))
			})
		}
		t.Run("or an XA commit is delayed, with a warning, where that needs a missing grant", func(t *testing.T) {
			s.Exec(t, "/*!50700 SET GLOBAL binlog_group_commit_sync_delay = 0 */ /*M! DO 0 */")
			s := newShop(t, s.Server.Database(t))
			s.options.MySQL = newUser(t, s.Database, "blind_to_xa", "SELECT ON *", "REPLICATION SLAVE, REPLICATION CLIENT ON *.*")
			r := s.start(t)
			s.Exec(t, "XA START 'one'; INSERT INTO items (id) VALUES (1); XA END 'one'; XA COMMIT 'one' ONE PHASE")
			r.awaitID(t, 1)
			info, err := binlog.Inspect(t.Context(), s.options)
			require.NoError(t, err)
			assert.Equal(t, r.Status().Advice, info.Advice)
			assert.Equal(t, s.Server.MySQL57 && *o.GTID, strings.Contains(info.Advice, "uses XA"))
			assert.Equal(t, s.Server.MySQL57 && *o.GTID, s.log.count("uses XA") == 1)
		})
	})
}

// waitsForEveryKindOfCommit keeps a transaction open that MySQL 5.7 counts as a commit, so that the count alone ends no wait.
// Neither that nor a statement that never ends may hold up the changes.
func waitsForEveryKindOfCommit(t *testing.T, server *testenv.MySQLServer) {
	server.Exec(t, "SET GLOBAL binlog_group_commit_sync_delay = 0, GLOBAL event_scheduler = ON")
	s := newShop(t, server.Database(t))
	s.Exec(t, `CREATE PROCEDURE put() BEGIN START TRANSACTION; INSERT INTO items (id) VALUES (5); SELECT COUNT(*) INTO @n FROM items; COMMIT; END`)
	s.session(t, "SET gtid_next = 'ANONYMOUS'; DO GET_LOCK('endless', 0)")
	go func() { _, _ = s.DB.ExecContext(t.Context(), "SELECT GET_LOCK('endless', 3600)") }() // ends with the test
	r := s.startWith(t, readsBack(t, s.DB, s.items()))
	const insert = "INSERT INTO items (id) VALUES "
	for i, statements := range []string{
		insert + "(1)",
		"BEGIN; " + insert + "(2); COMMIT",
		"BEGIN; " + insert + "(3); LOCK TABLES other READ",
		"SET autocommit = 0; " + insert + "(4); SET @n = (SELECT SUM(v) FROM items), autocommit = 1",
		"CALL put()",
		"CREATE EVENT once ON SCHEDULE AT NOW() + INTERVAL 1 SECOND ON COMPLETION PRESERVE DO " + insert + "(6)",
	} {
		s.delayNextCommit(t)
		s.Exec(t, statements)
		r.awaitID(t, i+1)
	}
}

// session runs statements on a connection that is closed when the test ends.
func (s *shop) session(t *testing.T, statements string) *sql.Conn {
	t.Helper()
	conn, err := s.Server.Open(t, s.Name).DB.Conn(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = conn.ExecContext(t.Context(), statements)
	require.NoError(t, err)
	return conn
}

func (s *shop) end(t testing.TB) string {
	t.Helper()
	info, err := binlog.Inspect(t.Context(), s.options)
	require.NoError(t, err)
	return info.End
}

// insertSlowly returns once the row is logged, which is half a second before the channel closes.
func (s *shop) insertSlowly(t *testing.T, id int) (committed <-chan struct{}) {
	t.Helper()
	before, done := s.end(t), make(chan struct{})
	s.delayNextCommit(t)
	go func() {
		defer close(done)
		_, err := s.DB.Exec(fmt.Sprintf("INSERT INTO items (id) VALUES (%d)", id))
		assert.NoError(t, err)
	}()
	testenv.Eventually(t, "the row is logged", func() bool { return s.end(t) != before })
	return done
}
