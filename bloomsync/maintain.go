package bloomsync

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/internal/lease"
)

const (
	// maxRateGrowth is by how many times the rate may exceed what a new build would give.
	maxRateGrowth = 1.5
	// sampleSize is how many shards a round looks at. The next round takes the next ones.
	sampleSize = 512
	// countEvery is how often the table is asked for its size.
	countEvery = 10 * time.Second
	// See maintenance.worked.
	longJob    = 5 * time.Second
	restFactor = 3

	whyUndersized = "the table was larger than estimated"
)

// maintenance is what Maintain remembers between rounds.
type maintenance struct {
	sync.Mutex
	cursor    int
	counted   time.Time
	lastJob   time.Time // when the last long one ended
	restUntil time.Time
}

// worked notes a build or a repair. When long ones come close together, it calls
// for a rest, so that endless evictions cannot keep MySQL walking the table.
func (u *maintenance) worked(began, ended time.Time) {
	took := ended.Sub(began)
	if took <= longJob {
		return
	}
	if began.Sub(u.lastJob) < 2*restFactor*took {
		u.restUntil = ended.Add(restFactor * took)
	}
	u.lastJob = ended
}

// diagnosis is what a filter needs.
type diagnosis struct {
	generation *generation // the current one, if any
	rebuild    string      // why, if it needs a new one
	repair     bool
	tidy       bool
}

// Maintain does one round of maintenance. It builds a filter that is missing,
// invalidated, configured otherwise, or degraded by growth or by deleted rows, and
// repairs evicted shards. With nothing to do, or while another process does it,
// it costs a few round trips. Call it every few seconds.
func (f *Filter) Maintain(ctx context.Context, keys Keys) error {
	if !f.maintenance.TryLock() {
		return nil
	}
	defer f.maintenance.Unlock()
	if time.Now().Before(f.maintenance.restUntil) {
		return nil
	}
	c, err := f.diagnose(ctx, keys)
	if err != nil || (c.rebuild == "" && !c.repair && !c.tidy) {
		return err
	}
	err = f.exclusive(ctx, func(ctx context.Context) error { return f.do(ctx, c, keys) })
	if errors.Is(err, lease.ErrHeld) || errors.Is(err, lease.ErrLost) || errors.Is(err, errSuperseded) {
		return nil
	}
	return err
}

func (f *Filter) diagnose(ctx context.Context, keys Keys) (diagnosis, error) {
	l, err := f.readList(ctx)
	if err != nil {
		return diagnosis{}, err
	}
	g := l.Current
	c := diagnosis{generation: g, rebuild: outdated(l, f.opts), tidy: l.Untidy || len(l.Retired) > 0}
	if c.rebuild != "" {
		return c, nil
	}
	sample, missing, err := f.inspect(ctx, g, shardRange(g, f.maintenance.cursor, sampleSize))
	if err != nil {
		return c, err
	}
	f.maintenance.cursor = (f.maintenance.cursor + sampleSize) % g.Shards
	c.repair = len(missing) > 0
	if g.overfilled(sample.meanRate()) {
		c.rebuild = "added keys have spoilt its rate"
	} else if time.Since(f.maintenance.counted) >= countEvery {
		f.maintenance.counted = time.Now()
		count, err := keys.Count(ctx)
		if err != nil {
			return c, err
		}
		if g.mostlyDeleted(count) {
			c.rebuild = "most of its rows were deleted"
		}
	}
	return c, nil
}

// outdated says why the list alone calls for a build.
func outdated(l list, o Options) string {
	switch g := l.Current; {
	case g == nil:
		return "it was missing or invalidated"
	case l.Next != nil:
		return "a build was cut short"
	case g.Rate != o.Rate || g.Fixed != (o.Capacity != 0) || (g.Fixed && g.Capacity != o.Capacity):
		return "its capacity or rate was changed"
	case g.undersized():
		return whyUndersized
	}
	return ""
}

func (g *generation) undersized() bool { return !g.Fixed && g.Found > g.Capacity }

// overfilled also compares with the rate after the build, since a capacity that
// is too small would give that again.
func (g *generation) overfilled(rate float64) bool {
	return rate > maxRateGrowth*max(g.Rate, g.FoundRate)
}

// mostlyDeleted needs the estimate itself to have halved, so one that is always low asks for nothing.
func (g *generation) mostlyDeleted(count uint64) bool { return count < min(g.Counted, g.Found)/2 }

// do runs under the lock, which another process may have only just let go.
func (f *Filter) do(ctx context.Context, c diagnosis, keys Keys) error {
	l, err := f.readList(ctx)
	if err != nil {
		return err
	}
	if l.Current != nil && !c.generation.is(l.Current.ID) {
		return nil
	}
	began := time.Now()
	if c.rebuild != "" {
		err = f.build(ctx, keys, c.rebuild)
	} else if c.repair && l.Current != nil {
		err = f.repair(ctx, l.Current, keys)
	}
	f.maintenance.worked(began, time.Now())
	if err != nil || (c.rebuild == "" && !c.tidy) {
		return err
	}
	return f.tidy(ctx)
}

// repair fills the missing shards in place, while the others go on answering.
func (f *Filter) repair(ctx context.Context, g *generation, keys Keys) error {
	_, missing, err := f.inspect(ctx, g, allShards(g))
	if err != nil || len(missing) == 0 {
		return err
	}
	if _, _, err := f.fill(ctx, g, missing, keys); err != nil {
		f.abandon(ctx, g)
		return err
	}
	f.log.Info("repaired the bloom filter", "shards", len(missing))
	return nil
}
