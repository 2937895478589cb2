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
	IsWorthWaiting() bool
	RemoveIndexed(ctx context.Context, rule *plan.Rule, patterns []string, p write.Pass) (confirm func(context.Context) bool, err error)
	RemoveMatching(ctx context.Context, patterns []string, p write.Pass) error
}

// unconfirmed is patterns whose keys have been removed as the index had them. That counts only once it is confirmed.
// Until then their batch is not acknowledged, and no later mark is recorded.
type unconfirmed struct {
	patterns []string
	confirm  func(context.Context) bool
}

// clear removes the keys of some patterns, or defers that. Those that are spilled keep a query open, and so wait for no walk.
func (l *Lane) clear(ctx context.Context, rule *plan.Rule, patterns []string, spilled bool, p write.Pass, troubled func()) (*unconfirmed, error) {
	confirm, err := l.patterns.RemoveIndexed(ctx, rule, patterns, p)
	p.Progress.Add(0, 0, len(patterns))
	switch {
	case err != nil:
		return nil, err
	case !spilled && confirm != nil:
		return &unconfirmed{patterns, confirm}, nil
	case !spilled:
		return nil, l.postpone(ctx, patterns, troubled)
	case confirm != nil && confirm(ctx):
		return nil, nil
	}
	return nil, l.enqueue(ctx, patterns)
}

// confirm waits for the index to be confirmed, and has the patterns done again if it is not. They may be nil.
func (l *Lane) confirm(ctx context.Context, u *unconfirmed) error {
	if u == nil || u.confirm(ctx) {
		return nil
	}
	return l.postpone(ctx, u.patterns, func() {})
}

// enqueue stores a job for some patterns, which holds the watermark.
func (l *Lane) enqueue(ctx context.Context, patterns []string) error {
	err := l.stored.EnqueuePatterns(ctx, patterns)
	if errors.Is(err, state.ErrQueueFull) {
		return errTooManyPatterns
	}
	return err
}

// postpone is enqueue. Where no job can be stored, it may call troubled and do the job's work itself.
func (l *Lane) postpone(ctx context.Context, patterns []string, troubled func()) error {
	err := l.enqueue(ctx, patterns)
	full := errors.Is(err, errTooManyPatterns)
	if !outage.IsTrouble(err) || full && !l.patterns.IsWorthWaiting() {
		return err
	}
	if troubled(); full {
		err = nil
	}
	return cmp.Or(l.patterns.RemoveMatching(ctx, patterns, write.Pass{}), err)
}
