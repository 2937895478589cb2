package write

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/telemetry"
)

const (
	keysPerDelete = 1000
	// deletesAtOnce keeps Redis busy with one pipeline while the next is being made.
	deletesAtOnce = 3
)

// Pass says why keys are being written. Its zero value is background work on keys that may be stale.
type Pass struct {
	Priority Priority
	// Throttled keeps to the background rate.
	Throttled bool
	// Revoked says that no load under way can be older than the change, so another worker's is left to finish.
	Revoked bool
	// Fill, if set, says which keys to load where none is known to be stale. A
	// failure then deletes nothing and is returned, and there is no deadline.
	Fill Want
	// Hurried says that there is no time to load, so the keys are deleted.
	Hurried bool
	// Orphaned says that a process died while it loaded these keys, so a fill does not wait for their locks.
	Orphaned bool
	// Reload loads an always key again at once if its rebuild did not finish, since no service may be there to do that later.
	Reload bool
	// Tallied adds the keys that were in Redis to the rule's tally.
	Tallied bool
	// Receipts and Progress may be nil.
	Receipts *Receipts
	Progress *telemetry.Progress
}

// Writer writes one rule's keys.
type Writer struct {
	*Path
	tally
	// Loader is the rule's endpoint, or else MySQL.
	Loader    Loader
	cache     Cache
	telemetry *telemetry.Rule
	// retry stores the keys of an always rule that are left without a value.
	retry                     func(context.Context, []plan.Key) error
	deleted, rebuilt, patched prometheus.Counter
	// lateOwn is the rule's part of the path's late loads.
	lateOwn lateLoads
}

// Writer returns that of a rule. It hands to retry the keys of an always rule that it must leave without a value.
func (p *Path) Writer(rule *plan.Rule, cache Cache, loader Loader, t *telemetry.Rule, retry func(context.Context, []plan.Key) error) *Writer {
	startCounters(rule, t)
	return &Writer{
		Path: p, Loader: loader, cache: cache, telemetry: t, retry: retry,
		tally:   tally{dirtyMetric: t.Counter(t.Dirty), foundMetric: t.Counter(t.Found)},
		deleted: t.Counter(t.Keys, "deleted"), rebuilt: t.Counter(t.Keys, "rebuilt"), patched: t.Counter(t.Keys, "patched"),
	}
}

// startCounters starts at zero the series that the rule can raise.
func startCounters(rule *plan.Rule, t *telemetry.Rule) {
	if rule.Notify != "" {
		t.Counter(t.Notified, notifyPublished)
		t.Counter(t.Notified, notifyRefused)
	}
	if !rule.Rebuilds() {
		return
	}
	if rule.Loader != nil {
		t.Counter(t.Fallbacks, fellLoader)
		t.Counter(t.Uncacheable, string(NoEntry))
	}
	for _, reason := range []string{fellSlow, fellMySQL, fellRedis, fellRefused} {
		t.Counter(t.Fallbacks, reason)
	}
	for _, reason := range []Uncacheable{SeveralRows, TooBig, QueryFailed} {
		t.Counter(t.Uncacheable, string(reason))
	}
	if rule.Sharded {
		t.Counter(t.Uncacheable, string(Misfit))
	}
	t.Counter(t.Bigkeys)
	t.Counter(t.Verified)
	t.Counter(t.Wrong)
}

