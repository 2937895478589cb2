// Package lane follows the stream of changes. Each rule has a [Lane] of its own, with its
// first pass, its queue of rechecks and its watermark. A [Router] hands each lane its part of a batch.
package lane

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// recentSample is how many of a batch's keys are kept for continuous verification.
const recentSample = 16

// Writer is the write path for one rule.
type Writer interface {
	Apply(ctx context.Context, work *plan.Work, p write.Pass) error
	TakeTally() (dirty, found int64)
}

// Lane applies the changes that concern one rule.
type Lane struct {
	writer   Writer
	stored   *state.Rule
	rechecks recheckQueue
	// recent is a sample of the keys that changed.
	recent atomic.Pointer[[]plan.Key]
}

// New returns the lane of a rule.
func New(writer Writer, stored *state.Rule) *Lane {
	return &Lane{writer: writer, stored: stored, rechecks: recheckQueue{sooner: make(chan struct{}, 1)}}
}

// TakeRecent returns some keys that have changed since the last call, if the rule loads them.
func (l *Lane) TakeRecent() []plan.Key {
	if keys := l.recent.Swap(nil); keys != nil {
		return *keys
	}
	return nil
}

func (l *Lane) firstPass(ctx context.Context, work *plan.Work) error {
	err := l.pass(ctx, work, write.Pass{Priority: write.Live, Tallied: true})
	if work.Rule.Loads() && len(work.Keys) > 0 && l.recent.Load() == nil {
		l.recent.Store(new(slices.Clone(work.Keys[:min(len(work.Keys), recentSample)])))
	}
	return err
}

// pass writes the work's keys, and stores what it leaves to background jobs.
func (l *Lane) pass(ctx context.Context, work *plan.Work, p write.Pass) error {
	if err := l.writer.Apply(ctx, work, p); err != nil {
		return err
	}
	if prefixes := work.Prefixes.Keys; len(prefixes) > 0 {
		entries := plan.Map(prefixes, func(prefix plan.Key) state.Entry { return state.Entry{Key: prefix.Name} })
		if err := l.stored.Enqueue(ctx, state.Prefixes, "keys that end in * are dirty", entries); err != nil {
			return err
		}
	}
	for _, q := range work.Requests {
		request := state.Request{Kind: state.Sweep, Reason: q.Reason, Cause: q.Cause, UnlessOlder: q.UnlessOlder, Partition: work.Partition}
		if q.Cleanup {
			request.Kind = state.Cleanup
		}
		if err := l.stored.Ask(ctx, request); err != nil {
			return err
		}
	}
	return nil
}

// run does the rechecks as they fall due, up to round units of room at a time.
func (l *Lane) run(ctx context.Context, round int64) error {
	for {
		due, err := l.rechecks.take(ctx, round)
		if err != nil {
			return err
		}
		for _, work := range merge(due) {
			if err := l.pass(ctx, work, write.Pass{Priority: write.Live, Revoked: true}); err != nil {
				return err
			}
		}
		for _, item := range due {
			item.done()
		}
	}
}
