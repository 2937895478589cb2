// Package write is the one write path. A dirty key's lease is revoked, and then the key is
// deleted, or claimed, loaded, and stored if the claim still stands. When in doubt, it is deleted.
package write

import (
	"context"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// Options configures a [Path].
type Options struct {
	DB Database
	// Outage waits for a Redis that is down.
	Outage *outage.Server
	// Queries is the number of MySQL's slots, and of each endpoint's.
	Queries int
	Limits  Limits
	// BackgroundRate limits [Path.Throttle], in keys a second. Zero lifts it.
	BackgroundRate int
}

// Path is what the writers of one process share.
type Path struct {
	Options
	limiter *rate.Limiter
	// step is the most keys that background work handles at once: a tenth of a second's.
	step int
	// seed is that of the digests in [Receipts].
	seed maphash.Seed

	// life is the context of loads, which may outlast the call that began them. late counts those that have, and lateQueries those of them that MySQL is asked for.
	life        context.Context
	endLife     context.CancelFunc
	loads       sync.WaitGroup
	late        atomic.Int32
	lateQueries lateLoads
}

// lateLoads counts some for each server, so that one which hangs keeps no other's keys from being rebuilt.
type lateLoads struct{ counts sync.Map }

func (l *lateLoads) on(server string) *atomic.Int32 {
	count, _ := l.counts.LoadOrStore(server, new(atomic.Int32))
	return count.(*atomic.Int32)
}

// NewPath returns a path, which the caller closes.
func NewPath(o Options) *Path {
	p := &Path{Options: o, limiter: rate.NewLimiter(rate.Inf, 0), step: 2000, seed: maphash.MakeSeed()}
	if o.BackgroundRate > 0 {
		p.step = min(max(o.BackgroundRate/10, 1), p.step)
		p.limiter = rate.NewLimiter(rate.Limit(o.BackgroundRate), p.step)
	}
	p.life, p.endLife = context.WithCancel(context.Background())
	return p
}

// Close ends the loads that are under way, and frees their locks.
func (p *Path) Close() {
	p.endLife()
	p.loads.Wait()
}

// Late counts the loads that have passed their deadline and carry on.
func (p *Path) Late() int { return int(p.late.Load()) }

// Throttle hands keys to do in steps, each when the background rate allows. So many of them count as one key, where the work on each is light.
func (p *Path) Throttle(ctx context.Context, keys []plan.Key, perKey int, do func([]plan.Key) error) error {
	var troubles outage.Troubles
	for step := range slices.Chunk(keys, p.step*perKey) {
		if err := p.limiter.WaitN(ctx, (len(step)+perKey-1)/perKey); err != nil {
			return err
		}
		if err := troubles.Pass(do(step)); err != nil {
			return err
		}
	}
	return troubles.First
}

// InParallel calls do for each item, up to limit at once, and stops at the first error that is not an [outage.Trouble]. A negative limit is none.
func InParallel[T any](ctx context.Context, items []T, limit int, do func(context.Context, T) error) error {
	switch len(items) {
	case 0:
		return nil
	case 1:
		return do(ctx, items[0])
	}
	var (
		mu       sync.Mutex
		troubles outage.Troubles
	)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for _, item := range items {
		group.Go(func() error {
			err := ctx.Err()
			if err == nil {
				err = do(ctx, item)
			}
			mu.Lock()
			defer mu.Unlock()
			return troubles.Pass(err)
		})
	}
	return troubles.End(group.Wait())
}

// TableScan returns a scan of all of a rule's rows, in ranges that suit the background rate.
func (p *Path) TableScan(rule *plan.Rule) plan.TableScan {
	return plan.TableScan{Rule: rule, Rows: 2 * p.step}
}
