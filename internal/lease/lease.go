// Package lease is the lock that whoever stores a value must hold: taken before
// the SELECT, and checked by the script that stores. The worker and the client
// take it and store under it with their own scripts; this package has what they share.
//
// A lock's value is its holder's token, or [NotFound]. Removing the lock
// therefore revokes a load under way and clears a cached "not found" at once.
package lease

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	mathrand "math/rand/v2"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/outage"
)

// TTL is how long a lock lasts unless it is renewed.
const TTL = 30 * time.Second

// Holder begins a token. It gives the lock's format version and says who holds it.
type Holder string

// The holders of a lock.
const (
	Application Holder = "1a:"
	Worker      Holder = "1w:"
)

// NotFound is the value of a lock whose load found no row.
const NotFound = "1n"

var (
	//go:embed acquire.lua
	acquireScript string
	//go:embed renew.lua
	renewScript string
	//go:embed release.lua
	releaseScript string
)

// Lock names the lock of a key. It is in the key's cluster slot.
func Lock(key string) string {
	var room [128]byte
	return string(append(appendLockStart(room[:0], key), key...))
}

// Locks is [Lock] for many keys. The names share their memory.
func Locks(keys []string) []string {
	var (
		all   strings.Builder
		room  [32]byte
		bytes int
	)
	for _, key := range keys {
		bytes += len(keyspace.LockPrefix+"{123456}:") + len(key)
	}
	all.Grow(bytes)
	locks := make([]string, len(keys))
	for i, key := range keys {
		start := all.Len()
		all.Write(appendLockStart(room[:0], key))
		all.WriteString(key)
		locks[i] = all.String()[start:]
	}
	return locks
}

// appendLockStart appends what comes before a key in the name of its lock.
func appendLockStart(to []byte, key string) []byte {
	return append(keyspace.AppendTag(append(to, keyspace.LockPrefix+"{"...), keyspace.Slot(key)), "}:"...)
}

// Pattern turns a glob pattern for keys into one for their locks.
func Pattern(keys string) string { return keyspace.LockPrefix + "{*}:" + keys }

// KeyOf returns the key that a lock guards.
func KeyOf(lock string) (key string, ok bool) {
	_, key, _ = strings.Cut(lock, "}:")
	return key, Lock(key) == lock
}

// NewToken returns a token for one load.
func NewToken(holder Holder) string { return string(holder) + rand.Text() }

// Jitter draws a TTL evenly from ttl ± fraction, and at least a millisecond.
// Zero, which stands for no TTL, stays zero.
func Jitter(ttl time.Duration, fraction float64) time.Duration {
	if ttl == 0 {
		return 0
	}
	return max(time.Millisecond, time.Duration(float64(ttl)*(1+fraction*(2*mathrand.Float64()-1))))
}

// Acquire takes a key's lock if it is free, or extends it if token holds it. The reply is what the lock then holds.
func Acquire(ctx context.Context, rdb redis.Cmdable, token string, ttl time.Duration, key string) *redis.Cmd {
	return rdb.Eval(ctx, acquireScript, []string{Lock(key)}, token, ttl.Milliseconds())
}

// Release frees the locks of those keys that token still holds.
func Release(ctx context.Context, rdb redis.Cmdable, token string, keys ...string) error {
	return onLocks(ctx, rdb, releaseScript, keys, token)
}

func onLocks(ctx context.Context, rdb redis.Cmdable, script string, keys []string, args ...any) error {
	_, err := rdb.Pipelined(ctx, func(p redis.Pipeliner) error {
		for _, key := range keys {
			p.Eval(ctx, script, []string{Lock(key)}, args...)
		}
		return nil
	})
	return err
}

// Watchdog renews the locks of keys for ttl, three times in each ttl, until stop is called.
// A failed renewal is left alone: a lost lock only means that the store is refused.
func Watchdog(ctx context.Context, rdb redis.Cmdable, token string, ttl time.Duration, keys ...string) (stop func()) {
	return outage.Tick(ctx, ttl/3, func(ctx context.Context) { _ = onLocks(ctx, rdb, renewScript, keys, token, ttl.Milliseconds()) })
}

// JobTTL is how long a job's lock outlives a holder that crashed.
const JobTTL = 5 * time.Second

// ErrHeld is returned by Exclusive when another process has the job.
var ErrHeld = errors.New("another process holds the lock")

// ErrLost is returned by Exclusive when the job's lock expired or was evicted.
var ErrLost = errors.New("the job lost its lock")

// Exclusive runs a job under the lock of key, which names the job. The job's
// context ends if the lock is lost. A frozen process can still overlap with its
// successor, so the lock limits load and must not be relied on for correctness.
func Exclusive(ctx context.Context, rdb redis.Cmdable, key string, job func(context.Context) error) error {
	token := NewToken(Worker)
	holder, err := Acquire(ctx, rdb, token, JobTTL, key).Text()
	if err != nil {
		return err
	}
	if holder != token {
		return ErrHeld
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = Release(ctx, rdb, token, key) // Otherwise it expires.
	}()

	jobCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer outage.Tick(ctx, JobTTL/5, func(ctx context.Context) {
		// Acquiring, not renewing: an evicted lock that nobody else took is taken again.
		if holder, err := Acquire(ctx, rdb, token, JobTTL, key).Text(); err == nil && holder != token {
			cancel(ErrLost)
		}
	})()
	if err = job(jobCtx); err != nil && errors.Is(context.Cause(jobCtx), ErrLost) {
		return ErrLost
	}
	return err
}
