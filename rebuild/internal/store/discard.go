package store

import (
	"context"
	_ "embed"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/lease"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

var (
	//go:embed discard.lua
	discardSource string
	discardScript = redis.NewScript(discardSource)
)

// Invalidate implements [write.Cache].
func (s *Rule) Invalidate(ctx context.Context, keys []string) (found int, err error) {
	locks := lease.Locks(keys)
	if s.drainAbove > int64(s.options.Members) {
		if !s.shards.OneSlot(ctx) {
			return s.unlinkOnOneServer(ctx, locks, keys)
		}
		if found, locks, keys = s.unlinkPairs(ctx, locks, keys); len(keys) == 0 {
			return found, nil
		}
	}
	// With shards, a redirection or a proxy could reorder one pipeline, and a load land between its two halves.
	// After an error the caller does both again.
	_, _, locksErr := s.unlink(ctx, cmdUnlink, locks, nil)
	if locksErr != nil && !outage.IsTrouble(locksErr) {
		return 0, locksErr
	}
	more, err := s.discard(ctx, keys)
	return found + more, worse(locksErr, err)
}

// Discard implements [write.Cache].
func (s *Rule) Discard(ctx context.Context, keys []string) error {
	_, err := s.discard(ctx, keys)
	return err
}

func (s *Rule) discard(ctx context.Context, keys []string) (found int, err error) {
	if s.drainAbove > int64(s.options.Members) {
		_, found, err = s.unlink(ctx, cmdUnlink, nil, keys)
		return found, err
	}
	var calls []keyspace.Call
	for chunk := range slices.Chunk(keys, s.perScript(ctx)) {
		calls = append(calls, keyspace.Call{Keys: chunk, Args: []any{s.options.Members}})
	}
	outcomes, found, err := s.run(ctx, discardScript, calls, 1)
	for i, outcome := range outcomes {
		if outcome == big {
			err = worse(err, keyspace.Blame(s.bin.SetAside(ctx, keys[i])))
		}
	}
	return found, err
}

// Collect removes the big collections whose deadline has come, and drains the bin unless another process is at it.
func (s *Store) Collect(ctx context.Context, drained func(members int)) error {
	collections := s.Rule(plan.Spec{Type: plan.Hash}, nil)
	err := s.deadlines.Expire(ctx, func(key string) error { return collections.Discard(ctx, []string{key}) })
	if err != nil {
		return err
	}
	if due, err := s.bin.Due(ctx); err != nil || len(due) == 0 {
		return err
	}
	err = lease.Exclusive(ctx, s.rdb, s.bin.Index(), func(ctx context.Context) error { return s.bin.Empty(ctx, drained) })
	if errors.Is(err, lease.ErrHeld) {
		return nil
	}
	return err
}

// Recover has Collect search for the bigkeys that were set aside in writes which Redis has lost.
func (s *Store) Recover(ctx context.Context) error { return s.bin.Recover(ctx) }
