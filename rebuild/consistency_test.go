package rebuild

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/consistency"
	"github.com/rebuilder/rebuilder/internal/loadcall"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestACommitThatIsLeftToAJobIsBeyondEveryLimit(t *testing.T) {
	t.Parallel()
	committed := func(b *fixture, row string, ago time.Duration) cdc.Change {
		c := b.updated("items", row)
		c.Origin.Time = time.Now().Add(-ago)
		return c
	}
	oneIsLate := func(t *testing.T, w *Worker) {
		var counts consistency.Counts
		testenv.Eventually(t, "the commit to be counted", func() bool {
			counts, _, _ = w.state.Consistency(t.Context())
			return counts.Commits > 0
		})
		assert.Equal(t, [4]int64{1, 1, 1, 1}, counts.Late)
	}
	t.Run("a catch-up, without its margin", func(t *testing.T) {
		b := newFixture(t, itemsTable, Rule{Name: "item", Table: "items", Keys: []string{"item:{id}"}})
		w := b.running(Options{Replay: func(ctx context.Context, _ time.Time, sink cdc.Sink) error {
			return sink.Apply(ctx, cdc.Batch{Changes: []cdc.Change{committed(b, "id=1", time.Hour), committed(b, "id=2", 0)}, Ack: func() {}})
		}})
		b.ok(w.jobs[0].Stored.Ask(t.Context(), state.Request{Kind: state.Catchup, From: time.Now()}))
		oneIsLate(t, w)
	})
	t.Run("a load retry", func(t *testing.T) {
		app := newApplication(t)
		b := newFixture(t, itemsTable, app.rule("item", Always))
		w := b.running(Options{})
		app.answers(func(reply http.ResponseWriter, _ loadcall.Request) { reply.WriteHeader(http.StatusInternalServerError) })
		b.apply(w, committed(b, "id=1", time.Second))
		oneIsLate(t, w)
	})
	t.Run("a pattern delete", func(t *testing.T) {
		b := newFixture(t, itemsTable, Rule{Name: "list", Table: "items", Keys: []string{"list:{id}:*"}})
		w := b.running(Options{IndexBytes: -1})
		b.apply(w, committed(b, "id=1", time.Second))
		oneIsLate(t, w)
	})
}
