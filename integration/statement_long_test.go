//go:build long && !byaddress

package integration_test

import (
	"fmt"
	"testing"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// These can sweep every deployment on a server, so they take turns on a private one.
func TestStatementsAndXA(t *testing.T) {
	t.Parallel()
	server := testenv.StartMySQL(t, testenv.MySQLOptions{})
	rig.BothWaysInTurn(t, func(t *testing.T, kafka bool) {
		t.Run("text that names its tables", func(t *testing.T) { runFixtures(t, server.Database(t), "text.yaml", whileRunning, kafka) })
		t.Run("text whose effect cannot be known", func(t *testing.T) { sweepsAllUnlessIgnored(t, server.Database(t), kafka) })
		t.Run("XA", func(t *testing.T) { runFixtures(t, server.Database(t), "xa.yaml", whileRunning, kafka) })
		t.Run("XA across starts", func(t *testing.T) { commitsWhatWasPreparedEarlier(t, server.Database(t), kafka) })
	})
}

func sweepsAllUnlessIgnored(t *testing.T, db *testenv.Database, kafka bool) {
	r := rig.New(t, rig.Options{MySQL: db, Rules: deleting + mirroring, Kafka: kafka, Schema: items + `
		CREATE TABLE heartbeat (at INT); INSERT INTO heartbeat VALUES (0);
		CREATE TABLE inbox (v INT);
		CREATE TRIGGER deliver AFTER INSERT ON inbox FOR EACH ROW UPDATE items SET v = NEW.v;
		CREATE FUNCTION bump() RETURNS INT DETERMINISTIC BEGIN UPDATE items SET v = v + 1; RETURN 0; END`})
	r.Config.MySQL["ignore_statements"] = "[heart*]"
	r.Start(t)
	r.Settle(t)

	r.Plant(t, "item:1")
	db.Exec(t, "SET binlog_format = STATEMENT; UPDATE heartbeat SET at = at + 1")
	r.CatchUp(t)
	r.Kept(t, "item:1")

	for _, statement := range []string{"SELECT bump()", "INSERT INTO inbox VALUES (9)"} {
		r.Plant(t, "item:1")
		db.Exec(t, "SET binlog_format = STATEMENT; "+statement)
		r.CatchUp(t)
		r.Gone(t, "item:1")
		r.Compare(t, mirror())
	}
}

func commitsWhatWasPreparedEarlier(t *testing.T, db *testenv.Database, kafka bool) {
	r := rig.New(t, rig.Options{MySQL: db, Schema: items, Rules: deleting + mirroring, Kafka: kafka})
	prepare := func(id int) (commit func()) {
		xid := fmt.Sprintf("'%s', '%d'", db.Name, id)
		db.Exec(t, fmt.Sprintf("XA START %s; UPDATE items SET v = 1 WHERE id = %d; XA END %[1]s; XA PREPARE %[1]s", xid, id))
		return func() {
			key := fmt.Sprint("item:", id)
			r.Plant(t, key)
			db.Exec(t, "XA COMMIT "+xid)
			r.CatchUp(t)
			r.Gone(t, key)
			r.Compare(t, mirror())
		}
	}
	commitUnread := prepare(1)
	service := r.Start(t)
	r.Settle(t)
	commitRead := prepare(2)
	r.CatchUp(t)
	service.Stop(t)
	r.Start(t)
	r.CatchUp(t)

	commitRead()
	r.NeverSwept(t)
	commitUnread()
}
