//go:build release

package release_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// A load of the rule page waits while the table gate is locked.
const (
	pages     = 3000
	pageRules = `
- {name: note, table: pages, key: "note:{id}", recheck: 0s}
- {name: page, table: pages, key: "page:{id}", rebuild: cached, type: string, value: v, recheck: 0s,
   query: "SELECT p.id, p.v FROM pages p JOIN gate", depends_on: [{table: gate, keys: SELECT id FROM pages}]}`
)

var pageSchema = fmt.Sprintf(`
	CREATE TABLE pages (id INT PRIMARY KEY, v INT NOT NULL); INSERT INTO pages SELECT n, n FROM %s;
	CREATE TABLE gate (id INT PRIMARY KEY); INSERT INTO gate VALUES (1);`, numbers(pages))

func TestTheCheckoutTakesUpWhatTheReleaseLeft(t *testing.T) {
	rig.BothWays(t, func(t *testing.T, kafka bool) {
		r := rig.New(t, rig.Options{Schema: itemSchema + pageSchema, Rules: itemRules + pageRules, Kafka: kafka})
		released, current := binaries(t)

		r.Program = released
		generation := runAndStop(t, r)
		backfill := crashBackfill(t, r)
		sweep := crashSweep(t, r)
		// Only the release's position leads to these changes.
		r.Plant(t, "item:4")
		r.MySQL.Exec(t, insertItem(102)+"UPDATE items SET v = 4 WHERE id = 4")
		r.MySQL.Exec(t, "UPDATE pages SET v = -1 WHERE id = ?", backfill.lockedRow())
		// A sweep would delete these, and so would a start from an earlier position, for item:1.
		r.Plant(t, "item:1", "item:9")
		before := history(t, r)

		r.Program, r.Config.Top["limits"] = current, "{background_rate: 0}"
		if kafka {
			takeUpMessages(t, r)
		} else {
			r.Start(t)
		}
		sweep.takeUp(t, r)
		r.Settle(t)
		r.Gone(t, "item:2", "item:3", "item:4")
		compareItems(t, r)
		backfill.takeUp(t, r)

		r.Settle(t)
		r.Kept(t, "item:1", "item:9")
		assert.Equal(t, before, history(t, r), "a rule was registered anew, or a job begun that the release had not asked for")
		assert.Equal(t, generation, awaitFilter(t, r, "copy"), "the filter was built again")
		checkFilter(t, r)
	})
}

// runAndStop runs the service over a change, and stops it before some more. With Kafka, the
// reader goes on until those are messages. It returns the generation of the filter.
func runAndStop(t *testing.T, r *rig.Rig) (generation string) {
	var reader, worker *rig.Process
	if r.Topic != nil {
		reader, worker = r.Start(t, "--role", "reader"), r.Start(t, "--role", "worker")
	} else {
		worker = r.Start(t)
	}
	r.Settle(t)
	generation = awaitFilter(t, r, "copy")
	r.MySQL.Exec(t, "UPDATE items SET v = 1 WHERE id = 1")
	r.Settle(t)
	r.CatchUp(t) // A mark is recorded before its batch is acknowledged, so this one shows that the last was.
	compareItems(t, r)
	worker.Stop(t)

	r.Plant(t, "item:2", "item:3")
	r.MySQL.Exec(t, insertItem(101)+"UPDATE items SET v = 2, shelf = 3, code = 'Renamed' WHERE id = 2; DELETE FROM items WHERE id = 3")
	if reader != nil {
		reader.AwaitMetric(t, 4, "rebuilder_reader_changes_total", `kind="row"`)
		reader.Stop(t)
	}
	r.Kept(t, "item:2", "item:3")
	return generation
}

// takeUpMessages starts a worker, which has only the release's messages to go by, and then a reader.
func takeUpMessages(t *testing.T, r *rig.Rig) {
	worker := r.Launch(t, "run", "--role", "worker")
	r.Await(t, "item:2", rig.Missing)
	r.Await(t, "item:3", rig.Missing)
	r.Await(t, "copy:101", "0")
	r.Kept(t, "item:4")
	r.Start(t, "--role", "reader")
	worker.AwaitReady(t)
	assert.Zero(t, worker.Metric(t, "rebuilder_kafka_dead_letters_total"))
}

