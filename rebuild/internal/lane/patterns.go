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
	Problem: "more of its patterns changed than can wait for a SCAN of Redis",
	Fix:     "wait for it to catch up. If this lasts, run rebuilder doctor to learn why it has to scan",
}

var errScanFailed = outage.Trouble{Problem: "a SCAN of Redis for its patterns failed", Fix: "wait for it to catch up. If this lasts, run rebuilder doctor"}

// Patterns removes the keys of a rule's patterns. Package repair documents the methods.
type Patterns interface {
	Indexing() state.Indexing
	IsWorthWaiting(spilled bool) bool
	RemoveIndexed(ctx context.Context, rule *plan.Rule, patterns []string, p write.Pass) (confirm func(context.Context) bool, err error)
	RemoveMatching(ctx context.Context, patterns []string, p write.Pass) error
}

// unconfirmed is patterns whose keys have been removed as the index had them. That counts only once it is confirmed.
// Until then their batch is not acknowledged, and no later mark is recorded.
type unconfirmed struct {
	patterns []string
	confirm  func(context.Context) bool
}

// clear removes the keys of some patterns, or postpones that. Those that a lookup has spilled are confirmed at once, since they are not kept.
func (l *Lane) clear(ctx context.Context, rule *plan.Rule, patterns []string, spilled bool, p write.Pass, troubled func()) (*unconfirmed, error) {
	confirm, err := l.patterns.RemoveIndexed(ctx, rule, patterns, p)
	p.Progress.Add(0, 0, len(patterns))
	switch {
	case err != nil:
		return nil, err
	case !spilled && confirm != nil:
		return &unconfirmed{patterns, confirm}, nil
	case confirm != nil && confirm(ctx):
		return nil, nil
	}
	return nil, l.postpone(ctx, patterns, spilled, troubled)
}

// confirm waits for the index to be confirmed, and has the patterns done again if it is not.
func (l *Lane) confirm(ctx context.Context, u *unconfirmed) error {
	if u.confirm(ctx) {
		return nil
	}
	return l.postpone(ctx, u.patterns, false, func() {})
}

// postpone stores a job for some patterns, which holds the watermark. Where it cannot, it may call troubled and do the job's work itself.
func (l *Lane) postpone(ctx context.Context, patterns []string, spilled bool, troubled func()) error {
	l.progress.Postpone()
	err := l.stored.EnqueuePatterns(ctx, patterns)
	switch full := errors.Is(err, state.ErrQueueFull); {
	case full && !l.patterns.IsWorthWaiting(spilled):
		return errTooManyPatterns
	case full:
		err = nil
	case !outage.IsTrouble(err) || spilled:
		return err
	}
	troubled()
	failure := l.patterns.RemoveMatching(ctx, patterns, write.Pass{})
	if failure != nil && !outage.IsTrouble(failure) && ctx.Err() == nil { // A scan does not wait for Redis, as a write does.
		return errScanFailed.Of(failure)
	}
	return cmp.Or(failure, err)
}
