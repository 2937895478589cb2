package rebuild

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/rebuilder/rebuilder/bloomsync"
	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/lease"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/testenv"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

const itemsTable = "CREATE TABLE items (id INT PRIMARY KEY, shelf INT, name VARCHAR(200)); INSERT INTO items VALUES (1, 7, 'a'), (2, 7, 'b')"

func nameRule(mode Mode) Rule {
	return Rule{Name: "item", Table: "items", Keys: []string{"item:{id}"}, Rebuild: mode, Type: String, Value: "name", Recheck: Off}
}

func TestAnotherWorkersLockIsTakenInTheEnd(t *testing.T) {
	b := newFixture(t, itemsTable, nameRule(Cached))
	w := b.running(Options{})
	b.plant("item:1", "item:2")
	b.rdb.Set(t.Context(), lease.Lock("item:1"), "1w:frozen", time.Hour)
	b.apply(w, b.updated("items", "id=1"), b.updated("items", "id=2"))
	b.settle(w)
	if b.get(lease.Lock("item:1")) == "1w:frozen" || b.get("item:1") == "old" || b.get("item:2") == "old" {
		t.Errorf("after the first pass: lock %q, values %q and %q", b.get(lease.Lock("item:1")), b.get("item:1"), b.get("item:2"))
	}
}

func TestASlowLoadLosesItsOldValueSurvivesItsRecheckAndLands(t *testing.T) {
	rule := nameRule(Cached)
	rule.Recheck = 10 * time.Millisecond
	b := newFixture(t, itemsTable, rule)
	w := b.running(Options{MySQL: b.patient()})
	unlock := b.lockTable("items")
	// On a busy machine the deadline can come before the claim, and then there is no load to carry on.
	testenv.Eventually(t, "a load outlasts its recheck", func() bool {
		b.plant("item:1")
		acked := b.apply(w, b.updated("items", "id=1"))
		if got := b.get("item:1"); got != "" || fallbacks(w, "slow") == 0 {
			t.Fatalf("after the deadline the key holds %q", got)
		}
		<-acked
		return b.get(lease.Lock("item:1")) != ""
	})
	unlock()
	if b.settle(w); b.get("item:1") != "a" || b.get(lease.Lock("item:1")) != "" {
		t.Errorf("the key holds %q, or is still locked", b.get("item:1"))
	}
}

func TestSlowLoadsDoNotTakeEverySlot(t *testing.T) {
	b := newFixture(t, itemsTable, nameRule(Cached))
	w := b.running(Options{Queries: 2, MySQL: b.patient()})
	b.lockTable("items")
	testenv.Eventually(t, "a load is late", func() bool {
		b.plant("item:1")
		b.apply(w, b.updated("items", "id=1"))
		return w.path.Late() > 0 && b.count("mutex:key:*:item:1") > 0
	})
	b.plant("item:2")
	b.apply(w, b.updated("items", "id=2"))
	if b.get("item:2") != "" || b.get(lease.Lock("item:2")) != "" {
		t.Error("a rule whose loads are late began another, or kept the old value")
	}
}

func TestAnAlwaysKeyIsDeletedWhileMySQLIsDownAndLoadedByALaterWorker(t *testing.T) {
	b := newFixture(t, itemsTable, nameRule(Always))
	proxy, config := testenv.NewProxy(t, b.db.Config.Addr), b.db.Config.Clone()
	config.Addr = proxy.Addr
	first := b.idle(Options{MySQL: config})
	b.ok(first.Prepare(t.Context()))
	b.plant("item:1")
	proxy.Cut()
	<-b.apply(first, b.updated("items", "id=1"))
	if b.get("item:1") != "" || fallbacks(first, "mysql")+fallbacks(first, "slow") != 1 {
		t.Fatalf("with MySQL down the key holds %q", b.get("item:1"))
	}
	b.ok(first.Close())

	// It gets no mark, so no backfill can be what loads the key.
	second := b.idle(Options{})
	b.ok(second.Prepare(t.Context()))
	b.start(second)
	if b.settle(second); b.get("item:1") != "a" || b.get("item:2") != "" {
		t.Errorf("the keys hold %q and %q", b.get("item:1"), b.get("item:2"))
	}
}

