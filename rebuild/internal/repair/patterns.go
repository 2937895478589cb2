package repair

import (
	"context"

	"github.com/rebuilder/rebuilder/internal/keytmpl"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// Indexing says whether this worker's index has the rule's keys.
func (j *Jobs) Indexing() state.Indexing { return j.Names.State(j.Index) }

// IsWorthWaiting reports whether patterns that the queue has no room for had better wait in memory than be left to a catch-up.
// That is so if a catch-up would be a sweep. It is also so if the index will soon answer, as with a backlog at the start, unless they keep a query open.
func (j *Jobs) IsWorthWaiting(spilled bool) bool {
	index := j.Indexing()
	return !j.replays || !spilled && (index == state.IndexFilling || index == state.IndexReady)
}

// RemoveIndexed removes the keys that the index has for some patterns. That was all of them if confirm
// then reports true. It returns no confirm if the index has no answer, or with an error.
func (j *Jobs) RemoveIndexed(ctx context.Context, rule *plan.Rule, patterns []string, p write.Pass) (confirm func(context.Context) bool, err error) {
	names, confirm := j.Names.Find(ctx, rule, patterns)
	if err := j.Writer.Write(ctx, rule, plan.Map(names, plan.Opaque), p); err != nil || confirm == nil {
		return nil, err
	}
	if err := j.Writer.NotifyPatterns(ctx, rule, patterns); err != nil {
		return nil, err
	}
	return confirm, nil
}

// RemoveMatching removes the keys of some patterns, however long that takes.
func (j *Jobs) RemoveMatching(ctx context.Context, patterns []string, p write.Pass) error {
	if len(patterns) == 0 {
		return nil
	}
	for range 2 { // It may be the first try that finds the index out of date.
		if err := j.Names.Await(ctx, j.Index); err != nil {
			return err
		}
		if confirm, err := j.RemoveIndexed(ctx, j.rule(), patterns, p); err != nil || confirm != nil && confirm(ctx) {
			return err
		}
		if j.Indexing() != state.IndexFilling {
			break
		}
	}
	return j.walkFor(ctx, patterns, p)
}

// walkFor removes the keys of some patterns in one scan.
func (j *Jobs) walkFor(ctx context.Context, patterns []string, p write.Pass) error {
	rule, dirty := j.rule(), keytmpl.NewPatternSet(patterns)
	chosen := func(name string) bool { return dirty.Matches(rule.Text(name)) && rule.Owns(name) }
	if err := j.removeChosen(ctx, rule, keytmpl.CommonPattern(plan.Map(patterns, rule.KeyEncoding.Glob)), chosen, p); err != nil {
		return err
	}
	return j.Writer.NotifyPatterns(ctx, rule, patterns)
}
