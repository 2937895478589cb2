//go:build !byaddress

package evidence_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// The source is older than its replica, and leaves cascades to InnoDB.
func TestReadingAReplica(t *testing.T) {
	t.Parallel()
	version := testenv.MySQLVersion()
	source := testenv.StartMySQL(t, testenv.MySQLOptions{Version: map[bool]string{true: "8.4", false: version}[version == "9"]})
	replica := testenv.StartMySQL(t, testenv.MySQLOptions{Version: version, ReplicaOf: source})
	check := func(t *testing.T, kafka bool) {
		r := rig.New(t, rig.Options{MySQL: source.Database(t), Kafka: kafka, Schema: items + `
			CREATE TABLE lines_of (id INT PRIMARY KEY, item_id INT, FOREIGN KEY (item_id) REFERENCES items (id) ON DELETE CASCADE);
			CREATE TABLE notes (id INT PRIMARY KEY, line_id INT, FOREIGN KEY (line_id) REFERENCES lines_of (id) ON DELETE CASCADE);
			INSERT INTO lines_of VALUES (1, 2), (2, 3); INSERT INTO notes VALUES (1, 1), (2, 2)`,
			Rules: deleting + `
- {name: note, table: notes, key: "note:{id}", recheck: 0s}`})
		r.Config.MySQL["url"] = r.MySQLURL(replica.Addr)
		awaitAccount(t, r, replica)
		service := r.Start(t)
		update := func() { r.MySQL.Exec(t, "UPDATE items SET v = v + 1 WHERE id = 1") }
		if replica.MariaDB {
			service.AwaitLog(t, "GRANT SLAVE MONITOR")
			replica.Exec(t, "SET sql_log_bin = 0; GRANT SLAVE MONITOR ON *.* TO "+r.Name)
		}
		r.CatchUp(t)

		t.Run("the watermark waits while it does not apply", func(t *testing.T) {
			replica.Exec(t, "STOP REPLICA SQL_THREAD")
			isHeld(t, r, service, cdc.Applied, "START REPLICA", update)
			assert.Contains(t, r.Run(t, "doctor").Stdout, "has stopped applying")
			replica.Exec(t, "START REPLICA")
			recovers(t, r, service)
		})
		t.Run("a cascade that it does not log", func(t *testing.T) {
			r.Plant(t, "note:1", "note:2")
			r.MySQL.Exec(t, "DELETE FROM items WHERE id = 2")
			r.CatchUp(t)
			r.Gone(t, "note:1")
			r.Kept(t, "note:2")
		})
		if kafka {
			return
		}
		t.Run("the watermark waits while it does not receive", func(t *testing.T) {
			replica.Exec(t, "STOP REPLICA IO_THREAD")
			isHeld(t, r, service, cdc.Applied, "START REPLICA", update)
			replica.Exec(t, "START REPLICA")
			recovers(t, r, service)
		})
		t.Run("the watermark waits while a lock holds it up", func(t *testing.T) {
			tx, err := replica.Open(t, r.MySQL.Name).DB.Begin()
			require.NoError(t, err)
			require.NoError(t, tx.QueryRow("SELECT v FROM items WHERE id = 1 FOR UPDATE").Scan(new(int)))
			before := r.Now(t)
			update()
			after := r.Now(t)
			isHeld(t, r, service, cdc.Applied, "SHOW REPLICA STATUS", func() {})
			assert.True(t, r.State(t, "item").Watermark.Before(after), "the commit was between %v and %v", before, after)
			require.NoError(t, tx.Rollback())
			recovers(t, r, service)
		})
		t.Run("a first start has no watermark while it is behind", func(t *testing.T) {
			late := rig.New(t, rig.Options{MySQL: r.MySQL, Rules: deleting})
			late.Config.MySQL["url"] = r.MySQLURL(replica.Addr)
			delay(t, replica, 600)
			update()
			late.Start(t)
			testenv.Eventually(t, "a doubt", func() bool { return late.State(t, "item").Held() })
			assert.Zero(t, late.State(t, "item").Watermark)
			delay(t, replica, 0)
			late.CatchUp(t)
		})
		t.Run("the watermark moves though it always has something to apply", func(t *testing.T) {
			load := rig.StartLoad(t, 2, time.Millisecond, func(ctx context.Context, _ int, _ *rand.Rand) error {
				_, err := r.MySQL.DB.ExecContext(ctx, "UPDATE items SET v = v + 1 WHERE id = 3")
				return err
			})
			load.Advance(t, 20)
			r.CatchUp(t)
		})
		assert.Regexp(t, `learns up to 60 s late(?s:.*)_net_timeout = 4`, r.Run(t, "doctor").Stdout)
		r.NeverSwept(t)

		t.Run("its promotion after it was cut off loses a commit", func(t *testing.T) {
			replica.Exec(t, "STOP REPLICA IO_THREAD")
			isHeld(t, r, service, cdc.Applied, "RESET REPLICA ALL", update)
			service.Stop(t)
			replica.Promote(t)
			recovers(t, r, r.Start(t))
		})
	}
	t.Run("kafka", func(t *testing.T) { check(t, true) })
	t.Run("direct", func(t *testing.T) { check(t, false) })
}

