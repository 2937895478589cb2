//go:build long && !byaddress

package integration_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestAnApplicationThatReadsAReplica(t *testing.T) {
	t.Parallel()
	source := testenv.StartMySQL(t, testenv.MySQLOptions{})
	replica := testenv.StartMySQL(t, testenv.MySQLOptions{ReplicaOf: source})
	rig.BothWaysInTurn(t, func(t *testing.T, kafka bool) {
		r := rig.New(t, rig.Options{MySQL: source.Database(t), Schema: items, Rules: deleting, Kafka: kafka})
		r.Config.MySQL["replicas"] = "['" + r.MySQLURL(replica.Addr) + "']"
		replica.Exec(t, "START REPLICA")
		copied := replica.Open(t, r.MySQL.Name).DB
		testenv.Eventually(t, "the replica to have the account", func() bool {
			return copied.QueryRow("SELECT 1 FROM mysql.user WHERE user = ? AND Repl_client_priv = 'Y'", r.Name).Scan(new(int)) == nil
		})
		service := r.Start(t)
		r.CatchUp(t)

		t.Run("cannot refill an old value while it lags", func(t *testing.T) {
			reads := keepFilled(t, newApplication(t, r, copied))
			replica.Exec(t, "STOP REPLICA SQL_THREAD")
			r.MySQL.Exec(t, "UPDATE items SET v = 1")
			reads.Advance(t, 100) // time in which an unfenced change would get through
			replica.Exec(t, "START REPLICA")
			r.CatchUp(t)
			r.Holds(t, "item:1", "1")
		})

		// passOver has a change flow past the replica, and an old value stored again afterwards.
		passOver := func(t *testing.T) {
			r.Plant(t, "item:2")
			before := r.Now(t)
			r.MySQL.Exec(t, "UPDATE items SET v = v + 1 WHERE id = 2")
			r.Await(t, "item:2", rig.Missing)
			service.AwaitLog(t, "level=WARN", replica.Addr)
			assert.EqualValues(t, 1, service.Metric(t, "rebuilder_reader_replicas_passed_over"))
			assert.Less(t, r.State(t, "item").Watermark.Sub(before).Seconds(), 4.0, "the watermark went on without the replica")
			r.Plant(t, "item:2")
		}
		if !kafka {
			t.Run("is set right when a dead one is back", func(t *testing.T) {
				replica.Stop(t)
				passOver(t)
				replica.Start(t)
				r.CatchUp(t)
				r.Gone(t, "item:2")
			})
		} else {
			t.Run("is set right when a stuck one is out of the config", func(t *testing.T) {
				replica.Exec(t, "STOP REPLICA SQL_THREAD")
				passOver(t)
				service.Stop(t)
				delete(r.Config.MySQL, "replicas")
				r.Start(t)
				r.CatchUp(t)
				r.Gone(t, "item:2")
			})
		}
		r.NeverSwept(t)
	})
}
