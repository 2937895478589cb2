package bloomsync

import (
	"context"
	"errors"
	"time"

	"github.com/rebuilder/rebuilder/internal/lease"
	"github.com/rebuilder/rebuilder/internal/outage"
)

// errSuperseded ends work on a generation that has left the list.
var errSuperseded = errors.New("the bloom filter was invalidated, evicted or taken over while it was being built; build it again")

// buildTries bounds how often one Build starts over.
const buildTries = 3

// Build builds a new generation beside the current one, and switches to it. It
// waits for any other builder, and starts over if the filter is invalidated
// meanwhile. It holds at most 64 MiB of the filter in memory, and walks the
// table again for each further 64 MiB.
func (f *Filter) Build(ctx context.Context, keys Keys) error {
	return outage.Poll(ctx, 100*time.Millisecond, func() (bool, error) {
		err := f.exclusive(ctx, func(ctx context.Context) error {
			if err := f.build(ctx, keys, "asked for"); err != nil {
				return err
			}
			return f.tidy(ctx)
		})
		return !errors.Is(err, lease.ErrHeld) && !errors.Is(err, lease.ErrLost), err
	})
}

func (f *Filter) exclusive(ctx context.Context, job func(context.Context) error) error {
	return lease.Exclusive(ctx, f.rdb, f.prefix+"build", job)
}

func (f *Filter) build(ctx context.Context, keys Keys, why string) error {
	for try := 1; ; try++ {
		began := time.Now()
		g, err := f.buildGeneration(ctx, keys)
		if errors.Is(err, errSuperseded) && try < buildTries {
			continue
		}
		if err != nil {
			return err
		}
		f.log.Info("built the bloom filter", "why", why, "keys", g.Found, "capacity", g.Capacity,
			"bytes", g.Shards*g.shardBytes(), "took", time.Since(began).Round(time.Millisecond))
		if g.Fixed && g.FoundRate > maxRateGrowth*g.Rate {
			f.log.Warn("the bloom filter is too small for its table; raise bloom.capacity or leave it out",
				"keys", g.Found, "capacity", g.Capacity, "rate", g.FoundRate)
		}
		if !g.undersized() || try >= buildTries {
			return nil
		}
		why = whyUndersized
	}
}

// buildGeneration announces a generation, fills it and switches to it.
func (f *Filter) buildGeneration(ctx context.Context, keys Keys) (*generation, error) {
	g, err := f.announce(ctx, keys)
	if err != nil {
		return nil, err
	}
	if err = f.fillAndSwitch(ctx, g, keys); err != nil {
		f.abandon(ctx, g)
		return nil, err
	}
	return g, nil
}

// announce sizes a generation and lists it, in place of any that a dead builder left.
func (f *Filter) announce(ctx context.Context, keys Keys) (*generation, error) {
	count, err := keys.Count(ctx)
	if err != nil {
		return nil, err
	}
	l, err := f.readList(ctx)
	if err != nil {
		return nil, err
	}
	g, err := newGeneration(f.opts, expectedKeys(l.Current, count))
	if err != nil {
		return nil, err
	}
	g.Counted = count
	if err := f.settle(ctx, l); err != nil {
		return nil, err
	}
	l, err = f.update(ctx, func(l *list) {
		if !l.Next.is(g.ID) {
			l.retire(&l.Next)
			l.Next, l.Untidy = &g, true
		}
	})
	if err != nil {
		return nil, err
	}
	if !l.Next.is(g.ID) {
		return nil, errSuperseded
	}
	return &g, f.purge(ctx, l)
}

// expectedKeys corrects the table's estimate by as much as the last one fell short.
func expectedKeys(last *generation, count uint64) uint64 {
	if last == nil || last.Found <= last.Counted {
		return count
	}
	if count > last.Counted {
		return max(count, last.Found)
	}
	return count + last.Found - last.Counted
}

func (f *Filter) fillAndSwitch(ctx context.Context, g *generation, keys Keys) error {
	c, walked, err := f.fill(ctx, g, allShards(g), keys)
	if err != nil {
		return err
	}
	g.Found, g.FoundRate, g.Built = c.distinct(g, walked), c.meanRate(), time.Now().UTC()
	l, err := f.update(ctx, func(l *list) {
		if l.Next.is(g.ID) {
			l.retire(&l.Current)
			l.Current, l.Next = g, nil
		}
	})
	if err != nil {
		return err
	}
	if !l.Current.is(g.ID) {
		return errSuperseded
	}
	return f.purge(ctx, l)
}

// abandon removes a generation that did not become current. If that fails, the next build does it.
func (f *Filter) abandon(ctx context.Context, g *generation) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	l, err := f.update(ctx, func(l *list) {
		if l.Next.is(g.ID) {
			l.retire(&l.Next)
		}
	})
	if err == nil && !l.Current.is(g.ID) {
		_ = f.unlinkShards(ctx, g)
		_ = f.purge(ctx, l)
	}
}
