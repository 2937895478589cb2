package cache

import (
	"context"
	_ "embed"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/lease"
	"github.com/rebuilder/rebuilder/internal/outage"
)

var (
	//go:embed acquire.lua
	acquireScript string
	//go:embed store.lua
	storeScript string
	//go:embed notfound.lua
	notFoundScript string
)

var errNewerLock = errors.New("cache: a lock has a format that this client does not know; upgrade the client")

// flight is one token: the leases taken with it, and the load made under them.
type flight struct {
	textCache *textCache
	token     string
	// holding has the keys whose lock may hold the token. A key's entry is false if
	// Redis failed, so that a command that takes the lock may still be on its way.
	holding map[string]bool
	ended   bool

	// Reads that join use the rest once done is closed.
	done   chan struct{}
	loaded map[string]bool
	texts  map[string]string
	err    error
}

func (s *textCache) newFlight() *flight {
	f := &flight{textCache: s, token: lease.NewToken(lease.Application), holding: map[string]bool{}, done: make(chan struct{})}
	s.flights.Store(f.token, f)
	return f
}

// acquire takes the locks that are free, and returns what each lock holds. It
// lets the caller queue a command after each.
func (f *flight) acquire(ctx context.Context, keys []string, then func(p redis.Pipeliner, i int)) ([]string, faults) {
	client := f.textCache.client
	var cmds []*redis.Cmd
	failed := client.pipeline(ctx, len(keys), func(p redis.Pipeliner, i int) {
		cmds = append(cmds, p.Eval(ctx, acquireScript, []string{lease.Lock(keys[i])}, f.token, client.lockTTL.Milliseconds()))
		then(p, i)
	})
	holders, newer := make([]string, len(keys)), false
	for i, cmd := range cmds {
		holders[i], _ = cmd.Text()
		err := failed.of(i)
		if unsure := isOutage(err) && !errors.Is(err, ErrUnavailable); unsure || holders[i] == f.token {
			f.holding[keys[i]] = !unsure
		}
		newer = newer || err == nil && unknownFormat(holders[i])
	}
	if newer {
		client.opts.Hooks.error(errNewerLock)
		return holders, faults{err: errNewerLock}
	}
	return holders, failed
}

func unknownFormat(holder string) bool {
	return holder != lease.NotFound && !strings.HasPrefix(holder, string(lease.Application)) && !strings.HasPrefix(holder, string(lease.Worker))
}

// loadAndStore loads keys whose leases the flight holds, and stores them.
func (f *flight) loadAndStore(ctx context.Context, keys []string, load loader) (map[string]string, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	texts, err := f.loadWatched(ctx, keys, load)
	if err == nil {
		f.store(ctx, keys, texts)
	}
	// One read's cancellation is not passed on to others. They try again.
	if err == nil || ended(ctx) == nil {
		f.loaded, f.texts, f.err = make(map[string]bool, len(keys)), texts, err
		for _, key := range keys {
			f.loaded[key] = true
		}
	}
	return texts, err
}

func (f *flight) loadWatched(ctx context.Context, keys []string, load loader) (map[string]string, error) {
	client := f.textCache.client
	defer lease.Watchdog(ctx, client.rdb, f.token, client.lockTTL, keys...)()
	return load(ctx, keys)
}

// cleanupTimeout bounds a store or a release, which go ahead even if the read was cancelled.
func cleanupTimeout(keys []string) time.Duration {
	return 3*time.Second + time.Duration(len(keys))*time.Millisecond
}

// store lands only where the lease still stands. A store that fails or is
// refused costs a later read a load, and is no concern of this one.
func (f *flight) store(ctx context.Context, keys []string, texts map[string]string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout(keys))
	defer cancel()
	s := f.textCache
	failed := s.client.pipeline(ctx, len(keys), func(p redis.Pipeliner, i int) {
		names := []string{lease.Lock(keys[i]), keys[i]}
		if text, found := texts[keys[i]]; found {
			p.Eval(ctx, storeScript, names, f.token, text, lease.Jitter(s.ttl, s.jitter).Milliseconds())
		} else {
			p.Eval(ctx, notFoundScript, names, f.token, lease.Jitter(s.notFoundTTL, s.jitter).Milliseconds())
		}
	})
	if failed.total() {
		keys = slices.Collect(maps.Keys(f.holding)) // It holds for the locks that were not loaded too.
	}
	for i, key := range keys {
		if err := failed.of(i); err == nil {
			delete(f.holding, key)
		} else {
			f.holding[key] = !isOutage(err)
		}
	}
}

// end frees the locks that are left, and wakes the reads that joined. It is
// deferred, so it follows a loader's panic too.
func (f *flight) end(ctx context.Context) {
	if f.ended {
		return
	}
	f.ended = true
	if len(f.holding) > 0 {
		f.release(ctx)
	}
	f.textCache.flights.Delete(f.token)
	close(f.done)
}

// release keeps trying in the background if Redis does not answer, since every
// reader of the keys would wait for the locks to expire.
func (f *flight) release(ctx context.Context) {
	client := f.textCache.client
	attempt := func(ctx context.Context, keys []string) error {
		ctx, cancel := context.WithTimeout(ctx, cleanupTimeout(keys))
		defer cancel()
		return client.call(ctx, func() error { return lease.Release(ctx, client.rdb, f.token, keys...) })
	}
	var sure, left []string
	for key, answered := range f.holding {
		if answered {
			sure = append(sure, key)
		} else {
			left = append(left, key)
		}
	}
	if len(sure) > 0 && attempt(context.WithoutCancel(ctx), sure) != nil {
		left = append(left, sure...)
	}
	if len(left) == 0 {
		return
	}
	client.detach(ctx, func(ctx context.Context) {
		for pauses := outage.NewBackoff(); outage.Sleep(ctx, pauses.NextBackOff()) == nil; {
			if attempt(ctx, left) == nil {
				return
			}
		}
	})
}
