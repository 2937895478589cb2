package rebuild

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/loadcall"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestASweepDoesNotWaitForALoaderThatIsDown(t *testing.T) {
	app := newApplication(t)
	b := newFixture(t, itemsTable, app.rule("item", Always))
	w := b.running(Options{})
	app.answers(replies(503, ""))
	_, err := w.Sweep(b.Context(), "item", nil)
	require.ErrorIs(t, err, ErrLoader)
	assert.False(t, b.status(w, 0).Jobs[state.Sweep].Pending())
	assert.Zero(t, b.count("item:*"))
	app.answers(makeValues)
	b.settle(w)
	assert.Equal(t, 2, b.count("item:*"))
}

func TestAReplaySweepsTheOtherRulesWhileALoaderIsDown(t *testing.T) {
	app := newApplication(t)
	b := newFixture(t, itemsTable, app.rule("served", Always), nameRule(Never))
	app.answers(replies(503, ""))
	b.plant("served:1", "item:1")
	unlisted := cdc.Change{Op: cdc.OpUnknown, Table: b.updated("items", "id=1").Table, Reason: "a statement"}
	_, err := b.idle(Options{}).Replay(b.Context(), nil, func(ctx context.Context, sink cdc.Sink) error {
		return sink.Apply(ctx, cdc.Batch{Changes: []cdc.Change{unlisted}, Ack: func() {}})
	}, nil)
	require.ErrorIs(t, err, ErrLoader)
	assert.Empty(t, b.present("served:1", "item:1"))
}

func TestACatchUpCallsNoLoader(t *testing.T) {
	app := newApplication(t)
	b := newFixture(t, itemsTable, app.rule("item", Cached))
	w := b.running(Options{Replay: func(ctx context.Context, _ time.Time, sink cdc.Sink) error {
		return sink.Apply(ctx, cdc.Batch{Changes: []cdc.Change{b.updated("items", "id=1")}, Ack: func() {}})
	}})
	b.plant("item:1", "item:2")
	b.ok(w.jobs[0].Stored.Ask(t.Context(), state.Request{Kind: state.Catchup, From: time.Now()}))
	b.settle(w)
	assert.Equal(t, []string{"item:2"}, b.present("item:1", "item:2"))
	assert.Empty(t, app.taken())
}

func TestOneRowThatFailsItsCallsKeepsNoOtherKeyMissing(t *testing.T) {
	const rows = 6
	app := newApplication(t)
	b := newFixture(t, "CREATE TABLE items (id INT PRIMARY KEY); INSERT INTO items SELECT n FROM "+numbers(rows), app.rule("item", Always))
	w := b.running(Options{})
	app.answers(func(reply http.ResponseWriter, call loadcall.Request) {
		if slices.ContainsFunc(call.Keys, func(k loadcall.Key) bool { return k.Key == "item:3" }) {
			reply.WriteHeader(http.StatusInternalServerError)
			return
		}
		writeValues(reply, call, func(string) string { return "new" })
	})
	var changes []cdc.Change
	for id := range rows {
		changes = append(changes, b.updated("items", fmt.Sprint("id=", id)))
	}
	b.apply(w, changes...)
	testenv.Eventually(t, "the other keys", func() bool { return b.count("item:*") == rows-1 })
	assert.Equal(t, []string{"new", ""}, []string{b.get("item:2"), b.get("item:3")})
}

func TestAReplyThatIsNotHTTPIsNotQuoted(t *testing.T) {
	app := newApplication(t)
	b := newFixture(t, itemsTable, app.rule("item", Cached))
	w := b.running(Options{})
	for _, text := range []string{"ann@example.com\r\n", "HTTP/1.1 200 OK\r\nann@example.com\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: ann@example.com\r\n\r\n"} {
		app.answers(func(reply http.ResponseWriter, _ loadcall.Request) {
			if conn, _, err := http.NewResponseController(reply).Hijack(); assert.NoError(t, err) {
				defer conn.Close()
				fmt.Fprint(conn, text)
			}
		})
		e, err := w.Explain(b.Context(), "item:1")
		b.ok(err)
		assert.Equal(t, "its reply is not valid HTTP", e.Loader.Failure)
	}
	assert.NotContains(t, b.log.String(), "ann@")
}

// HTTP/2 would send every later call down a connection that has gone silent.
func TestALoaderIsNotOfferedHTTP2(t *testing.T) {
	offered := make(chan []string, 1)
	server := httptest.NewUnstartedServer(nil)
	server.TLS = &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		offered <- hello.SupportedProtos
		return nil, errors.New("the test has seen enough")
	}}
	server.StartTLS()
	t.Cleanup(server.Close)
	b := newFixture(t, itemsTable, (&application{Server: server}).rule("item", Cached))
	e, err := b.idle(Options{}).Explain(b.Context(), "item:1")
	b.ok(err)
	assert.NotContains(t, <-offered, "h2")
	assert.Contains(t, e.Loader.Failure, "tls")
}
