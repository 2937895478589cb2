package write

import (
	"context"
	"errors"
	"slices"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// The reasons for which a key is deleted instead of rebuilt.
const (
	fellSlow    = "slow"
	fellMySQL   = "mysql"
	fellLoader  = "loader"
	fellRedis   = "redis"
	fellRefused = "refused"
)

// fallBack deletes the keys that are not settled. A key that was claimed keeps its
// lock: that is our own slow load's, or a later one's, and either may still land.
func (a *attempt) fallBack(ctx context.Context, reason string) error {
	// In this order, a key that is claimed in between is in both lists, not in neither.
	waiting, held := a.pick(a.at(unclaimed)), a.pick(a.at(claimed))
	if len(waiting)+len(held) == 0 {
		return nil
	}
	t := a.w.telemetry
	t.Counter(t.Fallbacks, reason).Add(float64(len(waiting) + len(held)))
	if err := ctx.Err(); err != nil {
		return err
	}
	// A delete that was sent may land after whoever takes over from the caller has loaded the
	// key. So it is seen through, and an always key is queued, even if the caller gives up.
	done := make(chan error, 1)
	a.w.loads.Go(func() { done <- a.discard(a.w.life, waiting, held) })
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (a *attempt) discard(ctx context.Context, waiting, held []plan.Key) error {
	pass := a.pass
	pass.Tallied = pass.Tallied && !a.tallied.Swap(true)
	var troubles outage.Troubles
	if err := troubles.Pass(a.w.remove(ctx, waiting, !pass.Revoked, pass)); err != nil {
		return err
	}
	if err := troubles.Pass(a.w.remove(ctx, held, false, a.pass)); err != nil {
		return err
	}
	keys := slices.Concat(waiting, held)
	// The locks may still be those of our own slow load, which would end with the process.
	reload := func() error { return a.w.Write(ctx, a.rule, keys, Pass{Fill: WantMissing, Orphaned: true}) }
	if a.pass.Reload && a.rule.Rebuild == plan.Always && reload() == nil {
		return troubles.First
	}
	if a.rule.Rebuild == plan.Always {
		a.pass.Progress.Postpone()
	}
	err := a.w.retryLater(ctx, a.rule, keys)
	if outage.IsTrouble(err) { // The queue's master is down. Keys on the others need not wait for the catch-up.
		_ = reload()
	}
	return troubles.End(err)
}

// classify names the reason for falling back, and tells the operator of one that no other log line shows.
func (a *attempt) classify(err error) string {
	switch {
	case err == nil:
		return fellRefused
	case errors.As(err, new(EndpointError)):
		return fellLoader
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return fellSlow
	case errors.Is(err, ErrDown):
		return fellMySQL
	case schema.Refusal(err) != nil:
		a.w.telemetry.WarnOnce("MySQL refused a rebuild, so its keys were deleted", "error", err)
		return fellMySQL
	case schema.IsLocked(err):
		a.w.telemetry.WarnOnce("a rebuild met a locked table, so its keys were deleted")
		return fellSlow
	case errors.As(err, new(QueryError)):
		return fellMySQL
	case errors.Is(err, keyspace.ErrParted):
		a.w.telemetry.WarnOnce(keyspace.ErrParted.Problem+", so such keys are deleted instead of rebuilt", "fix", keyspace.ErrParted.Fix)
	case keyspace.IsFull(err):
		a.w.telemetry.WarnOnce("Redis is full, so changed keys are deleted instead of rebuilt")
	case keyspace.IsForbidden(err):
		a.w.telemetry.WarnOnce("Redis does not let this user rebuild, so changed keys are deleted", "error", err)
	}
	return fellRedis
}
