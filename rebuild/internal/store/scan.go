package store

import (
	"context"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/lease"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// Scan hands visit each page of the names that match a pattern. A key that moves between
// masters can slip past one scan, so where slots have moved meanwhile it scans again.
func (s *Store) Scan(ctx context.Context, pattern string, visit func(names []string) error) error {
	scan := func() error {
		return keyspace.Scan(ctx, s.rdb, pattern, func(page []string) error {
			if err := visit(page); err != nil {
				return err
			}
			return s.scans.Wait(ctx)
		})
	}
	before := keyspace.ReadLayout(ctx, s.rdb)
	if err := scan(); err != nil || before.StoodStill(keyspace.ReadLayout(ctx, s.rdb)) {
		return err
	}
	return scan()
}

// ScanLocked is Scan for the keys that have a lock, whether or not they have a value.
func (s *Store) ScanLocked(ctx context.Context, pattern string, visit func(names []string) error) error {
	return s.Scan(ctx, lease.Pattern(pattern), func(locks []string) error {
		var names []string
		for _, lock := range locks {
			if name, ok := lease.KeyOf(lock); ok {
				names = append(names, name)
			}
		}
		return visit(names)
	})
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
