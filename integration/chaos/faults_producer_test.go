//go:build !byaddress

package chaos_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/localserver"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// producer is the real Debezium, with what writes its heartbeat.
type producer struct {
	*localserver.Process
	connector string
	silent    atomic.Bool
}

// outliveSnapshot waits until the producer's first snapshot, which has been read, is out of a catch-up's reach.
// A catch-up begins a minute early, and sweeps if it meets a snapshot.
func outliveSnapshot() { time.Sleep(time.Minute + briefly) }

// startProducer has the deployment take its changes from Debezium's topics on the shared broker.
func (w *world) startProducer() {
	topics, server := w.UseProducer(w.t, "debezium", "heartbeat: beat"), w.mysqls[0]
	w.Config.MySQL["changes"] = strings.Replace(w.Config.MySQL["changes"], topics.Topic("*"), topics.Prefix+".*", 1)
	w.MySQL.Exec(w.t, "CREATE TABLE beat (n INT PRIMARY KEY, v INT); INSERT INTO beat VALUES (1, 0)")
	process, err := localserver.StartProducer(w.t.Context(), "debezium", localserver.ProducerOptions{
		MySQL: server.source().Server.Addr, Databases: []string{w.MySQL.Name, "links"}, Brokers: topics.Brokers, Topic: topics.Prefix,
		Settings: map[string]string{
			"skipped.operations": "none", "poll.interval.ms": "50", "retriable.restart.connector.wait.ms": "1000",
			"connect.keep.alive.interval.ms": "3000", // Otherwise it misses a restart of MySQL for up to a minute.
			"key.converter.schemas.enable":   "false", "value.converter.schemas.enable": "false",
		},
	})
	require.NoError(w.t, err)
	w.t.Cleanup(func() {
		if w.t.Failed() {
			w.t.Logf("the log of Debezium ends:\n%s", process.Log())
		}
		process.Close()
	})
	w.producer = &producer{Process: process, connector: "http://" + process.Addr() + "/connectors/" + topics.Prefix}
	w.every(250*time.Millisecond, func(ctx context.Context) {
		if !w.producer.silent.Load() {
			_ = server.exec(ctx, "UPDATE beat SET v = v + 1") // MySQL may be down.
		}
	})
}

func (w *world) producerFaults() []fault {
	p := w.producer
	if p == nil {
		return nil
	}
	const pastPatience = 8 * time.Second
	return []fault{
		{name: "the heartbeat stops", target: ofKafka, longest: pastPatience, strike: func(*world) func() {
			p.silent.Store(true)
			return func() { p.silent.Store(false) }
		}},
		{name: "Debezium freezes", target: ofKafka, longest: pastPatience, strike: func(w *world) func() {
			require.NoError(w.t, p.Pause())
			return func() { require.NoError(w.t, p.Resume()) }
		}},
		// A connector that starts without MySQL fails for good.
		{name: "Debezium stops and starts", target: ofKafka, spares: []target{ofMySQL}, longest: briefly, strike: func(w *world) func() {
			p.command(w, "stop", `"tasks":[]`)
			return func() { p.command(w, "resume", `"tasks":[{"id":0,"state":"RUNNING"`) }
		}},
	}
}

func (p *producer) command(w *world, command, status string) {
	_, _, err := localserver.Call(w.t.Context(), http.MethodPut, p.connector+"/"+command, "")
	require.NoError(w.t, err)
	testenv.Eventually(w.t, "Debezium to "+command, func() bool {
		_, now, _ := localserver.Call(w.t.Context(), http.MethodGet, p.connector+"/status", "")
		return strings.Contains(now, status)
	})
}
