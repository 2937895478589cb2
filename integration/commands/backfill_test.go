package commands_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestBackfillFiltersCountsAndJitters(t *testing.T) {
	r := deploy(t, items(2500), deleting+caching)

	dry := runJSON(t, r, 0, "backfill", "--dry-run")
	assert.True(t, dry.DryRun)
	assert.Equal(t, 2500, dry.Rules[0].Keys)
	assert.Equal(t, []string{"item"}, dry.NothingToLoad)
	assert.Contains(t, run(t, r, 0, "backfill", "item").Stdout, "item: nothing to load")
	assert.Empty(t, r.Keys(t, "*"))

	assert.Equal(t, "copy: 250 stored, 0 deleted\n", run(t, r, 0, "backfill", "copy", "--where", "id % 10 = 0 OR '?' = '' -- tenths").Stdout)
	r.Compare(t, rig.Truth{Pattern: "copy:*", Query: "SELECT CONCAT('copy:', id), v FROM items WHERE id % 10 = 0", Complete: true})
	var ttls []time.Duration
	for _, key := range r.Keys(t, "copy:*") {
		ttls = append(ttls, r.Redis.TTL(t.Context(), key).Val())
	}
	assert.InDelta(t, 54, slices.Min(ttls).Minutes(), 2)
	assert.InDelta(t, 66, slices.Max(ttls).Minutes(), 2)

	for round := range 2 {
		r.MySQL.Exec(t, "UPDATE items SET v = ?", round+1)
		assert.Equal(t, 2500, runJSON(t, r, 0, "backfill").Rules[0].Stored, "a finished backfill is not resumed")
		r.Compare(t, copies(true))
	}
}

func TestBackfillWalksAnyKindOfPrimaryKey(t *testing.T) {
	var schema, rules string
	var truths []rig.Truth
	for name, c := range map[string]struct{ columns, values, key, truth string }{
		"text":  {"a VARCHAR(20) PRIMARY KEY", "CONCAT(ELT(1 + n % 3, 'a', 'B', 'é'), n)", "{a}", "a"},
		"bytes": {"a BINARY(8) PRIMARY KEY", "UNHEX(CONCAT('FF', LPAD(HEX(n * 256), 14, '0')))", "{a}", "LOWER(HEX(a))"},
		"pair":  {"a ENUM('z', 'y'), b BIGINT UNSIGNED, PRIMARY KEY (a, b)", "1 + n % 2, 18446744073709551615 - n", "{a}:{b}", "a, ':', b"},
		"none":  {"a INT", "IF(n % 100 = 0, NULL, n)", "{a}", "a"},
		"other": {"a DATETIME(3) PRIMARY KEY, b INT UNIQUE", "'2030-01-01' + INTERVAL n * 1000 MICROSECOND, -n", "{b}", "b"},
	} {
		table := "by_" + name
		schema += fmt.Sprintf("CREATE TABLE %[1]s (v INT, %[2]s); INSERT INTO %[1]s SELECT n, %[3]s FROM %[4]s;", table, c.columns, c.values, numbers(1200))
		rules += fmt.Sprintf("\n- {name: %[1]s, table: %[1]s, key: '%[1]s:%[2]s', rebuild: hot, type: string, value: v}", table, c.key)
		truths = append(truths, rig.Truth{Pattern: table + ":*", Query: fmt.Sprintf("SELECT CONCAT('%[1]s:', %[2]s), v FROM %[1]s", table, c.truth), Complete: true})
	}
	r := deploy(t, schema, rules)
	stored := 0
	for _, rule := range runJSON(t, r, 0, "backfill").Rules {
		stored += rule.Stored
	}
	assert.Equal(t, 5*1200-12, stored)
	assert.Equal(t, stored, r.Compare(t, truths...))
}

func TestAKilledBackfillBesideWritersResumesAndLeavesNothingStale(t *testing.T) {
	const rows = 3000
	r := deploy(t, items(rows), caching)
	r.Start(t)
	r.Settle(t)
	writers := scribble(t, r, rows)

	first := pace(r, 500).Launch(t, "backfill")
	awaitCopies(t, r, 600)
	first.Kill()
	writers.Advance(t, 20)
	second := runJSON(t, pace(r, 0), 0, "backfill").Rules[0]
	writers.Stop()

	assert.Positive(t, second.Resumed)
	assert.Less(t, second.Keys, rows-100)
	r.CatchUp(t)
	assert.Greater(t, r.Compare(t, copies(false)), 600)
	r.NeverSwept(t)
}

