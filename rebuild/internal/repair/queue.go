package repair

import (
	"context"
	"errors"
	"slices"

	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// RetryLater returns the function with which a rule's writer queues the always keys that it leaves without a value.
func RetryLater(stored *state.Rule) func(context.Context, []plan.Key) error {
	return func(ctx context.Context, keys []plan.Key) error {
		entries := plan.Map(keys, func(k plan.Key) state.Entry { return state.Entry{Key: k.Name, Data: plan.EncodeValues(k.Rows.Values)} })
		const reason = "keys could not be rebuilt"
		err := stored.Enqueue(ctx, state.Retry, reason, entries)
		if errors.Is(err, state.ErrQueueFull) {
			err = stored.Ask(ctx, state.Request{Kind: state.Fill, Reason: reason + ", too many to list"})
		}
		if errors.Is(err, state.ErrMissing) {
			return nil
		}
		return err
	}
}

func (j *Jobs) emptyQueue(ctx context.Context, kind state.Kind) error {
	entries, err := j.Stored.Queue(ctx, kind)
	if err != nil || len(entries) == 0 {
		return err
	}
	if kind == state.Retry {
		return j.retryInSteps(ctx, entries)
	}
	if err := j.leaveToCatchUp(ctx, j.RemoveMatching(ctx, plan.Map(entries, state.Entry.Pattern), write.Pass{Tallied: true})); err != nil {
		return err
	}
	return j.Stored.Dequeue(ctx, kind, entries)
}

// retryInSteps dequeues each step's entries as they load. One row may fail every call of a loader that it is in.
// So there the steps begin with one entry and double, and each job begins at another entry.
func (j *Jobs) retryInSteps(ctx context.Context, entries []state.Entry) error {
	size := len(entries)
	if j.rule().Loader != nil {
		first := int(j.retries.Add(1)) % len(entries)
		size, entries = 1, slices.Concat(entries[first:], entries[:first])
	}
	for ; len(entries) > 0; size *= 2 {
		step := entries[:min(size, len(entries))]
		if err := j.retry(ctx, step); err != nil {
			return err
		}
		if err := j.Stored.Dequeue(ctx, state.Retry, step); err != nil {
			return err
		}
		entries = entries[len(step):]
	}
	return nil
}

// leaveToCatchUp sets the rule aside if the error is a trouble, so that its queue does not grow for as long as that lasts.
func (j *Jobs) leaveToCatchUp(ctx context.Context, err error) error {
	trouble, ok := errors.AsType[outage.Trouble](err)
	if !ok {
		return err
	}
	s, err := j.Stored.Status(ctx)
	if err != nil {
		return err
	}
	if s.Watermark.IsZero() { // A catch-up with no start would be a sweep, so the queue stays.
		return trouble
	}
	return j.Stored.AskOnce(ctx, state.Request{Kind: state.Catchup, From: s.Watermark, Trouble: trouble, Stays: true})
}

// retry loads the always keys that were left without a value, with any other missing part of a split key. Those that it cannot load are queued again.
func (j *Jobs) retry(ctx context.Context, entries []state.Entry) error {
	rule := j.rule()
	var keys plan.KeySet
	for _, e := range entries {
		// An entry may be from an earlier version of the rule.
		values, err := plan.DecodeValues(e.Data)
		if err == nil && rule.Loads() && rule.Rebuild == plan.Always && rule.Owns(e.Key) && len(values) == len(rule.Templates[0].Columns) {
			for _, part := range rule.Parts(plan.Key{Name: e.Key, Rows: &plan.Rows{Values: values}}) {
				keys.Add(part)
			}
		}
	}
	return j.Writer.Write(ctx, rule, keys.Keys, write.Pass{Throttled: true, Fill: write.WantMissing})
}
