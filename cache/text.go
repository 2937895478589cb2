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

// getMany is get for several keys. A cluster with a node down still yields the hits on the others.
func (s *textCache) getMany(ctx context.Context, keys []string) (hits map[string]string, usable bool, err error) {
	if len(keys) == 0 || !s.fresh(ctx) {
		return nil, false, nil
	}
	var gets []*redis.StringCmd
	err = s.client.pipeline(ctx, func(p redis.Pipeliner) {
		for _, key := range keys {
			gets = append(gets, p.Get(ctx, key))
		}
	})
	if err != nil && isWrongType(err) {
		return nil, false, s.wrongType("string", err)
	}
	hits = make(map[string]string, len(keys))
	for i, get := range gets {
		// After an error, a command that was never sent looks like an empty string.
		if get.Err() == nil && (err == nil || get.Val() != "") {
			hits[keys[i]] = get.Val()
		}
	}
	return hits, err == nil, nil
}