func delay(t *testing.T, replica *testenv.MySQLServer, seconds int) {
	change := "CHANGE REPLICATION SOURCE TO SOURCE_DELAY"
	if replica.MariaDB {
		change = "CHANGE MASTER TO MASTER_DELAY"
	}
	replica.Exec(t, fmt.Sprintf("STOP REPLICA; %s = %d; START REPLICA", change, seconds))
}

func TestAServerThatBecomesAReplicaAndLogsNothingOfIt(t *testing.T) {
	t.Parallel()
	source := testenv.StartMySQL(t, testenv.MySQLOptions{GTID: new(false)})
	// MariaDB would ask the source for the server's own transactions, if they were in its domain.
	server := testenv.StartMySQL(t, testenv.MySQLOptions{GTID: new(false), Args: []string{"--log-slave-updates=0", "--loose-gtid-domain-id=1"}})
	db := server.Database(t)
	r := rig.New(t, rig.Options{MySQL: db, Schema: items, Rules: deleting})
	source.Exec(t, "SET sql_log_bin = 0; CREATE DATABASE "+db.Name+"; USE "+db.Name+";"+items)
	service := r.Start(t)
	r.CatchUp(t)

	server.Replicate(t, source)
	isHeld(t, r, service, cdc.Logged, "--log-replica-updates", func() { source.Exec(t, "UPDATE "+db.Name+".items SET v = 1") })
	testenv.Eventually(t, "the change to be applied", func() bool { return r.Rows(t, "SELECT v FROM items")[0][0] == "1" })

	// The sweep is owed even if the process that saw it is gone by then.
	service.Stop(t)
	server.Promote(t)
	recovers(t, r, r.Start(t))
}

func TestAListedReplicaWithTheSourcesUUIDIsWaitedFor(t *testing.T) {
	t.Parallel()
	source, twin := testenv.StartMySQL(t, withGTIDs()), testenv.StartMySQL(t, withGTIDs())
	twin.TakeUUID(t, source)
	check := func(t *testing.T) {
		r := rig.New(t, rig.Options{MySQL: source.Database(t), Schema: items, Rules: deleting})
		twin.Exec(t, "CREATE USER "+r.Name+" IDENTIFIED BY '"+rig.Password+"'; GRANT REPLICATION CLIENT ON *.* TO "+r.Name+"; SET GLOBAL read_only = ON")
		r.Config.MySQL["replicas"] = "['" + r.MySQLURL(twin.Addr) + "', '" + r.MySQLURL(source.Addr) + "']"
		service := r.Start(t)
		isHeld(t, r, service, cdc.Fenced, "mysql.replicas", func() { r.MySQL.Exec(t, "UPDATE items SET v = 1") })
		assert.EqualValues(t, 1, service.Metric(t, "rebuilder_reader_replicas_passed_over"), "the source itself needs no waiting for")
	}
	t.Run("with GTIDs", check)
	for _, server := range []*testenv.MySQLServer{source, twin} {
		server.Exec(t, "SET GLOBAL gtid_mode = ON_PERMISSIVE; SET GLOBAL gtid_mode = OFF_PERMISSIVE")
		db := server.Open(t, "").DB
		testenv.Eventually(t, "the last wait for a GTID to end", func() bool {
			_, err := db.Exec("SET GLOBAL gtid_mode = OFF")
			return err == nil
		})
	}
	t.Run("without", check)
}
