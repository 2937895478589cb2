package store

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// WarnUnlessHotWorks says so if Redis cannot tell which keys are hot. It asks about a key that need not exist.
func (s *Store) WarnUnlessHotWorks(ctx context.Context, log *slog.Logger) {
	key, pipe := keyspace.Prefix(s.options.Name)+"probe", s.rdb.Pipeline()
	idle, frequency, noTouch := pipe.ObjectIdleTime(ctx, key), pipe.ObjectFreq(ctx, key), pipe.Do(ctx, "CLIENT", "NO-TOUCH", "ON")
	_, _ = pipe.Exec(ctx)
	refused := func(cmd redis.Cmder) bool {
		return redis.HasErrorPrefix(cmd.Err(), "") && !errors.Is(cmd.Err(), redis.Nil)
	}
	switch {
	case refused(idle) && refused(frequency):
		log.Warn("Redis does not tell when a key was last read, so rebuild: hot acts as rebuild: cached", "error", idle.Err())
	case refused(noTouch):
		log.Warn("Redis counts rebuilder's own writes as reads, so under rebuild: hot a key that keeps changing stays cached; that needs CLIENT NO-TOUCH, from Redis 7.2")
	}
}

// Presence is what a claim would find of a key.
type Presence struct {
	// Wanted says that the key is cached and, under a hot rule, is being read.
	Cached, Wanted bool
}

// Peek finds what claim.lua would, and must agree with it. It writes nothing.
func (s *Store) Peek(ctx context.Context, spec plan.Spec, keys []plan.Key) ([]Presence, error) {
	const newKey = 5
	pipe := s.rdb.Pipeline()
	exists, idle, frequency := make([]*redis.IntCmd, len(keys)), make([]*redis.DurationCmd, len(keys)), make([]*redis.IntCmd, len(keys))
	for i, k := range keys {
		if exists[i] = pipe.Exists(ctx, k.Name); spec.Rebuild == plan.Hot {
			idle[i], frequency[i] = pipe.ObjectIdleTime(ctx, k.Name), pipe.ObjectFreq(ctx, k.Name)
		}
	}
	_, _ = pipe.Exec(ctx) // Each reply has its own error.
	found := make([]Presence, len(keys))
	for i := range keys {
		if err := exists[i].Err(); err != nil {
			return nil, err
		}
		switch p := &found[i]; {
		case exists[i].Val() == 0:
		case idle[i] == nil:
			*p = Presence{true, true}
		case idle[i].Err() == nil:
			*p = Presence{true, idle[i].Val() < spec.HotWithin+time.Second}
		default:
			*p = Presence{true, frequency[i].Err() != nil && !errors.Is(frequency[i].Err(), redis.Nil) || frequency[i].Val() > newKey}
		}
	}
	return found, nil
}
