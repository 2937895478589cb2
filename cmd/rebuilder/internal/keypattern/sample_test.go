package keypattern_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/keypattern"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestASampleIsBoundedPacedAndLeavesOutOwnKeys(t *testing.T) {
	rdb := testenv.Redis(t).Client
	pairs := []string{"rebuilder:shop:state", "v", "mutex:key:{1}:item:1", "v"}
	for i := range 1500 {
		pairs = append(pairs, fmt.Sprint("item:", i), "v")
	}
	require.NoError(t, rdb.MSet(t.Context(), pairs).Err())

	whole, err := keypattern.TakeSample(t.Context(), rdb, len(pairs)/2, 0)
	require.NoError(t, err)
	assert.True(t, whole.Complete)
	assert.Len(t, whole.Keys, 1500)

	part, err := keypattern.TakeSample(t.Context(), rdb, 100, 0)
	require.NoError(t, err)
	assert.False(t, part.Complete)
	assert.InDelta(t, 99, len(part.Keys), 1)

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err = keypattern.TakeSample(ctx, rdb, keypattern.DefaultSampleSize, 1)
	assert.ErrorContains(t, err, "deadline", "the second page is not due in time")
}