// Apply finds all of the work's keys, writes them, and tells the rule's channel. It hands the patterns to handle, and leaves the requests to the caller.
// All but the last call of handle are for patterns that a lookup has spilled, whose query may still be open.
// With an [outage.Trouble] it has done all that it could, and the work must be done again later.
func (w *Writer) Apply(ctx context.Context, work *plan.Work, p Pass, handle func(patterns []string, spilled bool) error) error {
	var troubles outage.Troubles
	write := func(found *plan.Work) error {
		err := troubles.Pass(w.Write(ctx, work.Rule, found.Keys, p))
		if p.Tallied {
			w.Count(found.Count(), 0)
		}
		if err == nil {
			err = troubles.Pass(w.NotifyKeys(ctx, work.Rule, found.Keys))
		}
		if err != nil || len(found.Patterns.Keys) == 0 {
			return err
		}
		return troubles.Pass(handle(plan.Names(found.Patterns.Keys), found != work))
	}
	if err := troubles.Pass(w.Resolve(ctx, work, p.Priority, write)); err != nil {
		return err
	}
	// The filter comes first: a client whose "not found" is cleared asks it next.
	if len(work.Added) > 0 {
		if err := troubles.Pass(w.Outage.Retry(ctx, func() error { return w.cache.AddToFilter(ctx, work.Added) })); err != nil {
			return err
		}
	}
	return troubles.End(write(work))
}

// Write is the one way to Redis for a rule's keys. When it returns nil from a pass
// that is not a fill, none of them holds, or can come to hold, a value from before the call.
func (w *Writer) Write(ctx context.Context, rule *plan.Rule, keys []plan.Key, p Pass) error {
	if p.Throttled {
		p.Throttled = false
		return w.Throttle(ctx, keys, 1, func(step []plan.Key) error { return w.Write(ctx, rule, step, p) })
	}
	if p.Fill == "" {
		if err := w.AwaitJoin(ctx, rule); err != nil {
			return err
		}
	}
	unloadable, loadable := keys, []plan.Key(nil)
	if rule.Loads() {
		unloadable, loadable = plan.Divide(keys, plan.Key.IsOpaque)
	}
	err := InParallel(ctx, slices.Collect(slices.Chunk(unloadable, keysPerDelete)), deletesAtOnce, func(ctx context.Context, chunk []plan.Key) error {
		return w.remove(ctx, chunk, true, p)
	})
	var troubles outage.Troubles
	if err := troubles.Pass(err); err != nil {
		return err
	}
	if rule.Rebuild == plan.Always && !rule.Fits() {
		// It may be mended before its being broken is stored, and then no sweep brings these back.
		_, known := plan.Divide(unloadable, plan.Key.IsOpaque)
		return troubles.End(w.retryLater(ctx, rule, known))
	}
	return troubles.End(InParallel(ctx, rule.Chunks(loadable), w.Queries+1, func(ctx context.Context, chunk plan.Chunk) error {
		a := &attempt{w: w, rule: rule, pass: p, keys: chunk.Keys, server: chunk.Server, began: time.Now(), progress: make([]progress, len(chunk.Keys))}
		return a.run(ctx)
	}))
}

// AwaitJoin waits until no worker can begin a load without a table that this one has just found.
func (w *Writer) AwaitJoin(ctx context.Context, rule *plan.Rule) error {
	if !rule.NeedsEveryTable() {
		return nil
	}
	if wait := time.Until(w.DB.JoinedAt(rule).Add(ListLife)); wait > 0 {
		return outage.Sleep(ctx, wait)
	}
	return nil
}

// remove deletes keys, and with revoke their locks, waiting out any outage of the whole of Redis.
func (w *Writer) remove(ctx context.Context, keys []plan.Key, revoke bool, p Pass) error {
	if len(keys) == 0 {
		return nil
	}
	names, found := plan.Names(keys), 0
	err := w.Outage.Retry(ctx, func() (err error) {
		if !revoke {
			return w.cache.Discard(ctx, names)
		}
		found, err = w.cache.Invalidate(ctx, names)
		return err
	})
	if outage.IsTrouble(err) {
		p.Progress.Add(0, 0, len(keys))
	}
	if err != nil {
		return err
	}
	if p.Tallied {
		w.Count(0, found)
	}
	w.deleted.Add(float64(len(keys)))
	p.Progress.Add(0, len(keys), 0)
	return nil
}

func (w *Writer) retryLater(ctx context.Context, rule *plan.Rule, keys []plan.Key) error {
	if rule.Rebuild != plan.Always || len(keys) == 0 {
		return nil
	}
	return w.retry(ctx, keys)
}
