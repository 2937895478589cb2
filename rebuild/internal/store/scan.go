package store

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// Scan hands visit each page of the names that match a pattern, perhaps among others. It goes on past an [outage.Trouble].
func (s *Store) Scan(ctx context.Context, pattern string, visit func(names []string) error) error {
	return s.scan(ctx, pattern, false, visit)
}

// ScanLocked is Scan for the keys that have a lock, whether or not they have a value.
func (s *Store) ScanLocked(ctx context.Context, pattern string, visit func(names []string) error) error {
	return s.scan(ctx, pattern, true, visit)
}

// ScanMaster is ScanLocked and then Scan, on only the master that has a slot.
func (s *Store) ScanMaster(ctx context.Context, slot int, pattern string, visit func(names []string) error) error {
	master, err := keyspace.MasterOf(ctx, s.rdb, keyspace.Tag(slot))
	for _, locks := range []bool{true, false} {
		if r := newRider(pattern, locks); err == nil {
			err = s.walk(ctx, master, r.pattern, func(page []string) error { return visit(r.choose(page)) })
		}
	}
	return err
}

// walk goes once through the keys of some masters. A key that moves between them can slip past, so where slots have moved meanwhile it goes again.
func (s *Store) walk(ctx context.Context, masters redis.UniversalClient, pattern string, visit func(page []string) error) error {
	var troubles outage.Troubles
	scan := func() error {
		return troubles.End(keyspace.Scan(ctx, masters, pattern, func(page []string) error {
			if err := troubles.Pass(visit(page)); err != nil {
				return err
			}
			return s.scans.Wait(ctx)
		}))
	}
	before := keyspace.ReadLayout(ctx, masters)
	if err := scan(); err != nil || before.StoodStill(keyspace.ReadLayout(ctx, masters)) {
		return err
	}
	return scan()
}

// Estimate returns about how many keys of a rule are in Redis. SCAN goes
// in the order of a hash, so the first page of each master is a fair sample.
func (s *Store) Estimate(ctx context.Context, rule *plan.Rule) (keys int64) {
	masters, _ := keyspace.Masters(ctx, s.rdb) // After any failure, only the progress bar is missing.
	for _, master := range masters {
		page, _ := master.Scan(ctx, 0, "", 1000).Val()
		if owned, _ := plan.Divide(page, rule.Owns); len(owned) > 0 {
			keys += master.DBSize(ctx).Val() * int64(len(owned)) / int64(len(page))
		}
	}
	return keys
}
