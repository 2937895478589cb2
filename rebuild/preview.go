package rebuild

import (
	"context"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// Effect is what some changes would do to one rule's keys.
type Effect struct {
	Rule string `json:"rule"`
	// Dirty counts the keys. Keys has the text of the first hundred.
	Dirty int      `json:"dirty"`
	Keys  []string `json:"keys,omitempty"`
	// Prefixes are those of Patterns whose only * is at the end, as the plain text before it.
	Prefixes []string `json:"prefixes,omitempty"`
	// Sweep is the reason for which the whole rule would be gone through, if it would.
	Sweep string `json:"sweep,omitempty"`

	// Cached counts the dirty keys that are in Redis, Rebuilt those that would be loaded, and
	// Queries what MySQL would be asked, the recheck included. Only Preview sets them.
	Cached  int `json:"cached,omitempty"`
	Rebuilt int `json:"rebuilt,omitempty"`
	Queries int `json:"queries,omitempty"`

	// Patterns are what the templates with a * give, in the form of SCAN MATCH. Every key that matches one is dirty.
	Patterns []string `json:"patterns,omitempty"`
}

// Trace returns the effect of changes on each rule that they concern. It runs the rules'
// lookups on MySQL, and does not contact Redis. After a schema change, refresh the plan.
func (w *Worker) Trace(ctx context.Context, changes []cdc.Change) ([]Effect, error) {
	return w.TraceBatch(ctx, cdc.Batch{Changes: changes})
}

// TraceBatch is Trace for the changes of one of several servers.
func (w *Worker) TraceBatch(ctx context.Context, batch cdc.Batch) ([]Effect, error) {
	return w.preview(ctx, batch, false)
}

// Preview is Trace, and also asks Redis which of the keys it holds. It writes nothing, and waits for a Redis that is down.
func (w *Worker) Preview(ctx context.Context, changes []cdc.Change) ([]Effect, error) {
	return w.PreviewBatch(ctx, cdc.Batch{Changes: changes})
}

// PreviewBatch is Preview for the changes of one of several servers.
func (w *Worker) PreviewBatch(ctx context.Context, batch cdc.Batch) ([]Effect, error) {
	return w.preview(ctx, batch, true)
}

func (w *Worker) preview(ctx context.Context, batch cdc.Batch, withCost bool) ([]Effect, error) {
	_, err := plan.ServerNamed(w.db.Servers(), batch.Source)
	if n := len(batch.Changes); n > 0 && err == nil {
		err = w.db.Follow(batch.Source, batch.Changes[n-1].Origin.Server)
	}
	if err != nil {
		return nil, err
	}
	var effects []Effect
	for _, work := range w.db.Plan().Dirty(batch.Source, batch.Changes) {
		e, err := w.verifiers[work.Rule.Index].Preview(ctx, work, withCost)
		if err != nil {
			return nil, err
		}
		effects = append(effects, Effect(e))
	}
	return effects, nil
}
