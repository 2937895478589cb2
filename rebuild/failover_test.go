package rebuild

import (
	"slices"
	"testing"

	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// missedFailover returns a worker that sees no change, and to which the old primary keeps its connections.
// The new primary has a third row.
func (b *fixture) missedFailover() *Worker {
	promoted := testenv.StartMySQL(b.T, testenv.MySQLOptions{})
	promoted.Exec(b.T, "CREATE DATABASE "+b.db.Name+"; USE "+b.db.Name+"; "+itemsTable+"; INSERT INTO items VALUES (3, 7, 'c')")
	address, config := testenv.NewProxy(b.T, b.db.Config.Addr), b.db.Config.Clone()
	config.Addr = address.Addr
	w := b.idle(Options{MySQL: config})
	b.ok(w.Prepare(b.Context()))
	address.SetTarget(promoted.Addr)
	return w
}

func TestASweepDoesNotLoadFromADemotedPrimary(t *testing.T) {
	b := newFixture(t, itemsTable, nameRule(Always))
	w := b.missedFailover()
	b.plant("item:3")
	b.ok(w.jobs[0].Stored.Ask(t.Context(), state.Request{Kind: state.Sweep, Reason: "a failover"}))
	b.ok(w.jobs[0].Run(t.Context(), state.Sweep, b.status(w, 0)))
	if got := b.get("item:3"); got != "c" {
		t.Errorf("item:3 is %q", got)
	}
}

func TestAFilterIsNotBuiltFromADemotedPrimary(t *testing.T) {
	b := newFixture(t, itemsTable, nameRule(Cached))
	w := b.missedFailover()
	var found []string
	b.ok(w.db.FilterKeys(w.db.Plan().Rules[0]).Walk(t.Context(), func(keys []string) error {
		found = append(found, keys...)
		return nil
	}))
	if !slices.Equal(found, []string{"item:1", "item:2", "item:3"}) {
		t.Errorf("the filter would be built from %v", found)
	}
}
