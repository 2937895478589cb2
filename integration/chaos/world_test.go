//go:build !byaddress

package chaos_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// layout says which servers a deployment has.
type layout struct {
	redis func(*testing.T) redises
	// kafka gives two readers and three workers. Without it, two processes do everything.
	kafka bool
	// brokers and mysqls count the servers of the test's own. With none it takes the shared one, which no fault strikes.
	brokers, mysqls int
}

// world is a deployment with its servers and an application.
type world struct {
	*rig.Rig
	t      *testing.T
	layout layout
	random *rand.Rand

	redises redises
	brokers []*testenv.KafkaBroker
	// standby is the replica of Rig.MySQL, if there is one.
	standby    *testenv.Database
	partitions int32

	members []*member
	app     *application
	// evicted says that always keys may be missing, as they are after an eviction until they are loaded again.
	evicted bool
}

// member is one of rebuilder's processes, across its restarts.
type member struct {
	*rig.Process
	role string
	// veteran says that no fault ends the process, so that any growth adds up.
	veteran bool
	// down says that the process is dead or frozen.
	down bool
	// toMySQL and toRedis carry its connections. The second is nil unless Redis is a single server.
	toMySQL, toRedis *testenv.Proxy
}

func newWorld(t *testing.T, l layout, seed uint64) *world {
	w := &world{t: t, layout: l, random: rand.New(rand.NewPCG(seed, 0)), redises: l.redis(t), partitions: 3}
	o := rig.Options{Schema: shopSchema, Kafka: l.kafka, Redis: w.redises.nodes[0]}
	if l.mysqls > 0 {
		o.MySQL = testenv.StartMySQL(t, testenv.MySQLOptions{GTID: new(true)}).Database(t)
	}
	if l.brokers > 0 {
		// A broker that has crashed cannot start again until its session has ended.
		cluster := testenv.StartKafka(t, testenv.KafkaOptions{Brokers: l.brokers, Properties: map[string]string{"broker.session.timeout.ms": "9000"}})
		w.brokers, o.Topic = cluster.Nodes, cluster.Topic()
	}
	w.Rig = rig.New(t, o)
	w.Env = []string{fmt.Sprint("GOGC=", gcPercent)}
	w.redises.serve(t, w.Rig)
	w.Config.Top["bigkeys"] = bigkeyLimits
	if l.mysqls > 1 {
		w.standby = testenv.StartMySQL(t, testenv.MySQLOptions{ReplicaOf: w.MySQL.Server}).Open(t, w.MySQL.Name)
	}
	w.app = startApplication(t, w.Name, w.MySQL.DB, w.Redis, seed)
	w.Config.Rules = strings.ReplaceAll(shopRules, "LOADER", fmt.Sprintf("{url: 'http://%s/', token: %q}", w.app.loader.Addr, rig.Password))

	roles := []string{"all", "all"}
	if l.kafka {
		roles = []string{"reader", "reader", "worker", "worker", "worker"}
	}
	for i, role := range roles {
		m := &member{role: role, veteran: slices.Index(roles, role) == i, toMySQL: testenv.NewProxy(t, w.MySQL.Server.Addr)}
		if w.redises.single() {
			m.toRedis = testenv.NewProxy(t, w.redises.nodes[0].Addr)
		}
		w.members = append(w.members, m)
		w.launch(m)
	}
	w.awaitMembers()
	w.Settle(t)
	return w
}

func (w *world) launch(m *member) {
	w.Config.MySQL["url"] = w.MySQLURL(m.toMySQL.Addr)
	if m.toRedis != nil {
		w.Config.Redis["url"] = redisURL(m.toRedis.Addr)
	}
	m.Process, m.down = w.Launch(w.t, "run", "--role", m.role), false
}

func (w *world) awaitMembers() {
	for _, m := range w.members {
		m.AwaitReady(w.t)
	}
}

func (w *world) choose(test func(*member) bool) []*member {
	return slices.DeleteFunc(slices.Clone(w.members), func(m *member) bool { return m.down || !test(m) })
}

// activeReader waits for one of the readers to be reading.
func (w *world) activeReader() (active *member) {
	testenv.Eventually(w.t, "a reader to read", func() bool {
		reading := w.choose(func(m *member) bool { return m.role != "worker" && m.Metric(w.t, "rebuilder_reader_reading") == 1 })
		if len(reading) == 1 {
			active = reading[0]
		}
		return active != nil
	})
	return active
}

// awaitStandbys waits until all readers but one stand by.
func (w *world) awaitStandbys() {
	testenv.Eventually(w.t, "the other readers to stand by", func() bool {
		return len(w.choose(func(m *member) bool { return m.role != "worker" && m.Metric(w.t, "rebuilder_reader_standby") == 0 })) == 1
	})
}

func pick[T any](w *world, items []T) T { return items[w.random.IntN(len(items))] }