func TestABatchIsAcknowledgedOnlyAfterItsLongestRecheck(t *testing.T) {
	quick := Rule{Name: "quick", Table: "items", Keys: []string{"quick:{id}"}, Recheck: time.Millisecond}
	slow := Rule{Name: "slow", Table: "items", Keys: []string{"slow:{id}"}, Recheck: time.Hour}
	b := newFixture(t, itemsTable, slow, quick)
	w := b.idle(Options{})
	b.ok(w.Prepare(t.Context()))
	acked := b.apply(w, b.updated("items", "id=1"))
	b.plant("quick:1", "slow:1")
	b.start(w)
	testenv.Eventually(t, "the short recheck overtakes the long one", func() bool { return b.get("quick:1") == "" })
	select {
	case <-acked:
		t.Error("the batch was acknowledged with a recheck to come")
	default:
	}
}

func TestARecheckLoadsOnlyWhatRedisNoLongerHolds(t *testing.T) {
	rule := nameRule(Always)
	rule.Recheck = time.Millisecond
	b := newFixture(t, itemsTable+", (3, 7, ''), (4, 7, 'd'), (5, 7, 'e'), (6, 7, 'f')", rule)
	exact := plan.Map([]string{"id=1", "id=2", "id=3", "id=4", "id=6"}, func(row string) cdc.Change {
		c := b.updated("items", row)
		c.Origin.Exact = true
		return c
	})
	var w *Worker
	var first, second <-chan struct{}
	testenv.Eventually(t, "first passes that meet their deadline", func() bool {
		w = b.idle(Options{})
		b.ok(w.Prepare(t.Context()))
		// Row 6 changes again, behind a fence that may have let its old name through.
		first, second = b.apply(w, exact...), b.apply(w, b.updated("items", "id=5"), b.updated("items", "id=6"))
		testenv.Eventually(t, "their end", func() bool { return w.router.Late() == 0 })
		return fallbacks(w, "slow") == 0
	})
	b.plant("item:2")
	b.rdb.Unlink(t.Context(), "item:3", "item:4")
	b.rdb.SAdd(t.Context(), "item:4", "d")
	// No change tells of this, so it shows which keys are loaded again.
	_, err := b.db.DB.ExecContext(t.Context(), "UPDATE items SET name = 'loaded'")
	b.ok(err)
	b.start(w)
	<-first
	<-second
	testenv.Eventually(t, "the rechecks' loads", func() bool { return b.count("item:*") == 6 })
	got := plan.Map([]string{"item:1", "item:2", "item:3", "item:4", "item:5", "item:6"}, b.get)
	if want := []string{"a", "loaded", "loaded", "loaded", "loaded", "loaded"}; !slices.Equal(got, want) {
		t.Errorf("the keys hold %q, want %q", got, want)
	}
}

func TestAValueThatCannotBeCachedIsDeletedAndReportedOnce(t *testing.T) {
	several, huge := nameRule(Cached), nameRule(Cached)
	several.Name, several.Keys, several.Value = "shelf", []string{"shelf:{shelf}"}, "id"
	b := newFixture(t, itemsTable+"; UPDATE items SET name = REPEAT('secret', 30) WHERE id = 1", several, huge)
	w := b.running(Options{Bigkeys: Bigkeys{MaxBytes: 100}})
	reported := 0
	testenv.Eventually(t, "both are met twice", func() bool {
		b.plant("shelf:7", "item:1")
		b.apply(w, b.updated("items", "id=1 shelf=7"))
		if b.settle(w); b.count("shelf:*")+b.count("item:*") != 0 {
			t.Fatal("a value is cached")
		}
		if log := b.log.String(); strings.Contains(log, "several rows") && strings.Contains(log, "too big") {
			reported++
		}
		return reported == 2
	})
	b.loggedOnce("a key has several rows")
	b.loggedOnce("a value is too big to cache")
	if strings.Contains(b.log.String(), "secret") {
		t.Error("row data is in the log")
	}
}

