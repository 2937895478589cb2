package rebuild

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/lease"
	"github.com/rebuilder/rebuilder/internal/loadcall"
	"github.com/rebuilder/rebuilder/internal/testenv"
	"github.com/rebuilder/rebuilder/rebuild/internal/loader"
)

const loaderToken = "tok-93hQ"

// application is a loader that answers "made KEY", unless the test has it answer otherwise.
type application struct {
	*httptest.Server
	answer atomic.Pointer[func(http.ResponseWriter, loadcall.Request)]

	mu            sync.Mutex
	calls         []loadcall.Request
	running, most int
}

func newApplication(t *testing.T) *application {
	a := &application{}
	a.answers(makeValues)
	a.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var call loadcall.Request
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&call))
		assert.Equal(t, "POST /load Bearer "+loaderToken, r.Method+" "+r.URL.Path+" "+r.Header.Get("Authorization"))
		a.enter(1, call)
		defer a.enter(-1)
		(*a.answer.Load())(w, call)
	}))
	t.Cleanup(a.Close)
	return a
}

func (a *application) enter(step int, calls ...loadcall.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.calls, a.running = append(a.calls, calls...), a.running+step
	a.most = max(a.most, a.running)
}

func (a *application) answers(f func(http.ResponseWriter, loadcall.Request)) { a.answer.Store(&f) }

// hangs holds each call until release, and then has it answer "old".
func (a *application) hangs(t *testing.T) (release func()) {
	released := make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	a.answers(func(w http.ResponseWriter, call loadcall.Request) {
		<-released
		writeValues(w, call, func(string) string { return "old" })
	})
	return release
}

func (a *application) taken() (calls []loadcall.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	calls, a.calls = a.calls, nil
	return calls
}

func (a *application) rule(name string, mode Mode) Rule {
	return Rule{
		Name: name, Table: "items", Keys: []string{name + ":{id}"}, Rebuild: mode, Recheck: Off,
		Loader: &Loader{URL: a.URL + "/load?secret=" + loaderToken, Token: loaderToken, Timeout: time.Minute},
	}
}

func makeValues(w http.ResponseWriter, call loadcall.Request) {
	writeValues(w, call, func(key string) string { return "made " + key })
}

func writeValues(w http.ResponseWriter, call loadcall.Request, value func(key string) string) {
	values := map[string][]byte{}
	for _, k := range call.Keys {
		values[k.Key] = []byte(value(k.Key))
	}
	_ = json.NewEncoder(w).Encode(map[string]map[string][]byte{"values": values})
}

