package rebuild

import (
	"context"

	"github.com/rebuilder/rebuilder/cdc"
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
	return w.preview(ctx, changes, false)
}

// Preview is Trace, and also asks Redis which of the keys it holds. It writes nothing, and waits for a Redis that is down.
func (w *Worker) Preview(ctx context.Context, changes []cdc.Change) ([]Effect, error) {
	return w.preview(ctx, changes, true)
}

func (w *Worker) preview(ctx context.Context, changes []cdc.Change, withCost bool) ([]Effect, error) {
	if n := len(changes); n > 0 {
		if err := w.db.Follow(changes[n-1].Origin.Server); err != nil {
			return nil, err
		}
	}
	var effects []Effect
	for _, work := range w.db.Plan().Dirty(changes) {
		e, err := w.verifiers[work.Rule.Index].Preview(ctx, work, withCost)
		if err != nil {
			return nil, err
		}
		effects = append(effects, Effect(e))
	}
	return effects, nil
}
