package cache

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/redis/go-redis/v9"
)

const (
	// sampleEvery is how many hits there are for each that looks at its key's TTL.
	sampleEvery = 16
	// maxRefreshes bounds a client's refreshes at once. Any more are passed over.
	maxRefreshes = 8
)

func (s *textCache) sampled() bool { return s.refreshAhead > 0 && rand.N(sampleEvery) == 0 }

// refresh reloads, in the background, those of the keys that are about to expire.
func (s *textCache) refresh(ctx context.Context, keys []string, load loader) {
	if len(keys) == 0 || !s.client.refreshes.TryAcquire(1) {
		return
	}
	s.client.detach(ctx, func(ctx context.Context) {
		defer s.client.refreshes.Release(1)
		defer func() {
			// No caller is left to recover it, as an HTTP server would have.
			if p := recover(); p != nil {
				s.client.opts.Hooks.error(fmt.Errorf("cache: the loader panicked in a refresh: %v", p))
			}
		}()
		if due := s.expiring(ctx, keys); len(due) > 0 {
			s.reload(ctx, due, load)
		}
	})
}

func (s *textCache) expiring(ctx context.Context, keys []string) (due []string) {
	ttls := make([]*redis.DurationCmd, len(keys))
	failed := s.client.pipeline(ctx, len(keys), func(p redis.Pipeliner, i int) { ttls[i] = p.PTTL(ctx, keys[i]) })
	for i, key := range keys {
		if failed.of(i) == nil && s.due(ttls[i]) {
			due = append(due, key)
		}
	}
	return due
}

func (s *textCache) due(ttl *redis.DurationCmd) bool {
	return ttl.Val() >= 0 && ttl.Val() < s.refreshAhead
}

// reload looks at the TTLs again under the lease, since another read may have just refreshed.
func (s *textCache) reload(ctx context.Context, keys []string, load loader) {
	f := s.newFlight()
	defer f.end(ctx)
	ttls := make([]*redis.DurationCmd, len(keys))
	holders, failed := f.acquire(ctx, keys, func(p redis.Pipeliner, i int) { ttls[i] = p.PTTL(ctx, keys[i]) })
	var won []string
	for i, key := range keys {
		if failed.of(i) == nil && holders[i] == f.token && s.due(ttls[i]) {
			won = append(won, key)
		}
	}
	_, _ = f.loadAndStore(ctx, won, load) // Hooks.Load has the error, and the old value stays.
}
