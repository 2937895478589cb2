package cache

import (
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/lease"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// checkInvalidateBeforeTheBreakerOpens leaves a call waiting for the frozen master.
func (s *outageScene) checkInvalidateBeforeTheBreakerOpens(t *testing.T, a *clusterApp) <-chan error {
	require.NotEmpty(t, a.stored(s.live[0]))
	done := make(chan error, 1)
	go func() { done <- a.Invalidate(t.Context(), s.dead[3], s.live[0]) }()
	testenv.Eventually(t, "a live master's key to go while another master is silent", func() bool { return a.stored(s.live[0]) == "" })
	return done
}

// checkOutage needs the victim's breaker to be open.
func (s *outageScene) checkOutage(t *testing.T, a *clusterApp) {
	a.failures.Store(0)
	s.checkGetMany(t, a)
	s.checkInvalidate(t, a)
	s.checkHash(t, a)
	s.checkRefresh(t, a)
	s.checkOwnKeys(t, a)
	assert.Zero(t, a.failures.Load(), "nothing is sent to the master that is down")
	assert.True(t, a.told(true))
}

func (s *outageScene) checkGetMany(t *testing.T, a *clusterApp) {
	all, half := slices.Concat(s.live, s.dead), len(s.live)/2
	for i, key := range s.live {
		if a.revokeAsService(key); i < half {
			require.NoError(t, a.rdb.Set(t.Context(), key, "value of "+key, 0).Err())
		}
	}
	clear(a.outcomes)
	values, err := a.GetMany(t.Context(), all, givesKeys)
	require.NoError(t, err)
	want, _ := givesKeys(t.Context(), all)
	assert.Equal(t, want, values)
	assert.Equal(t, map[Outcome]int{Hit: half, Loaded: len(s.live) - half, Direct: len(s.dead)}, a.outcomes)
	for _, key := range s.live {
		require.Equal(t, want[key], a.stored(key))
	}
}

func (s *outageScene) checkInvalidate(t *testing.T, a *clusterApp) {
	a.revokeAsService(s.live[1])
	finish := a.hold(t.Context(), s.live[1], gives("old"))
	require.ErrorIs(t, a.Invalidate(t.Context(), slices.Concat(s.dead, s.live)...), ErrUnavailable)
	finish()
	for _, key := range s.live {
		require.Empty(t, a.stored(key)+a.stored(lease.Lock(key)))
	}

	// The limit on direct loads costs the other masters' keys nothing.
	finish = a.hold(t.Context(), s.dead[0], gives("v"))
	values, err := a.GetMany(t.Context(), slices.Concat(s.dead, s.live), givesKeys)
	finish()
	require.ErrorIs(t, err, ErrOverloaded)
	assert.Len(t, values, len(s.live))
}

func (s *outageScene) checkHash(t *testing.T, a *clusterApp) {
	h, err := NewHash(a.client, HashOptions{Split: 12})
	require.NoError(t, err)
	var lost []string
	fields := keyRange(0, 60)
	for _, field := range fields {
		if part := h.part("stock", field); s.masterOf(part) == s.victim {
			lost = append(lost, field)
		} else {
			require.NoError(t, a.rdb.HSet(t.Context(), part, field, "value of "+field).Err())
		}
	}
	values, err := h.Fields(t.Context(), "stock", fields, func(ctx context.Context, fields []string) (map[string]string, error) {
		assert.ElementsMatch(t, lost, fields)
		return givesKeys(ctx, fields)
	})
	require.NoError(t, err)
	want, _ := givesKeys(t.Context(), fields)
	assert.Equal(t, want, values)
	_, err = walked(t.Context(), h, "stock")
	require.ErrorIs(t, err, ErrUnavailable)

	key := "{" + s.live[0] + "}:hash"
	h, want = newHash(t, a.app, 2, key, fields)
	values, err = walked(t.Context(), h, key)
	require.NoError(t, err)
	assert.Equal(t, want, values)
}

func (s *outageScene) checkRefresh(t *testing.T, a *clusterApp) {
	c, err := New(a.client, Values[string]{Codec: Verbatim{}, RefreshAhead: 30 * time.Minute})
	require.NoError(t, err)
	key := s.live[2]
	require.NoError(t, a.rdb.Set(t.Context(), key, "old", 20*time.Minute).Err())
	c.refresh(t.Context(), []string{s.dead[0], key}, c.loadMany(givesKeys))
	testenv.Eventually(t, "the refresh", func() bool { return a.stored(key) == "value of "+key })
}

// checkOwnKeys puts a shard of the filter, a caller's count and a watermark on the master that is down.
func (s *outageScene) checkOwnKeys(t *testing.T, a *clusterApp) {
	ctx := WithCaller(t.Context(), s.onVictim(a.client.missesKey))
	clear(a.outcomes)
	for _, key := range keyRange(1000, 90) {
		if s.masterOf(key) != s.victim {
			a.revokeAsService(key)
			_, err := a.Get(ctx, key, fails(ErrNotFound))
			require.ErrorIs(t, err, ErrNotFound)
		}
	}
	assert.ElementsMatch(t, []Outcome{Filtered, Loaded}, slices.Collect(maps.Keys(a.outcomes)), "only the live shards deny")

	rule := s.onVictim(func(name string) string { return keyspace.RuleState("shop", name) })
	bounded, err := New(a.client, Values[string]{Codec: Verbatim{}, Rule: Rule{Name: rule, MaxStaleness: time.Hour}})
	require.NoError(t, err)
	value, err := bounded.Get(ctx, s.live[0], gives("direct"))
	require.NoError(t, err)
	assert.Equal(t, "direct", value)
}
