package lease

import (
	"context"
	"flag"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	testenv.Main(m)
}

func TestALockIsInItsKeysSlotAndNamesIt(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		key := string(rapid.SliceOf(rapid.SampledFrom([]byte("a{}:\n\xff"))).Draw(t, "key"))
		require.Equal(t, keyspace.Slot(key), keyspace.Slot(Lock(key)))
		named, ok := KeyOf(Lock(key))
		require.True(t, ok)
		require.Equal(t, key, named)
	})
}

func TestLocksAndTokensOfFormat1(t *testing.T) {
	t.Parallel()
	key, ok := KeyOf("mutex:key:{6419}:shop:product:7")
	assert.True(t, ok)
	assert.Equal(t, "shop:product:7", key)
	for _, foreign := range []string{"mutex:key:shop:product:7", "mutex:key:{1}:shop:product:7", ""} {
		_, ok := KeyOf(foreign)
		assert.False(t, ok, foreign)
	}
	assert.True(t, strings.HasPrefix(NewToken(Application), "1a:"))
	assert.True(t, strings.HasPrefix(NewToken(Worker), "1w:"))
	assert.NotEqual(t, NewToken(Worker), NewToken(Worker))
	assert.Equal(t, "1n", NotFound)
}

func TestPatternFindsTheLocksOfMatchingKeys(t *testing.T) {
	t.Parallel()
	rdb := testenv.Redis(t).Client
	require.NoError(t, rdb.MSet(t.Context(), Lock("item:1"), "", Lock("other:1"), "", "item:2", "").Err())
	locks, _, err := rdb.Scan(t.Context(), 0, Pattern("item:*"), 100).Result()
	require.NoError(t, err)
	assert.Equal(t, []string{Lock("item:1")}, locks)
}

func TestJitterCoversItsRangeAndKeepsZero(t *testing.T) {
	t.Parallel()
	low, high := time.Hour, time.Duration(0)
	for range 2000 {
		ttl := Jitter(100*time.Second, 0.1)
		low, high = min(low, ttl), max(high, ttl)
	}
	assert.InDelta(t, 90.5, low.Seconds(), 0.5)
	assert.InDelta(t, 109.5, high.Seconds(), 0.5)
	assert.Equal(t, time.Minute, Jitter(time.Minute, 0))
	assert.Zero(t, Jitter(0, 0.1))
	assert.Equal(t, time.Millisecond, Jitter(time.Nanosecond, 0.1))
}

func TestOnlyItsHolderRenewsOrReleasesALock(t *testing.T) {
	t.Parallel()
	rdb, ctx := testenv.Redis(t).Client, t.Context()
	require.NoError(t, rdb.MSet(ctx, Lock("theirs"), "1a:other", Lock("ours"), "1a:us").Err())
	keys := []string{"theirs", "revoked", "ours"}

	stop := Watchdog(ctx, rdb, "1a:us", 3*time.Second, keys...)
	testenv.Eventually(t, "a renewal", func() bool { return rdb.PTTL(ctx, Lock("ours")).Val() > 0 })
	stop()
	assert.EqualValues(t, -1, rdb.PTTL(ctx, Lock("theirs")).Val())

	require.NoError(t, Release(ctx, rdb, "1a:us", keys...))
	assert.Equal(t, []any{"1a:other", nil, nil}, rdb.MGet(ctx, Lock("theirs"), Lock("revoked"), Lock("ours")).Val())
}

func TestAJobRunsAloneAndFreesItsLockEvenOnAFullRedis(t *testing.T) {
	t.Parallel()
	rdb := testenv.StartRedis(t, "--maxmemory", "1").Client
	for range 2 {
		ctx, cancel := context.WithCancel(t.Context())
		assert.Equal(t, io.EOF, Exclusive(ctx, rdb, "job", func(ctx context.Context) error {
			assert.ErrorIs(t, Exclusive(ctx, rdb, "job", func(context.Context) error { return nil }), ErrHeld)
			assert.NoError(t, Exclusive(ctx, rdb, "other job", func(context.Context) error { return nil }))
			cancel()
			return io.EOF
		}))
		cancel()
	}
}

func TestAJobTakesAnEvictedLockAgainButEndsIfAnotherHasIt(t *testing.T) {
	t.Parallel()
	rdb, lock := testenv.Redis(t).Client, Lock("job")
	err := Exclusive(t.Context(), rdb, "job", func(ctx context.Context) error {
		require.NoError(t, rdb.Unlink(ctx, lock).Err())
		testenv.Eventually(t, "the lock to be back", func() bool { return rdb.PTTL(ctx, lock).Val() > 0 })
		require.NoError(t, rdb.Set(t.Context(), lock, "1w:successor", 0).Err())
		<-ctx.Done()
		return ctx.Err()
	})
	assert.ErrorIs(t, err, ErrLost)
	assert.Equal(t, "1w:successor", rdb.Get(t.Context(), lock).Val())
}

func TestLocksAreNamedAlikeOneByOneAndTogether(t *testing.T) {
	keys := []string{"", "a", "a}b{", "{tag}:1", strings.Repeat("long", 100)}
	for i, lock := range Locks(keys) {
		if lock != Lock(keys[i]) {
			t.Errorf("the lock of %q is %q, want %q", keys[i], lock, Lock(keys[i]))
		}
	}
}
