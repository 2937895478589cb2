package state

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/consistency"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestTheSampleOfCommitsIsStoredAsTheManualSays(t *testing.T) {
	rdb, ctx := testenv.Redis(t).Client, t.Context()
	store, key := New(rdb, "shop"), "rebuilder:shop:consistency"
	counts, _, err := store.Consistency(ctx)
	require.NoError(t, err)
	assert.Zero(t, counts)
	assert.Zero(t, rdb.Exists(ctx, key).Val())

	earlier := millis(rdb.Time(ctx).Val().Add(-3 * time.Minute))
	stored := map[string]string{"v": "1", "previous:since": earlier, "previous:resolution": "1000", "previous:4": "\x00\x00\x00\x07\xff\x00\xfe\x80", "later": "kept"}
	require.NoError(t, rdb.HSet(ctx, key, stored).Err())
	require.NoError(t, store.UpdateWindow(ctx, func(w *consistency.Window, now time.Time) {
		w.Current.Since, w.Current.Sets[0] = now, consistency.Set{7, 8}
		stored["current:since"], stored["current:0"] = millis(now), "\x00\x00\x00\x07\x00\x00\x00\x08"
	}))
	assert.Equal(t, stored, rdb.HGetAll(ctx, key).Val())
	assert.Positive(t, rdb.PTTL(ctx, key).Val())
	counts, period, err := store.Consistency(ctx)
	require.NoError(t, err)
	assert.Equal(t, consistency.Counts{Commits: 3, Samples: 3, Late: [4]int64{2, 2, 2, 2}, Resolution: time.Second}, counts)
	assert.GreaterOrEqual(t, period, 3*time.Minute)

	require.NoError(t, rdb.HSet(ctx, key, "v", 2).Err())
	require.ErrorIs(t, store.UpdateWindow(ctx, func(*consistency.Window, time.Time) { t.Error("a newer format was opened") }), ErrNewerFormat)
}
