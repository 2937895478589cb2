package write

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rebuilder/rebuilder/internal/lease"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

const (
	// rebuildDeadline is how long an old value may stay while its successor is loaded.
	rebuildDeadline = time.Second
	// stealAfter is how long another worker's load is waited for. It may have begun
	// before our change, so in the end its lock must go; half the deadline is left for our own.
	stealAfter = rebuildDeadline / 2
)

// progress is how far one key of an attempt has come.
type progress uint8

const (
	unclaimed progress = iota
	// claimed says that earlier leases are revoked, and that the old value may still be there.
	claimed
	settled
)

// attempt rebuilds one query's worth of keys: claim, load, store, and when in doubt, delete.
type attempt struct {
	w     *Writer
	rule  *plan.Rule
	pass  Pass
	keys  []plan.Key
	began time.Time
	// server is the one that its rows are likely on, or [plan.AnyServer].
	server string
	// tallied says that the keys which were in Redis have been counted.
	tallied atomic.Bool

	mu       sync.Mutex
	progress []progress
	// late says that the deadline has passed, and finished that the loading has ended.
	late, finished bool
}

func (a *attempt) run(ctx context.Context) error {
	if a.pass.Fill != "" {
		return a.fill(ctx)
	}
	switch down := a.w.Loader.Down(a.rule); {
	case down && a.rule.Loader != nil:
		return a.fallBack(ctx, fellLoader)
	case down:
		return a.fallBack(ctx, fellMySQL)
	case a.pass.Hurried || a.isCrowdedOut():
		return a.fallBack(ctx, fellSlow)
	}

	deadline, cancel := context.WithTimeout(ctx, rebuildDeadline)
	defer cancel()
	done := make(chan error, 1)
	a.w.loads.Go(func() {
		err := a.rounds(deadline, a.w.life)
		a.countLate(false)
		done <- err
	})
	select {
	case err := <-done:
		return a.fallBack(ctx, a.classify(err))
	case <-deadline.Done():
		a.countLate(true)
		return a.fallBack(ctx, fellSlow)
	}
}

// isCrowdedOut reports whether slow loads have the slots. Waiting a second for one, batch after batch, would hold up the stream.
func (a *attempt) isCrowdedOut() bool {
	slots := int32(a.w.Queries)
	return a.w.lateOwn.on(a.server).Load() >= max(1, slots/2) || a.rule.Loader == nil && a.w.lateQueries.on(a.server).Load() >= slots
}

// countLate is told of the deadline and of the loading's end, in either order, and counts the time from one to the other.
func (a *attempt) countLate(passed bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var step int32
	switch {
	case passed && !a.finished:
		step = 1
	case !passed && a.late:
		step = -1
	}
	a.late, a.finished = a.late || passed, a.finished || !passed
	a.w.lateOwn.on(a.server).Add(step)
	if a.w.late.Add(step); a.rule.Loader == nil {
		a.w.lateQueries.on(a.server).Add(step)
	}
}

func (a *attempt) fill(ctx context.Context) error {
	if err := a.rounds(ctx, ctx); err != nil {
		return err
	}
	// These were another worker's, or changed meanwhile.
	left := append(a.at(unclaimed), a.at(claimed)...)
	a.pass.Progress.Add(0, 0, len(left))
	return a.w.retryLater(ctx, a.rule, a.pick(left))
}

// rounds claims and loads until no key is waiting for another worker. It begins
// nothing after the deadline, but what it has begun lasts as long as ctx.
func (a *attempt) rounds(deadline, ctx context.Context) error {
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 20*time.Millisecond) {
		// The slot comes first, so that no lock is held by a load that cannot start.
		leave, err := a.w.Loader.Enter(deadline, a.rule, a.pass.Priority)
		if err != nil {
			return err
		}
		leave = sync.OnceFunc(leave)
		busy, err := a.round(ctx, leave)
		leave()
		if err != nil && !outage.IsTrouble(err) || !busy || a.pass.Fill != "" && time.Since(a.began) > rebuildDeadline {
			return err
		}
		if err := outage.Sleep(deadline, pause); err != nil {
			return err
		}
	}
}

