//go:build long

package topics_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/topics"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// pair is a site whose tables are on a primary and its replica.
type pair struct {
	*site
	primary, replica *testenv.MySQLServer
	gtids            bool
}

func newPair(t *testing.T, gtids bool) *pair {
	t.Helper()
	t.Parallel()
	p := &pair{primary: testenv.StartMySQL(t, testenv.MySQLOptions{Version: "8.4", GTID: &gtids}), gtids: gtids}
	p.replica = testenv.StartMySQL(t, testenv.MySQLOptions{ReplicaOf: p.primary})
	p.site = siteOn(t, p.primary.Database(t), topics.Debezium)
	p.Create(t, p.Topic("items"), 1)
	testenv.Eventually(t, "the replica has the account", func() bool {
		db, err := schema.Open(p.on(p.replica))
		require.NoError(t, err)
		defer db.Close()
		return db.PingContext(t.Context()) == nil
	})
	return p
}

func (p *pair) on(server *testenv.MySQLServer) *mysql.Config {
	account := p.options.MySQL.Clone()
	account.Addr = server.Addr
	return account
}

// commit inserts an item on the primary, and sends the message for it.
func (p *pair) commit(t *testing.T, id int) {
	t.Helper()
	end := func() map[string]string {
		rows, err := schema.NamedRows(t.Context(), p.db.DB, "SHOW BINARY LOG STATUS")
		require.NoError(t, err)
		return rows[0]
	}
	e, before := insert("items", id), end()
	p.db.Exec(t, "INSERT INTO items VALUES (?)", id)
	_, err := fmt.Sscan(before["Position"], &e.Offset)
	require.NoError(t, err)
	e.File, e.GTID = before["File"], end()["Executed_Gtid_Set"]
	p.Send(t, e)
}

func isUnfenced(m seenMark) bool {
	return slices.ContainsFunc(m.Doubts, func(d cdc.Doubt) bool { return d.Missing == cdc.Fenced })
}

// lagBehind has the replica stop, and requires that a change is passed on both without it and again with it.
func (p *pair) lagBehind(t *testing.T, r *running) {
	t.Helper()
	p.commit(t, 1)
	r.await(t, "items 1")
	r.catchUp(t)
	p.replica.Exec(t, "STOP REPLICA SQL_THREAD")
	stopped := time.Now()
	p.commit(t, 2)
	sent := time.Now()
	held := r.awaitMark(t, "with a doubt", isUnfenced)
	r.await(t, "items 1", "items 2")
	assert.True(t, held.Time.Before(sent), "%v, and the replica stopped at %v", held.Time, stopped)
	assert.EqualValues(t, 1, p.committed(t, p.Topic("items")))

	p.replica.Exec(t, "START REPLICA SQL_THREAD")
	assert.Empty(t, r.catchUp(t).Doubts)
	r.await(t, "items 1", "items 2", "items 2")
}

func TestChangesWaitForAReplicaThatTheURLNames(t *testing.T) {
	for fence, gtids := range map[string]bool{"gtid": true, "position": false} {
		t.Run(fence, func(t *testing.T) {
			p := newPair(t, gtids)
			p.replica.Exec(t, "SET GLOBAL read_only = OFF") // It must not pass for the primary once it stops.
			p.options.MySQL = p.on(p.replica)
			r := p.start(t)
			p.lagBehind(t, r)
			assert.EqualValues(t, fence, r.Status().Fence)
		})
	}
}

func TestTheOffsetsMoveBehindAReplicaThatAlwaysLags(t *testing.T) {
	p := newPair(t, true)
	p.options.MySQL = p.on(p.replica)
	p.replica.Exec(t, "STOP REPLICA; CHANGE REPLICATION SOURCE TO SOURCE_DELAY = 7; START REPLICA")
	r := p.start(t)
	id := 0
	testenv.Eventually(t, "offsets are committed under steady writes", func() bool {
		id++
		p.commit(t, id)
		time.Sleep(100 * time.Millisecond)
		return p.committed(t, p.Topic("items")) > 100
	})
	assert.Less(t, len(r.changes()), 2*id)
}