func TestValuesTooLargeForOneLoadAreAllStored(t *testing.T) {
	b := newFixture(t, "CREATE TABLE items (id INT PRIMARY KEY); INSERT INTO items SELECT n FROM "+numbers(5), Rule{
		Name: "item", Table: "items", Keys: []string{"item:{id}"}, Rebuild: Always, Type: String, Value: "text",
		Query: "SELECT id, REPEAT('x', 7 << 20) AS text FROM items",
	})
	b.running(Options{})
	for _, key := range []string{"item:0", "item:2", "item:4"} {
		if n := b.rdb.StrLen(t.Context(), key).Val(); n != 7<<20 {
			t.Errorf("%s has %d bytes", key, n)
		}
	}
	b.loggedOnce("the rule makes bigkeys")
}

func TestAnInsertReachesTheFilterAndClearsNotFoundWhateverWhereSays(t *testing.T) {
	b := newFixture(t, itemsTable, Rule{Name: "item", Table: "items", Keys: []string{"item:{id}"}, Where: "shelf = 7", Bloom: &Bloom{Rate: 0.0001}})
	w := b.running(Options{})
	answers := func(key string, want bloomsync.Answer) bool {
		b.mark(w)
		got, err := w.jobs[0].Filter.Check(t.Context(), key)
		return err == nil && got[0] == want
	}
	testenv.Eventually(t, "the filter is built", func() bool { return answers("item:3", bloomsync.Absent) && answers("item:1", bloomsync.Maybe) })
	b.db.Exec(t, "INSERT INTO items VALUES (3, 8, 'c')")
	b.rdb.Set(t.Context(), lease.Lock("item:3"), lease.NotFound, time.Hour)
	b.apply(w, b.inserted("items", "id=3"))
	if answers("item:3", bloomsync.Absent) || b.get(lease.Lock("item:3")) != "" {
		t.Error(`a new row is denied, or still "not found"`)
	}

	b.db.Exec(t, "INSERT INTO items VALUES (4, 8, 'd')")
	committed := time.Now()
	b.apply(w, cdc.Change{Op: cdc.OpUnknown, Table: cdc.Table{Database: b.db.Name, Name: "items"}})
	testenv.Eventually(t, "the filter is built again after a change without rows", func() bool {
		if b.mark(w); b.status(w, 0).Watermark.After(committed) && answers("item:4", bloomsync.Absent) {
			t.Fatal("a row is denied after the watermark has passed it")
		}
		return answers("item:4", bloomsync.Maybe)
	})
}

func TestOneRulesLoadsLeaveASlotToTheOthers(t *testing.T) {
	b := newFixture(t, "CREATE TABLE items (id INT PRIMARY KEY, name CHAR(1))", nameRule(Always), Rule{Name: "other", Table: "items", Keys: []string{"other:{id}"}})
	w := b.running(Options{})
	b.lockTable("items")
	changes := make([]cdc.Change, 5*plan.RowsPerQuery)
	for i := range changes {
		changes[i] = b.updated("items", fmt.Sprint("id=", i))
	}
	b.apply(w, changes...)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	leave, err := w.db.Enter(ctx, w.db.Plan().Rules[1], write.Live)
	b.ok(err)
	leave()
}

func TestAfterAFailoverEvenARuleWithoutRechecksHasOne(t *testing.T) {
	b := newFixture(t, itemsTable, nameRule(Cached))
	w := b.idle(Options{})
	b.ok(w.Prepare(t.Context()))
	var reached string
	b.ok(w.db.SQL("").QueryRowContext(t.Context(), "SELECT "+schema.ServerID).Scan(&reached))
	for waiting, server := range []string{reached, "another"} {
		change := b.updated("items", "id=1")
		change.Origin.Server = server
		if b.apply(w, change); testutil.ToFloat64(metrics(w).Rechecks) != float64(waiting) {
			t.Errorf("after a change from %s, %v rechecks wait", server, testutil.ToFloat64(metrics(w).Rechecks))
		}
	}
}