// round reports whether some key is waiting for another worker.
func (a *attempt) round(ctx context.Context, leave func()) (busy bool, err error) {
	waiting := a.at(unclaimed)
	claim, names := a.claim(), plan.Names(a.pick(waiting))
	defer func() {
		if err != nil || len(a.at(claimed)) > 0 {
			a.w.cache.Release(ctx, claim.Token, names)
		}
	}()
	outcomes, found, err := a.w.cache.Claim(ctx, claim, names)
	if a.pass.Tallied && err == nil && !a.tallied.Swap(true) {
		a.w.Count(0, found)
	}
	a.record(waiting, outcomes, false)
	var troubles outage.Troubles // The keys on other masters are loaded all the same.
	if err := troubles.Pass(err); err != nil {
		return busy, err
	}
	busy = slices.Contains(outcomes, Busy)
	var whole, patched []int
	for i, outcome := range outcomes {
		if at := waiting[i]; outcome == Patch && a.keys[at].Rows.Members != nil {
			patched = append(patched, at)
		} else if outcome == Load || outcome == Patch {
			whole = append(whole, at)
		}
	}
	if len(whole)+len(patched) == 0 {
		return busy, troubles.First
	}
	defer a.w.cache.Renew(ctx, claim.Token, names)()
	if err := a.patch(ctx, claim.Token, patched); err != nil {
		return busy, err
	}
	if err := a.load(ctx, claim.Token, whole, leave); err != nil {
		return busy, err
	}
	return busy, troubles.End(a.w.retryLater(ctx, a.rule, a.rule.Incomplete(a.pick(whole))))
}

func (a *attempt) claim() Claim {
	b := a.rule
	c := Claim{Token: lease.NewToken(lease.Worker), Want: a.want(), HotWithin: b.HotWithin, Conflict: Wait, PatchAbove: -1, Tallied: a.pass.Tallied}
	switch {
	case a.pass.Orphaned:
		c.Conflict = Steal
	case a.pass.Revoked || a.pass.Fill != "":
		c.Conflict = Spare
	case time.Since(a.began) > stealAfter:
		c.Conflict = Steal
	}
	switch {
	case b.TracksMembers() && b.Split > 0:
		c.PatchAbove = 0 // However small a part is, loading it reads the whole group.
	case b.TracksMembers():
		c.PatchAbove = a.w.Limits.Members
	}
	return c
}

func (a *attempt) want() Want {
	switch {
	case a.pass.Fill != "":
		return a.pass.Fill
	case a.rule.Rebuild == plan.Hot:
		return WantHot
	case a.rule.Rebuild == plan.Cached:
		return WantCached
	}
	return WantAll
}

// record notes the outcomes for the keys at these places.
func (a *attempt) record(places []int, outcomes []Outcome, patched bool) {
	var stored, deleted, present int
	a.mu.Lock()
	for i, outcome := range outcomes {
		switch outcome {
		case Load, Patch:
			a.progress[places[i]] = claimed
			continue
		case Stored:
			stored++
		case Deleted:
			deleted++
		case Present:
			present++
		default:
			continue
		}
		a.progress[places[i]] = settled
	}
	a.mu.Unlock()
	rebuilt := a.w.rebuilt
	if patched {
		rebuilt = a.w.patched
	}
	rebuilt.Add(float64(stored))
	a.w.deleted.Add(float64(deleted))
	a.pass.Progress.Add(stored, deleted, present)
}

// at returns the places of the keys that have come this far and no further.
func (a *attempt) at(p progress) []int {
	a.mu.Lock()
	defer a.mu.Unlock()
	var places []int
	for i, have := range a.progress {
		if have == p {
			places = append(places, i)
		}
	}
	return places
}

func (a *attempt) pick(places []int) []plan.Key {
	return plan.Map(places, func(at int) plan.Key { return a.keys[at] })
}
