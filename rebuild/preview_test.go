package rebuild

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/verify"
)

func TestAPreviewForetellsWhatTheWorkerDoes(t *testing.T) {
	rule := func(name string, mode Mode) Rule {
		return Rule{
			Name: name, Table: "items", Keys: []string{name + ":{id}"}, Rebuild: mode, Type: String, Value: "name", Recheck: time.Millisecond,
			DependsOn: []Dependency{{Table: "shelves", Keys: "SELECT id FROM items WHERE shelf = {id}"}},
		}
	}
	b := newFixture(t, "CREATE TABLE shelves (id INT PRIMARY KEY); CREATE TABLE items (id INT PRIMARY KEY, shelf INT, name TEXT); "+
		"INSERT INTO items VALUES (1, 7, 'a'), (2, 7, 'b'), (3, 7, 'c')",
		rule("hot", Hot), rule("cached", Cached), rule("always", Always), pageRule("SELECT id FROM items WHERE shelf = {id}"))
	w := b.running(Options{})
	b.plant("hot:1", "hot:2", "cached:1", "page:1")
	b.ok(b.rdb.Do(t.Context(), "RESTORE", "hot:2", 0, b.rdb.Dump(t.Context(), "hot:2").Val(), "REPLACE", "IDLETIME", 3600).Err())
	change := b.updated("shelves", "id=7")

	effects, err := w.Preview(t.Context(), []cdc.Change{change})
	b.ok(err)
	require.Len(t, effects, 4)
	for i, want := range [][]int{{3, 2, 1, 4}, {3, 1, 1, 4}, {3, 3, 3, 4}, {3, 1, 0, 1}} {
		assert.Equal(t, want, []int{effects[i].Dirty, effects[i].Cached, effects[i].Rebuilt, effects[i].Queries}, effects[i].Rule)
	}
	assert.Equal(t, "old", b.get("hot:1"))

	var before []float64
	for i := range w.jobs {
		before = append(before, counted(w, i, metrics(w).Queries))
	}
	<-b.apply(w, change)
	b.settle(w)
	for i, e := range effects {
		assert.EqualValues(t, e.Queries, counted(w, i, metrics(w).Queries)-before[i], e.Rule)
		assert.Equal(t, e.Rebuilt, b.count(e.Rule+":*"), e.Rule)
	}
}

func TestATraceCountsAFanOutAndListsItsBeginning(t *testing.T) {
	const rows = plan.LookupKeys + 500
	b := newFixture(t, "CREATE TABLE shelves (id INT PRIMARY KEY); CREATE TABLE items (id INT, shelf INT, KEY (shelf, id)); INSERT INTO items SELECT n, 7 FROM "+numbers(rows),
		pageRule("SELECT id FROM items WHERE shelf = {id}"))
	b.plant("page:1")
	effects, err := b.idle(Options{}).Trace(t.Context(), []cdc.Change{b.updated("shelves", "id=7"), {Op: cdc.OpUnknown, Reason: "a gap"}})
	b.ok(err)
	require.Len(t, effects, 1)
	assert.Equal(t, rows, effects[0].Dirty)
	assert.Len(t, effects[0].Keys, verify.ListedKeys)
	assert.Equal(t, "a gap", effects[0].Sweep)
	assert.Equal(t, "old", b.get("page:1"))
	assert.Equal(t, 1, b.count("*"))
}