func TestChangesWaitForTheReplicasOfTheConfig(t *testing.T) {
	p := newPair(t, true)
	p.options.Replicas = []*mysql.Config{p.on(p.replica)}
	p.lagBehind(t, p.start(t))
}

func TestAPositionOnAPrimaryIsExactOnlyWithPerformanceSchema(t *testing.T) {
	p := newPair(t, false)
	for id, fence := range []string{"delay", "commits"} {
		r := p.start(t)
		p.commit(t, id)
		r.await(t, fmt.Sprint("items ", id))
		assert.EqualValues(t, fence, r.Status().Fence)
		require.NoError(t, r.stop())
		p.primary.Exec(t, "GRANT SELECT ON performance_schema.* TO "+p.options.MySQL.User)
	}
}

func TestATransactionThatMySQLNeverShowsIsSweptOnceALaterOneDoes(t *testing.T) {
	p := newPair(t, true)
	r := p.start(t)
	lost := insert("items", 1)
	lost.GTID = "11111111-2222-3333-4444-555555555555:7"
	p.Send(t, lost)
	r.awaitMark(t, "with a doubt", isUnfenced)
	id := 1
	testenv.Eventually(t, "the sweep", func() bool {
		id++
		p.commit(t, id)
		return slices.Contains(r.changes(), " ?")
	})
	assert.Empty(t, r.catchUp(t).Doubts)
}

func TestAnotherServerBehindTheAddressIsAGap(t *testing.T) {
	p := newPair(t, true)
	proxy := testenv.NewProxy(t, p.primary.Addr)
	p.options.MySQL.Addr = proxy.Addr
	r := p.start(t)
	r.catchUp(t)
	proxy.SetTarget(p.replica.Addr)
	r.await(t, " ?")
	assert.Contains(t, r.allReasons(), "another server")
}

func TestATopicThatIsDeletedOrRecreatedUnderAReaderIsAGap(t *testing.T) {
	s := newSite(t, topics.Debezium)
	s.Send(t, insert("items", 0), insert("users", 0), insert("users", 0))
	r := s.start(t)
	s.Delete(t, s.Topic("items"))
	r.await(t, "items ?")
	r.catchUp(t)

	s.Delete(t, s.Topic("users"))
	s.Send(t, insert("users", 1), insert("users", 2), insert("users", 3))
	r.await(t, "items ?", "users ?", "users 1", "users 2", "users 3")

	s.Delete(t, s.Topic("users"))
	s.Write(t, s.Topic("users"), 0, "", "") // One fewer than before looks like a leader that lags.
	r.await(t, "items ?", "users ?", "users 1", "users 2", "users 3", "users ?")
	r.catchUp(t)
}

func TestTheReaderWaitsOutKafkaAndMySQL(t *testing.T) {
	t.Parallel()
	cluster, server := testenv.StartKafka(t, testenv.KafkaOptions{Brokers: 3}), testenv.StartMySQL(t, testenv.MySQLOptions{})
	s := siteOn(t, server.Database(t), topics.Maxwell)
	s.Producer = testenv.NewProducer(t, cluster.Topic(), "maxwell", s.db.Name)
	s.options.Brokers, s.options.Topics = s.Brokers, []string{s.Prefix}
	s.Create(t, s.Prefix, 6)
	r := s.start(t)
	var want []string
	for round, disturb := range []func(){
		func() { cluster.Nodes[0].Kill(t); cluster.Nodes[0].Start(t) },
		func() { server.Kill(t); server.Start(t) },
		func() { cluster.Nodes[1].Stop(t); cluster.Nodes[1].Start(t) },
	} {
		disturb()
		for partition := range 6 {
			want = append(want, fmt.Sprint("items ", 10*round+partition))
			s.Send(t, testenv.Event{Table: "items", After: testenv.Row{"id": 10*round + partition}, Partition: partition})
		}
		r.catchUp(t)
		assert.Subset(t, r.changes(), want)
		assert.NotContains(t, r.changes(), " ?", r.allReasons())
	}
}
