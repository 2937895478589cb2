//go:build long && !byaddress

package evidence_test

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// While evidence is missing, changes flow and every mark has the same time. So no gap between marks shows that a rule was away.
func TestARuleThatIsAwayWhileTheMarksStandStillMissesNothing(t *testing.T) {
	t.Parallel()
	source := testenv.StartMySQL(t, testenv.MySQLOptions{})
	replica := testenv.StartMySQL(t, testenv.MySQLOptions{ReplicaOf: source})
	for _, way := range []string{"reload", "restart"} {
		t.Run(way, func(t *testing.T) {
			r := rig.New(t, rig.Options{MySQL: source.Database(t), Schema: items, Rules: deleting + mirroring})
			r.Config.MySQL["url"] = r.MySQLURL(replica.Addr)
			awaitAccount(t, r, replica)
			service := r.Start(t)
			r.Settle(t)
			use := func(rules string) {
				if r.Config.Rules = rules; way == "reload" {
					r.Reload(t, service)
					return
				}
				service.Stop(t)
				service = r.Start(t)
			}
			replica.Exec(t, "STOP REPLICA SQL_THREAD")
			testenv.Eventually(t, "a doubt", func() bool { return r.State(t, "item").Held() })
			r.Plant(t, "item:1", "item:2")

			use(mirroring)
			replica.Exec(t, "UPDATE "+r.MySQL.Name+".items SET v = 1 WHERE id = 1")
			r.Await(t, "copy:1", "1")
			use(deleting + mirroring)
			replica.Exec(t, "START REPLICA")
			r.CatchUp(t)
			r.Gone(t, "item:1")
			r.Kept(t, "item:2")
			r.NeverSwept(t)
		})
	}
}

func TestAPartitionThatVisitsAWorkerWithoutTheRuleWhileTheMarksStandStill(t *testing.T) {
	t.Parallel()
	server := testenv.StartMySQL(t, testenv.MySQLOptions{})
	r := rig.New(t, rig.Options{MySQL: server.Database(t), Kafka: true, Schema: items, Rules: deleting + mirroring})
	r.Start(t, "--role", "reader")
	r.Start(t, "--role", "worker")
	r.Settle(t)
	host, port, err := net.SplitHostPort(testenv.FreeAddr(t))
	require.NoError(t, err)
	server.Exec(t, "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '"+host+"', SOURCE_PORT = "+port)
	testenv.Eventually(t, "a doubt", func() bool { return r.State(t, "item").Held() })
	r.Plant(t, append(each("item:%d"), "item:0")...)

	r.Config.Rules = mirroring
	visitor := r.Start(t, "--role", "worker")
	r.Config.Rules = deleting + mirroring
	r.MySQL.Exec(t, "REPLACE INTO items SELECT n + 1, 1 FROM "+testenv.Numbers(proxiedRows)+" numbers")
	for _, key := range each("copy:%d") {
		r.Await(t, key, "1")
	}
	visitor.Stop(t)
	require.Contains(t, r.Values(t, each("item:%d")...), rig.Planted, "the visitor took no change")
	server.Promote(t)
	r.CatchUp(t)
	r.Gone(t, each("item:%d")...)
	r.Kept(t, "item:0")
}