func TestABackfillLoadsTheKeysThatACrashLeftLocked(t *testing.T) {
	r := deploy(t, items(1500)+"CREATE TABLE gate (id INT PRIMARY KEY); INSERT INTO gate VALUES (1);", `
- {name: copy, table: items, key: "copy:{id}", rebuild: cached, type: string, value: v,
   query: "SELECT i.id, i.v FROM items i JOIN gate", depends_on: [{table: gate, keys: SELECT id FROM items}]}`)
	first := pace(r, 100).Launch(t, "backfill")
	awaitCopies(t, r, 1)

	gate, err := r.MySQL.DB.Conn(t.Context())
	require.NoError(t, err)
	defer gate.Close()
	_, err = gate.ExecContext(t.Context(), "LOCK TABLES gate WRITE")
	require.NoError(t, err)
	testenv.Eventually(t, "a load to wait with its keys locked", func() bool {
		return len(r.Rows(t, "SELECT 1 FROM information_schema.PROCESSLIST WHERE STATE LIKE '%metadata lock' AND DB = DATABASE()")) > 0
	})
	first.Kill()
	_, err = gate.ExecContext(t.Context(), "UNLOCK TABLES")
	require.NoError(t, err)
	require.NotEmpty(t, r.Keys(t, "mutex:key:*"))

	run(t, pace(r, 0), 0, "backfill")
	assert.Len(t, r.Keys(t, "copy:*"), 1500)
}

func TestCopiesOfABackfillShareTheWork(t *testing.T) {
	const rows = 3000
	r := deploy(t, items(rows), caching)
	slow := pace(r, 50).Launch(t, "backfill", "--json")
	awaitCopies(t, r, 1)
	fast := runJSON(t, pace(r, 0), 0, "backfill").Rules[0]
	require.Zero(t, slow.Wait(t))

	lines := strings.Split(strings.TrimSpace(slow.Log(t)), "\n")
	other := decode[report](t, lines[len(lines)-1]).Rules[0]
	assert.Positive(t, fast.Stored)
	assert.Positive(t, other.Stored)
	assert.InDelta(t, rows, fast.Stored+other.Stored, 100, "a range may be loaded twice, if its process stalls")
	r.Compare(t, copies(true))
}

func TestRestartBeginsAnInterruptedBackfillAgain(t *testing.T) {
	r := deploy(t, items(1000), caching)
	first := pace(r, 100).Launch(t, "backfill")
	awaitCopies(t, r, 80)
	first.Signal(t, os.Interrupt)
	assert.Equal(t, 1, first.Wait(t))
	first.AwaitLog(t, "not finished")

	again := runJSON(t, pace(r, 0), 0, "backfill", "--restart").Rules[0]
	assert.Equal(t, []int{1000, 0}, []int{again.Keys, again.Resumed})
}

func TestABackfillHoldsBackWhileTheStreamIsBehind(t *testing.T) {
	r := deploy(t, items(3000), caching)
	store, behind := state.New(r.Redis, r.Name), r.Now(t).Add(-time.Minute)
	rule := store.Rule("copy", state.Version{Text: state.Fingerprint{Values: "v", Identity: "i"}})
	require.NoError(t, rule.Register(t.Context(), true, behind, ""))
	markAt := func(at time.Time) {
		err := store.Record(t.Context(), []state.Report{{Rule: rule, Marks: []state.Mark{{Mark: cdc.Mark{Since: behind, Time: at, Partitions: 1}, Covered: true}}}})[0]
		require.NoError(t, err)
	}
	markAt(behind.Add(time.Second))

	backfill := r.Launch(t, "backfill")
	testenv.Eventually(t, "the backfill to say why it waits", func() bool {
		markAt(behind.Add(time.Second))
		return strings.Contains(backfill.Log(t), "the live stream is over 5s behind")
	})
	assert.Less(t, len(r.Keys(t, "copy:*")), 3000)
	markAt(r.Now(t))
	assert.Zero(t, backfill.Wait(t))
	r.Compare(t, copies(true))
}