func replies(status int, body string) func(http.ResponseWriter, loadcall.Request) {
	return func(w http.ResponseWriter, _ loadcall.Request) {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// rebuilt applies changes and waits for their loads, however slow the machine is.
func (b *fixture) rebuilt(w *Worker, changes ...cdc.Change) {
	b.apply(w, changes...)
	b.settle(w)
}

func TestALoaderIsAskedForTheWantedKeysUnderTheirLease(t *testing.T) {
	app := newApplication(t)
	rule := app.rule("item", Cached)
	rule.Keys, rule.KeyEncoding = []string{"item:{id|pad:3}:{shelf}"}, JavaKeys
	b := newFixture(t, itemsTable, rule)
	name := JavaKeys.Name("item:001:7")
	b.ok(b.rdb.Set(b.Context(), name, "\xac\xedsr, which no SELECT makes", 0).Err())
	w := b.running(Options{})
	app.answers(func(reply http.ResponseWriter, call loadcall.Request) {
		assert.True(t, strings.HasPrefix(b.get(lease.Lock(name)), string(lease.Worker)), "the lease is not taken")
		writeValues(reply, call, func(string) string { return "\xac\xed\x00" })
	})
	b.rebuilt(w, b.updated("items", "id=1 shelf=7"), b.updated("items", "id=2 shelf=7"))

	key := loadcall.Key{Key: "item:001:7", Columns: map[string]string{"id": "1", "shelf": "7"}}
	assert.Equal(t, []loadcall.Request{{Version: 1, Rule: "item", Keys: []loadcall.Key{key}}}, app.taken())
	assert.Equal(t, "\xac\xed\x00", b.get(name))
	assert.InDelta(t, 60, b.rdb.TTL(b.Context(), name).Val().Minutes(), 7)
	assert.Equal(t, 1, b.count("*item:00*"))
	assert.Zero(t, counted(w, 0, metrics(w).Queries))
}

func TestAnythingButAnEntryDeletesTheKey(t *testing.T) {
	app := newApplication(t)
	b := newFixture(t, itemsTable, app.rule("item", Cached))
	w := b.running(Options{Bigkeys: Bigkeys{MaxBytes: 100}})
	with := func(entry string) string {
		return `{"later":[1],"values":{"other":1,"item\u003a2":"Pz8\/"` + entry + `}}`
	}
	tooBig := base64.StdEncoding.EncodeToString(make([]byte, 101))
	for _, c := range []struct {
		status    int
		body, two string
	}{
		{200, with(`,"item:1": null`), "???"}, {200, with(""), "???"}, {200, with(`,"item:1":7`), "???"},
		{200, with(`,"item:1":"row data!"`), "???"}, {200, with(`,"item:1":"` + tooBig + `"`), "???"},
		{200, `<p>row data`, ""}, {200, `{}`, ""}, {200, `{"values":[]}`, ""}, {200, with("")[:50], ""}, {200, with("") + "x", ""},
		{201, with(""), ""}, {307, "", ""}, {401, "row data", ""}, {500, "row data", ""},
	} {
		b.plant("item:1", "item:2")
		app.answers(replies(c.status, c.body))
		b.rebuilt(w, b.updated("items", "id=1"), b.updated("items", "id=2"))
		assert.Equal(t, []string{"", c.two}, []string{b.get("item:1"), b.get("item:2")}, "%+v", c)
		assert.Len(t, app.taken(), 1, "%+v", c)

		// An empty value is a value. The call also keeps the breaker closed.
		b.plant("item:1")
		app.answers(replies(200, `{"values":{"item:1":""}}`))
		b.rebuilt(w, b.updated("items", "id=1"))
		assert.Equal(t, []any{"", 1, 1}, []any{b.get("item:1"), b.count("item:1"), len(app.taken())})
	}
	assert.Zero(t, b.count("mutex:key:*item:?"))
	assert.Equal(t, 3.0, counted(w, 0, metrics(w).Uncacheable, "no_entry"))
	assert.Equal(t, 9.0, counted(w, 0, metrics(w).LoaderCalls, "failed"))
	assert.Contains(t, b.log.String(), "401 Unauthorized")
	assert.NotRegexp(t, loaderToken+"|row data|item:1", b.log.String())
}

func TestASlowOldAnswerNeverLands(t *testing.T) {
	app := newApplication(t)
	b := newFixture(t, itemsTable, app.rule("item", Always))
	w := b.running(Options{})
	release := app.hangs(t)
	b.apply(w, b.updated("items", "id=1"))
	assert.Empty(t, b.present("item:1"), "the old value has outlasted the deadline")

	app.answers(makeValues)
	b.apply(w, b.updated("items", "id=1"))
	testenv.Eventually(t, "the new value", func() bool { return b.get("item:1") != "" })
	release()
	b.settle(w)
	assert.Equal(t, "made item:1", b.get("item:1"))
}

func TestATimeoutDeletesAndAnAlwaysKeyComesBack(t *testing.T) {
	app := newApplication(t)
	rule := app.rule("item", Always)
	rule.Loader.Timeout = 300 * time.Millisecond
	b := newFixture(t, itemsTable, rule)
	w := b.running(Options{})
	app.hangs(t)
	b.apply(w, b.updated("items", "id=1"))
	assert.Empty(t, b.present("item:1"))
	testenv.Eventually(t, "the log to tell", func() bool { return strings.Contains(b.log.String(), "did not answer within 300ms") })
	app.answers(makeValues)
	b.settle(w)
	assert.Equal(t, "made item:1", b.get("item:1"))
}

func TestTheBreakerSparesALoaderThatFails(t *testing.T) {
	app := newApplication(t)
	b := newFixture(t, itemsTable, app.rule("item", Cached))
	w := b.running(Options{})
	app.answers(replies(503, ""))
	change := func() (calls int) {
		b.plant("item:1")
		b.rebuilt(w, b.updated("items", "id=1"))
		return len(app.taken())
	}
	assert.Equal(t, 3, change()+change()+change())
	testenv.Eventually(t, "a change that makes no call", func() bool { return change() == 0 })
	assert.Empty(t, b.present("item:1"))
	app.answers(makeValues)
	testenv.Eventually(t, "a rebuild", func() bool { return change() == 1 && b.get("item:1") == "made item:1" })
	b.loggedOnce("waiting for the loader at " + app.URL + "/load")
	b.loggedOnce("/load is back")
}

func TestLoadersThatHangCostAnotherRuleNoRebuild(t *testing.T) {
	app := newApplication(t)
	b := newFixture(t, itemsTable, nameRule(Cached), app.rule("a", Cached), app.rule("b", Cached))
	w := b.running(Options{})
	app.hangs(t)
	for id := 11; w.path.Late() < w.path.Queries; id++ {
		b.plant(fmt.Sprint("a:", id), fmt.Sprint("b:", id))
		b.apply(w, b.updated("items", fmt.Sprint("id=", id)))
	}
	b.plant("item:1", "a:1", "b:1")
	b.apply(w, b.updated("items", "id=1"))
	assert.Empty(t, b.present("a:1", "b:1"))
	testenv.Eventually(t, "the other rule's rebuild", func() bool { return b.get("item:1") == "a" })
}

func TestABackfillGoesThroughTheLoaderInBoundedBatches(t *testing.T) {
	app := newApplication(t)
	rule := app.rule("item", Hot)
	rule.Where = "shelf = 1"
	b := newFixture(t, "CREATE TABLE items (id INT PRIMARY KEY, shelf INT); INSERT INTO items SELECT n, n % 2 FROM "+numbers(3000), rule)
	w := b.idle(Options{Queries: 3})
	summary, err := w.Backfill(b.Context(), "item", BackfillOptions{})
	b.ok(err)
	assert.EqualValues(t, 1500, summary.Stored)
	assert.Equal(t, []any{1500, "made item:2999"}, []any{b.count("item:*"), b.get("item:2999")})
	calls := app.taken()
	assert.Len(t, calls, 15)
	assert.Len(t, calls[0].Keys, loadcall.MaxKeys)
	assert.LessOrEqual(t, app.most, 2)

	app.answers(replies(401, ""))
	_, err = w.Backfill(b.Context(), "item", BackfillOptions{})
	require.ErrorContains(t, err, "/load: it answered 401")
	assert.Equal(t, 1500, b.count("item:*"))
}

func TestALoaderIsAskedOnlyForKeysThatARowGivesExactly(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ column, key, where, other string }{
		"case":            {"VARCHAR(9)", "item:{name}", "", "E"},
		"an accent":       {"VARCHAR(9)", "item:{name|lower}", "", "é"},
		"a final space":   {"VARCHAR(9) COLLATE utf8mb4_bin", "item:{name}", "", "e "},
		"the rule's rows": {"ENUM('e', 'f')", "item:{name}", "id = 1", "f"},
	} {
		t.Run(name, func(t *testing.T) {
			rule := newApplication(t).rule("item", Always)
			rule.Keys, rule.Where = []string{c.key}, c.where
			b := newFixture(t, "CREATE TABLE items (id INT PRIMARY KEY, name "+c.column+") CHARSET utf8mb4; INSERT INTO items VALUES (1, 'e'), (2, 'f')", rule)
			w := b.running(Options{})
			b.plant("item:e", "item:"+c.other)
			renamed := b.updated("items", "name=e")
			renamed.Before = []cdc.Value{{Kind: cdc.Text, Data: c.other}}
			b.rebuilt(w, renamed)
			assert.Equal(t, []string{"made item:e", ""}, []string{b.get("item:e"), b.get("item:" + c.other)})
		})
	}
}

func TestAReplyPastTheLimitCostsOnlyItsOwnKey(t *testing.T) {
	app := newApplication(t)
	b := newFixture(t, itemsTable, app.rule("item", Cached))
	w := b.idle(Options{})
	for _, declared := range []bool{true, false} {
		app.answers(func(reply http.ResponseWriter, call loadcall.Request) {
			if call.Keys[0].Key != "item:1" {
				makeValues(reply, call)
				return
			}
			if declared {
				reply.Header().Set("Content-Length", fmt.Sprint(loader.MaxReply+1))
			}
			for chunk, err := make([]byte, 1<<20), error(nil); err == nil; {
				_, err = reply.Write(chunk)
			}
		})
		b.plant("item:1", "item:2")
		_, err := w.Backfill(b.Context(), "item", BackfillOptions{})
		b.ok(err)
		assert.Equal(t, []string{"", "made item:2"}, []string{b.get("item:1"), b.get("item:2")})
	}
}

func TestALoadersValuesAreNotComparedAndNoCleanupSparesThem(t *testing.T) {
	app := newApplication(t)
	b := newFixture(t, itemsTable+", (3, 7, 'c')", app.rule("item", Always))
	app.answers(func(reply http.ResponseWriter, call loadcall.Request) {
		replies(200, `{"values":{"item:1":"MQ==","item:2":"Mg==","item:3":null}}`)(reply, call)
	})
	w := b.idle(Options{})
	b.plant("item:1", "item:9")
	var found []Finding
	verdict, err := w.Verify(b.Context(), "item", VerifyOptions{Repair: true, Found: func(f Finding) { found = append(found, f) }})
	b.ok(err)
	assert.Equal(t, Verdict{Rule: "item", Keys: 2, NotComparable: 1, Rows: 3, Wrong: 2, Repaired: 2}, verdict)
	assert.ElementsMatch(t, []Finding{{"item", "item:9", NoRow}, {"item", "item:2", Missing}}, found)
	assert.Equal(t, []string{"old", "2", ""}, []string{b.get("item:1"), b.get("item:2"), b.get("item:9")})

	rule := w.db.Plan().Rules[0]
	keys := rule.Templates[0].Owned([]string{"item:2"})
	unproven, err := w.verifiers[0].Unproven(b.Context(), rule, rule.Templates[0], keys)
	b.ok(err)
	assert.Equal(t, keys, unproven)
}

func TestTheFormatGuardLooksAgainWhenTheLoaderIsTakenAway(t *testing.T) {
	app := newApplication(t)
	b := newFixture(t, itemsTable, app.rule("item", Cached))
	b.plant("item:1")
	b.ok(b.idle(Options{}).Prepare(b.Context()))
	b.rules[0].Loader = nil
	assert.ErrorContains(t, b.idle(Options{}).Prepare(b.Context()), "something other than a JSON object")
}
