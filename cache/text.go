package cache

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// textCache is a Cache without its type: it deals in the text that Redis holds.
type textCache struct {
	*rule
	lifetimes
	flights sync.Map // token to *flight
}

// lifetimes says how long things are kept. A zero ttl is for ever; the others are off at zero.
type lifetimes struct {
	ttl, notFoundTTL, refreshAhead time.Duration
	jitter                         float64
}

// loader returns the text of those keys that have a row.
type loader func(ctx context.Context, keys []string) (map[string]string, error)

// get is a read's first look. Redis is not usable if it fails or is too stale.
func (s *textCache) get(ctx context.Context, key string) (text string, hit, usable bool, err error) {
	if !s.fresh(ctx) {
		return "", false, false, nil
	}
	err = s.client.call(ctx, func() (err error) {
		text, err = s.client.rdb.Get(ctx, key).Result()
		hit = err == nil
		return err
	})
	if err != nil && isWrongType(err) {
		return "", false, false, s.wrongType("string", err)
	}
	return text, hit, err == nil, nil
}

// getMany is get for several keys. It returns as lost those for which Redis is not usable.
func (s *textCache) getMany(ctx context.Context, keys []string) (hits map[string]string, lost []string, err error) {
	if len(keys) == 0 || !s.fresh(ctx) {
		return nil, keys, nil
	}
	gets := make([]*redis.StringCmd, len(keys))
	failed := s.client.pipeline(ctx, len(keys), func(p redis.Pipeliner, i int) { gets[i] = p.Get(ctx, keys[i]) })
	if failed.err != nil && isWrongType(failed.err) {
		return nil, nil, s.wrongType("string", failed.err)
	}
	hits = make(map[string]string, len(keys))
	for i, get := range gets {
		// After an error, a command that was never sent looks like an empty string.
		if get != nil && get.Err() == nil && (failed.of(i) == nil || get.Val() != "") {
			hits[keys[i]] = get.Val()
		} else if failed.of(i) != nil {
			lost = append(lost, keys[i])
		}
	}
	return hits, lost, nil
}