// crash kills a process, and returns the locks of these keys that it held. They are made to last,
// so that one which is gone later was taken over and did not expire.
func crash(t *testing.T, r *rig.Rig, p *rig.Process, keys string) (locks []string) {
	locks = r.Keys(t, "mutex:key:{*}:"+keys)
	require.NotEmpty(t, locks, "the release holds no lock on %s", keys)
	tokens := r.Values(t, locks...)
	p.Kill()
	// PERSIST could come too late on a busy machine.
	for i, lock := range locks {
		require.NotEqual(t, rig.Missing, tokens[i], lock)
		require.NoError(t, r.Redis.Set(t.Context(), lock, tokens[i], 0).Err())
	}
	return locks
}

// leftSweep is a sweep of the rule note that was cut short.
type leftSweep struct {
	lock, token string
}

func crashSweep(t *testing.T, r *rig.Rig) leftSweep {
	keys := make([]string, pages)
	for i := range keys {
		keys[i] = fmt.Sprint("note:", i+1)
	}
	r.Plant(t, keys...)
	r.Config.Top["limits"] = "{background_rate: 20}"
	p := r.Launch(t, "sweep", "note")
	testenv.Eventually(t, "the sweep to begin", func() bool { return len(r.Keys(t, "note:*")) < pages })
	locks := crash(t, r, p, "rebuilder:"+r.Name+":rule:note:sweep")

	fields := stored(t, r, "note")
	require.Contains(t, fields, "sweep:running")
	require.Greater(t, len(r.Keys(t, "note:*")), 1)
	return leftSweep{lock: locks[0], token: fields["sweep:token"]}
}

// takeUp checks that a running service leaves the sweep to the holder of its lock, and finishes it once that is gone.
func (s leftSweep) takeUp(t *testing.T, r *rig.Rig) {
	held := stored(t, r, "note")["watermark"]
	for range 3 { // Marks come as often as a worker looks for jobs.
		r.CatchUp(t, "item")
	}
	fields := stored(t, r, "note")
	assert.Equal(t, s.token, fields["sweep:token"], "the sweep was begun while the release held its lock")
	assert.Equal(t, held, fields["watermark"], "the watermark did not wait for the sweep")

	require.NoError(t, r.Redis.Del(t.Context(), s.lock).Err())
	r.CatchUp(t, "note")
	assert.Empty(t, r.Keys(t, "note:*"))
}

// leftBackfill is a backfill of the rule page that was cut short with keys locked.
type leftBackfill struct {
	loaded int
	locks  []string
}

func crashBackfill(t *testing.T, r *rig.Rig) leftBackfill {
	loaded := func() (keys int) {
		for _, progress := range r.Keys(t, "rebuilder:"+r.Name+":backfill:page:*") {
			keys, _ = strconv.Atoi(r.Redis.HGet(t.Context(), progress, "keys").Val())
		}
		return keys
	}
	r.Config.Top["limits"] = "{background_rate: 50, queries: 2}"
	p := r.Launch(t, "backfill", "page")
	testenv.Eventually(t, "the backfill to finish a range", func() bool { return loaded() > 0 })

	gate, err := r.MySQL.DB.Conn(t.Context())
	require.NoError(t, err)
	defer gate.Close()
	_, err = gate.ExecContext(t.Context(), "LOCK TABLES gate WRITE")
	require.NoError(t, err)
	testenv.Eventually(t, "a load to wait with its keys locked", func() bool {
		return len(r.Rows(t, "SELECT 1 FROM information_schema.PROCESSLIST WHERE STATE LIKE '%metadata lock' AND DB = DATABASE()")) > 0
	})
	locks := crash(t, r, p, "page:*")
	_, err = gate.ExecContext(t.Context(), "UNLOCK TABLES")
	require.NoError(t, err)
	return leftBackfill{loaded: loaded(), locks: locks}
}

// lockedRow returns the id of the row whose key has the first lock.
func (b leftBackfill) lockedRow() string { return b.locks[0][strings.LastIndex(b.locks[0], ":")+1:] }

// takeUp checks that the change to lockedRow has revoked its lock, and that a backfill loads just the rest, locked or not.
func (b leftBackfill) takeUp(t *testing.T, r *rig.Rig) {
	assert.ElementsMatch(t, b.locks[1:], r.Keys(t, "mutex:key:{*}:page:*"))

	type summary struct{ Resumed, Keys int }
	assert.Equal(t, summary{Resumed: b.loaded, Keys: pages - b.loaded}, firstRule[summary](t, r, "backfill", "page"))
	assert.Empty(t, r.Keys(t, "mutex:key:{*}:page:*"))
	r.Compare(t, rig.Truth{Pattern: "page:*", Query: "SELECT CONCAT('page:', id), v FROM pages", Complete: true})
}
