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
	// brokers counts those of the test's own. With none it takes the shared one, which no fault strikes. So it does without mysqls.
	brokers int
	// mysqls are the test's own. With several, the shop is sharded.
	mysqls []mysqlLayout
	// debezium has the changes come through its topics.
	debezium bool
}

// world is a deployment with its servers and an application.
type world struct {
	*rig.Rig
	t      *testing.T
	layout layout
	random *rand.Rand

	redises redises
	brokers []*testenv.KafkaBroker
	// mysqls has first the one whose source is Rig.MySQL.
	mysqls []*mysql
	// producer is nil unless the layout has Debezium, and spareRedis until a fault needs it.
	producer   *producer
	spareRedis *testenv.RedisServer

	shop    shop
	members []*member
	app     *application
	// evicted says that always keys may be missing, as they are after an eviction until they are loaded again.
	evicted bool
	// witnesses are keys that nothing in this round makes dirty.
	witnesses []string
	// added numbers the rules that a reload has added.
	added int
}

// member is one of rebuilder's processes, across its restarts.
type member struct {
	*rig.Process
	role string
	// veteran says that no fault ends the process, so that any growth adds up.
	veteran bool
	// down says that the process is dead or frozen.
	down, dead bool
	// reloadingFrom is how long its log was at a SIGHUP that it has yet to answer, or 0.
	reloadingFrom int
	// toMySQL and toRedis carry its connections. The second is nil unless Redis is a single server.
	toMySQL map[*mysql]*testenv.Proxy
	toRedis *testenv.Proxy
}

func newWorld(t *testing.T, l layout, seed uint64) *world {
	w := &world{t: t, layout: l, random: rand.New(rand.NewPCG(seed, 0)), redises: l.redis(t)}
	o := rig.Options{Kafka: l.kafka, Redis: w.redises.nodes[0]}
	var replica *testenv.MySQLServer
	if len(l.mysqls) > 0 {
		first := l.mysqls[0].start(t, nil)
		if l.mysqls[0].replica != noReplica { // The source may wait for it at every commit.
			replica = l.mysqls[0].start(t, first)
		}
		o.MySQL = first.Database(t)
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
	if w.redises.hidden != nil { // A bigkey takes many round trips, and each passes two proxies here.
		w.Config.Top["bigkeys"] = fmt.Sprintf("{members: %d}", groupSize)
	}
	w.startMySQLs(replica)
	if len(w.mysqls) > 1 {
		w.shop = newShardedShop(t, w.Name, w.mysqls)
	} else {
		w.shop = newPlainShop(t, w.mysqls[0])
	}
	w.app = startApplication(t, w.Name, w.shop, w.Redis, seed)
	if w.hasCatalog() {
		w.shop = w.withCatalog(w.shop)
		w.mysqls[0].awaitReplica(t)
		w.changeCatalog(seed)
	}
	if l.debezium {
		w.startProducer()
	}
	w.Config.Rules = strings.ReplaceAll(w.shop.rules(), "LOADER", fmt.Sprintf("{url: 'http://%s/', token: %q}", w.app.loader.Addr, rig.Password))

	roles := []string{"all", "all"}
	if l.kafka {
		roles = []string{"reader", "reader", "worker", "worker", "worker"}
	}
	for i, role := range roles {
		m := &member{role: role, veteran: slices.Index(roles, role) == i, toMySQL: map[*mysql]*testenv.Proxy{}}
		for _, s := range w.mysqls {
			m.toMySQL[s] = testenv.NewProxy(t, s.followed().Server.Addr)
		}
		if w.redises.single() {
			m.toRedis = testenv.NewProxy(t, w.redises.nodes[0].Addr)
		}
		w.members = append(w.members, m)
		w.launch(m)
	}
	w.awaitMembers()
	if w.Settle(t); l.debezium {
		outliveSnapshot()
	}
	return w
}

// configureFor has the config lead through a member's own links.
func (w *world) configureFor(m *member) {
	for s, proxy := range m.toMySQL {
		s.fields["url"] = w.MySQLURL(proxy.Addr)
	}
	if m.toRedis != nil {
		w.Config.Redis["url"] = w.redises.urlAt(m.toRedis.Addr)
	}
}

func (w *world) launch(m *member) {
	w.configureFor(m)
	m.Process, m.down, m.dead, m.reloadingFrom = w.Launch(w.t, "run", "--role", m.role), false, false, 0
}

func (w *world) awaitMembers() {
	w.awaitReloads()
	for _, m := range w.members {
		m.AwaitReady(w.t)
	}
}

func (w *world) choose(test func(*member) bool) []*member {
	return slices.DeleteFunc(slices.Clone(w.members), func(m *member) bool { return m.down || !test(m) })
}

// activeReader waits for one of the readers to be reading a server.
func (w *world) activeReader(s *mysql) (active *member) {
	testenv.Eventually(w.t, "a reader to read", func() bool {
		reading := w.choose(func(m *member) bool {
			return m.role != "worker" && m.Metric(w.t, "rebuilder_reader_reading", s.label()) == 1
		})
		if len(reading) == 1 {
			active = reading[0]
		}
		return active != nil
	})
	return active
}

// awaitStandbys waits until all of each server's readers but one stand by.
func (w *world) awaitStandbys() {
	for _, s := range w.mysqls {
		testenv.Eventually(w.t, "the other readers to stand by", func() bool {
			return len(w.choose(func(m *member) bool {
				return m.role != "worker" && m.Metric(w.t, "rebuilder_reader_standby", s.label()) == 0
			})) == 1
		})
	}
}

func pick[T any](w *world, items []T) T { return items[w.random.IntN(len(items))] }
