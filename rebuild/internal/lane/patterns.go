package lane

import (
	"cmp"
	"context"
	"errors"

	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

var errTooManyPatterns = outage.Trouble{
	Problem: "more of its patterns changed than can wait for a walk of Redis",
	Fix:     "it catches up by itself; if this lasts, rebuilder doctor says why its keys have no index",
}

// Patterns removes the keys of a rule's patterns. Package repair documents the methods.
type Patterns interface {
	Indexing() state.Indexing
	RemoveIndexed(ctx context.Context, rule *plan.Rule, patterns []string, p write.Pass) (confirm func(context.Context) bool, err error)
	RemoveMatching(ctx context.Context, patterns []string, p write.Pass) error
}

// clear removes the keys of some patterns, or stores a job for that, which holds the watermark.
// Since the pass lasts until the index is confirmed, no mark counts before that.
func (l *Lane) clear(ctx context.Context, rule *plan.Rule, patterns []string, p write.Pass, w waits) error {
	confirm, err := l.patterns.RemoveIndexed(ctx, rule, patterns, p)
	if err != nil {
		return err
	}
	if p.Progress.Add(0, 0, len(patterns)); confirm != nil {
		if w.written(); confirm(ctx) {
			return nil
		}
	}
	switch err = l.stored.EnqueuePatterns(ctx, patterns); {
	case errors.Is(err, state.ErrQueueFull):
		if index := l.patterns.Indexing(); index == state.IndexFilling || index == state.IndexReady { // As with a backlog at the start.
			w.troubled()
			return l.patterns.RemoveMatching(ctx, patterns, p)
		}
		return errTooManyPatterns
	case outage.IsTrouble(err): // No job can be asked for.
		w.troubled()
		return cmp.Or(l.patterns.RemoveMatching(ctx, patterns, p), err)
	}
	return err
}
