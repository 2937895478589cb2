package repair

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// RetryLater returns the function with which a rule's writer queues the always keys that it leaves without a value.
func RetryLater(stored *state.Rule) func(context.Context, []plan.Key) error {
	return func(ctx context.Context, keys []plan.Key) error {
		entries := plan.Map(keys, func(k plan.Key) state.Entry { return state.Entry{Key: k.Name, Data: plan.EncodeValues(k.Rows.Values)} })
		return stored.Enqueue(ctx, state.Retry, "keys could not be rebuilt", entries)
	}
}

func (j *Jobs) emptyQueue(ctx context.Context, kind state.Kind) error {
	entries, err := j.Stored.Queue(ctx, kind)
	if err != nil || len(entries) == 0 {
		return err
	}
	if kind == state.Retry {
		err = j.retry(ctx, entries)
	} else {
		err = j.leaveToCatchUp(ctx, j.RemovePrefixed(ctx, plan.Map(entries, func(e state.Entry) string { return e.Key })))
	}
	if err != nil {
		return err
	}
	return j.Stored.Dequeue(ctx, kind, entries)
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
	return j.Stored.AskOnce(ctx, state.Request{Kind: state.Catchup, From: s.Watermark, Trouble: trouble, Stays: true})
}

// RemovePrefixed removes the rule's keys that begin with any of some prefixes.
func (j *Jobs) RemovePrefixed(ctx context.Context, prefixes []string) error {
	set := map[string]bool{}
	for _, prefix := range prefixes {
		set[prefix] = true
	}
	return j.removePrefixed(ctx, set, write.Pass{Tallied: true})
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

// removePrefixed removes, in one scan, the keys that begin with any of some prefixes.
func (j *Jobs) removePrefixed(ctx context.Context, prefixes map[string]bool, p write.Pass) error {
	if len(prefixes) == 0 {
		return nil
	}
	rule := j.rule()
	common, matches := prefixMatcher(prefixes)
	return j.removeChosen(ctx, rule, keyspace.Escape(common)+"*", func(name string) bool { return matches(name) && rule.Owns(name) }, p)
}

// prefixMatcher returns what all prefixes begin with, and a test for names that begin with any.
func prefixMatcher(prefixes map[string]bool) (common string, matches func(name string) bool) {
	var lengths []int
	for prefix := range prefixes {
		if lengths == nil {
			common = prefix
		}
		if !slices.Contains(lengths, len(prefix)) {
			lengths = append(lengths, len(prefix))
		}
		for !strings.HasPrefix(prefix, common) {
			common = common[:len(common)-1]
		}
	}
	return common, func(name string) bool {
		return slices.ContainsFunc(lengths, func(n int) bool { return n <= len(name) && prefixes[name[:n]] })
	}
}
