//go:build !byaddress

package chaos_test

import (
	"slices"
	"syscall"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/testenv"
)

// target is what a fault strikes. Faults that overlap have different targets.
type target int

const (
	// The order is that of striking: some faults need the later targets to be sound as they begin.
	ofRules target = iota
	ofReaders
	ofTables
	ofMySQL
	ofWorkers
	ofLoader
	ofKafka
	ofRedis
)

type fault struct {
	name   string
	target target
	// strike begins the fault, and heal ends it.
	strike func(*world) (heal func())
	// longest is how long it lasts at most.
	longest time.Duration
	// ridden says that the watermark must go on while it lasts.
	ridden bool
	// alone says that it needs a sound deployment, and so overlaps with no other.
	alone bool
	// loses says that a server loses writes, which suspends the promise until that is noticed. Only then is a sweep in order.
	loses bool
	// sweeps lists the rules that it is a cause to sweep, though nothing is lost.
	sweeps []string
	// spares lists other targets that must stay sound until it is healed.
	spares []target
}

// clashes reports whether two faults cannot overlap.
func (f fault) clashes(other fault) bool {
	return f.target == other.target || f.alone || other.alone || slices.Contains(f.spares, other.target) || slices.Contains(other.spares, f.target)
}

// Faults that last this long outlast every timeout of a connection, of the readers' lock and of the consumer group.
const (
	briefly      = 2 * time.Second
	pastTimeouts = 14 * time.Second
)

// faults returns those that the layout has room for.
func (w *world) faults() []fault {
	faults := slices.Concat(w.processFaults(), w.shop.faults(), w.mysqlFaults(), w.loaderFaults(), w.kafkaFaults(), w.producerFaults(), w.redisFaults())
	if w.hasCatalog() {
		faults = slices.Concat(faults, w.troubleFaults(), w.catalogFaults(), w.reloadFaults())
	}
	return faults
}

func (w *world) processFaults() []fault {
	faults := []fault{
		{name: "reader crashes", target: ofReaders, longest: briefly, ridden: true, strike: func(w *world) func() { return w.crash(w.mortalReader()) }},
		{name: "reader freezes", target: ofReaders, longest: pastTimeouts, ridden: true, strike: func(w *world) func() {
			return w.freeze(w.activeReader(pick(w, w.mysqls)))
		}},
	}
	if !w.layout.kafka {
		return faults
	}
	return append(faults,
		fault{name: "worker crashes", target: ofWorkers, longest: briefly, ridden: true, strike: func(w *world) func() { return w.crash(w.mortalWorker()) }},
		fault{name: "worker freezes", target: ofWorkers, longest: pastTimeouts, ridden: true, strike: func(w *world) func() {
			return w.freeze(pick(w, w.choose(func(m *member) bool { return m.role == "worker" })))
		}},
		fault{name: "worker leaves and joins", target: ofWorkers, longest: briefly, ridden: true, strike: func(w *world) func() {
			m := w.mortalWorker()
			m.Stop(w.t)
			m.down, m.dead = true, true
			return func() { w.launch(m) }
		}})
}

func (w *world) mortalWorker() *member {
	return pick(w, w.choose(func(m *member) bool { return m.role == "worker" && !m.veteran }))
}

// mortalReader returns the reader that may be killed. It first has that one take over a server.
func (w *world) mortalReader() *member {
	mortal := w.choose(func(m *member) bool { return m.role != "worker" && !m.veteran })[0]
	s := pick(w, w.mysqls)
	if active := w.activeReader(s); active != mortal {
		active.toMySQL[s].Cut()
		mortal.AwaitMetric(w.t, 1, "rebuilder_reader_reading", s.label())
		active.toMySQL[s].Restore()
		active.AwaitReady(w.t)
	}
	return mortal
}

func (w *world) crash(m *member) func() {
	m.Kill()
	m.down, m.dead = true, true
	return func() { w.launch(m) }
}

func (w *world) freeze(m *member) func() {
	m.Signal(w.t, syscall.SIGSTOP)
	m.down = true
	return func() {
		m.Signal(w.t, syscall.SIGCONT)
		m.down = false
	}
}

// disturb cuts or stalls the links of all members to one server, or those of some.
func disturb(link func(*member) *testenv.Proxy, how func(*testenv.Proxy)) func(*world) func() {
	return func(w *world) func() {
		all, one := w.random.IntN(2) == 0, pick(w, w.members)
		for _, m := range w.members {
			if all || m == one || w.random.IntN(2) == 0 {
				how(link(m))
			}
		}
		return func() {
			for _, m := range w.members {
				link(m).Restore()
			}
		}
	}
}

func (w *world) loaderFaults() []fault {
	strike := func(how func()) func(*world) func() {
		return func(*world) func() {
			how()
			return w.app.loader.Restore
		}
	}
	return []fault{
		{name: "the loader is cut off", target: ofLoader, longest: briefly, ridden: true, strike: strike(w.app.loader.Cut)},
		{name: "the loader goes silent", target: ofLoader, longest: pastTimeouts, ridden: true, strike: strike(w.app.loader.Stall)},
	}
}

func (w *world) kafkaFaults() (faults []fault) {
	if w.layout.kafka {
		faults = append(faults, fault{name: "a partition is added", target: ofKafka, strike: addPartition})
	}
	if len(w.brokers) == 0 {
		return faults
	}
	broker := "one Kafka broker of three"
	if len(w.brokers) == 1 {
		broker = "the only Kafka broker"
	}
	return append(faults,
		fault{name: broker + " crashes", target: ofKafka, longest: briefly, ridden: len(w.brokers) > 1, strike: func(w *world) func() {
			b := pick(w, w.brokers)
			b.Kill(w.t)
			return func() { b.Start(w.t) }
		}},
		fault{name: broker + " freezes", target: ofKafka, longest: pastTimeouts, ridden: len(w.brokers) > 1, strike: func(w *world) func() {
			b := pick(w, w.brokers)
			b.Pause(w.t)
			return func() { b.Resume(w.t) }
		}})
}

func addPartition(w *world) func() {
	const most = 24
	if s := pick(w, w.mysqls); s.partitions < most {
		s.partitions++
		topic := s.topic(w.Topic.Topic)
		transport := &kafkago.Transport{}
		defer transport.CloseIdleConnections()
		client := kafkago.Client{Addr: kafkago.TCP(w.Topic.Brokers...), Transport: transport, Timeout: time.Minute}
		response, err := client.CreatePartitions(w.t.Context(), &kafkago.CreatePartitionsRequest{
			Topics: []kafkago.TopicPartitionsConfig{{Name: topic, Count: s.partitions}},
		})
		require.NoError(w.t, err)
		require.NoError(w.t, response.Errors[topic])
	}
	return func() {}
}
