package store

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/lease"
	"github.com/rebuilder/rebuilder/internal/localserver"
	"github.com/rebuilder/rebuilder/internal/testenv"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

func stringFixture(t *testing.T, rdb redis.UniversalClient) fixture {
	f := newFixture(t, rdb)
	f.Rule = f.Store.Rule(plan.Spec{Type: plan.String}, nil)
	return f
}

// A batch has short cuts for keys that are all alike, and takes its locks by one command where it may.
func TestABatchIsClaimedAsItsKeysWouldBeOneByOne(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) *redis.Client{
		"the suite's Redis": func(t *testing.T) *redis.Client { return testenv.StartRedis(t).Client },
		"the oldest":        func(t *testing.T) *redis.Client { return testenv.StartRedisVersion(t, localserver.OldestRedis).Client },
		"the manual's ACL": func(t *testing.T) *redis.Client {
			rdb := testenv.StartRedis(t).Client
			require.NoError(t, rdb.Do(t.Context(), "ACL", "SETUSER", "default", "-@string", "+get", "+mget", "+set").Err())
			return rdb
		},
	} {
		t.Run(name, func(t *testing.T) {
			rdb := start(t)
			f, random := stringFixture(t, rdb), rand.New(rand.NewPCG(1, 2))
			for round := range 60 {
				f.claimBothWays(random, fmt.Sprint(round))
			}
			assert.Empty(t, must(rdb.ACLLog(t.Context(), 10).Result()), "no refused command was tried")
		})
	}
}

func (f fixture) claimBothWays(random *rand.Rand, prefix string) {
	ctx := f.Context()
	c := write.Claim{
		Token: "1w:ours", PatchAbove: -1, Tallied: random.IntN(2) == 0,
		Want:     []write.Want{write.WantAll, write.WantCached, write.WantMissing}[random.IntN(3)],
		Conflict: []write.Conflict{write.Wait, write.Steal, write.Spare}[random.IntN(3)],
	}
	cachedShare, heldShare := float64(random.IntN(3))/2, float64(random.IntN(2))/2
	var batch, singles []string
	cached := 0
	for i := range 4 {
		batch, singles = append(batch, fmt.Sprint(prefix, ":batch:", i)), append(singles, fmt.Sprint(prefix, ":single:", i))
		if random.Float64() < cachedShare {
			f.rdb.Set(ctx, batch[i], "old", 0)
			f.rdb.Set(ctx, singles[i], "old", 0)
			cached++
		}
		if holder := []string{"1a:x", "1w:x", lease.NotFound, c.Token}[random.IntN(4)]; random.Float64() < heldShare {
			f.rdb.Set(ctx, lease.Lock(batch[i]), holder, time.Hour)
			f.rdb.Set(ctx, lease.Lock(singles[i]), holder, time.Hour)
		}
	}
	outcomes, found, err := f.Claim(ctx, c, batch)
	require.NoError(f, err)
	if c.Tallied {
		assert.Equal(f, cached, found)
	}
	c.Tallied, c.PatchAbove = true, bigMembers
	for i, key := range batch {
		alone, _, err := f.Claim(ctx, c, singles[i:i+1])
		require.NoError(f, err)
		f.is(key, outcomes[i], alone[0])
		holder := f.rdb.Get(ctx, lease.Lock(key)).Val()
		assert.Equal(f, f.rdb.Get(ctx, lease.Lock(singles[i])).Val(), holder, key)
		assert.Equal(f, f.rdb.Get(ctx, singles[i]).Val(), f.rdb.Get(ctx, key).Val(), key)
		if ttl := f.rdb.PTTL(ctx, lease.Lock(key)).Val(); outcomes[i] == write.Load {
			assert.True(f, holder == c.Token && ttl > 0 && ttl <= lease.TTL, "the lock of %s holds %q for %v", key, holder, ttl)
		}
	}
}

func TestEachStringOfABatchIsStoredUnderItsOwnLease(t *testing.T) {
	everywhere(t, func(f fixture) {
		ctx := f.Context()
		f = stringFixture(f.T, f.rdb)
		values := []write.Value{
			{Key: "new", Items: []string{"a"}, TTL: time.Hour},
			{Key: "revoked", Items: []string{"b"}},
			{Key: "no row"},
			{Key: "empty", Items: []string{""}},
			{Key: "was a set", Items: []string{"c"}},
			{Key: "was big", Items: []string{"d"}},
		}
		keys := plan.Map(values, func(v write.Value) string { return v.Key })
		f.rdb.SAdd(ctx, "was a set", "x")
		for _, key := range []string{"revoked", "no row", "empty", "was big"} {
			f.rdb.Set(ctx, key, strings.Repeat("o", len(key)*15), time.Minute)
		}
		_, _, err := f.Claim(ctx, write.Claim{Token: "1w:ours", Want: write.WantAll, Conflict: write.Wait, PatchAbove: -1}, keys)
		require.NoError(f, err)
		f.rdb.Set(ctx, lease.Lock("revoked"), "1w:theirs", 0)

		assert.Equal(f, []write.Outcome("srdsss"), must(f.Put(ctx, "1w:ours", values)))
		assert.Equal(f, []string{"a", strings.Repeat("o", 105), "", "", "c", "d"}, plan.Map(keys, func(key string) string { return f.rdb.Get(ctx, key).Val() }))
		assert.ElementsMatch(f, []string{"new", "revoked", lease.Lock("revoked"), "empty", "was a set", "was big"}, f.keys())
		assert.Greater(f, f.rdb.TTL(ctx, "new").Val(), 50*time.Minute)
		assert.EqualValues(f, -1, f.rdb.TTL(ctx, "empty").Val())
	})
}
