package store

import (
	"context"
	_ "embed"
	"math"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/lease"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

var (
	//go:embed claim.lua
	claimSource string
	claimScript = redis.NewScript(claimSource)
)

// Claim implements [write.Cache].
func (s *Rule) Claim(ctx context.Context, c write.Claim, keys []string) ([]write.Outcome, int, error) {
	args := []any{
		c.Token, lease.TTL.Milliseconds(), string(c.Want), math.Ceil(c.HotWithin.Seconds()), string(c.Conflict),
		s.kind, c.PatchAbove, s.drainAbove,
	}
	namesEach := 2
	if c.Want == write.WantAll && c.PatchAbove < 0 && !c.Tallied {
		namesEach = 1 // Nothing depends on the keys, so only their locks are sent.
	}
	var calls []keyspace.Call
	for chunk := range slices.Chunk(keys, s.perScript(ctx)) {
		calls = append(calls, keyspace.Call{Keys: withLocks(chunk)[:namesEach*len(chunk)], Args: append(slices.Clip(args), len(chunk))})
	}
	outcomes, found, err := s.run(ctx, claimScript, calls, namesEach)
	for i, outcome := range outcomes {
		if outcome != big {
			continue
		}
		outcomes[i] = write.Deleted
		if asideErr := s.bin.SetAside(ctx, keys[i]); asideErr != nil {
			outcomes[i], err = write.Refused, asideErr
		}
	}
	return outcomes, found, err
}

// withLocks returns the locks of keys, and then the keys.
func withLocks(keys []string) []string { return append(lease.Locks(keys), keys...) }

// Renew implements [write.Cache].
func (s *Store) Renew(ctx context.Context, token string, keys []string) (stop func()) {
	return lease.Watchdog(ctx, s.rdb, token, lease.TTL, keys...)
}

// Release implements [write.Cache]. Otherwise the locks would keep applications waiting until they expire.
func (s *Store) Release(ctx context.Context, token string, keys []string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = lease.Release(ctx, s.rdb, token, keys...)
}
