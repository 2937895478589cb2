package cache

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/lease"
)

func newHash(t *testing.T, a *app, split int, key string, fields []string) (*Hash, map[string]string) {
	h, err := NewHash(a.client, HashOptions{Rule: a.config, Split: split})
	require.NoError(t, err)
	values, _ := givesKeys(t.Context(), fields)
	p := a.rdb.Pipeline()
	for field, value := range values {
		p.HSet(t.Context(), h.part(key, field), field, value)
	}
	_, err = p.Exec(t.Context())
	require.NoError(t, err)
	return h, values
}

func noFields(context.Context, []string) (map[string]string, error) {
	return nil, errors.New("the loader was called")
}

func walked(ctx context.Context, h *Hash, key string) (map[string]string, error) {
	values := map[string]string{}
	return values, h.Walk(ctx, key, func(field, value string) error {
		values[field] = value
		return nil
	})
}

func checkSplitHash(t *testing.T, a *app) {
	fields := keyRange(0, 2400)
	h, want := newHash(t, a, 4, "stock", fields)
	require.NoError(t, h.AddToFilter(t.Context(), "stock"))
	values, err := h.Fields(t.Context(), "stock", append(fields, "none"), noFields)
	require.NoError(t, err)
	assert.Equal(t, want, values)
	values, err = walked(t.Context(), h, "stock")
	require.NoError(t, err)
	assert.Equal(t, want, values)

	require.NoError(t, h.Invalidate(t.Context(), "stock", "item:7"))
	values, err = h.Fields(t.Context(), "stock", fields, func(ctx context.Context, fields []string) (map[string]string, error) {
		assert.InDelta(t, 600, len(fields), 100, "only the fields of the missing part")
		assert.Contains(t, fields, "item:7")
		return givesKeys(ctx, fields)
	})
	require.NoError(t, err)
	assert.Equal(t, want, values)
	values, err = walked(t.Context(), h, "stock")
	assert.ErrorIs(t, err, ErrNotCached)
	assert.Empty(t, values)
}

func TestASplitHashIsReadAndWalkedAsOne(t *testing.T) {
	t.Parallel()
	checkSplitHash(t, plainApp(t))
}

func TestAMissingFieldIsToldFromAMissingHash(t *testing.T) {
	t.Parallel()
	a := newApp(t, Options{MissLimit: 1}, Values[string]{Rule: filtered()})
	a.buildFilter("stock", "evicted")
	h, _ := newHash(t, a, 0, "stock", []string{"a"})
	ctx := WithCaller(t.Context(), "someone")
	values, err := h.Fields(ctx, "evicted", []string{"b"}, givesKeys)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"b": "value of b"}, values)
	for _, key := range []string{"stock", "never"} {
		values, err := h.Fields(ctx, key, []string{"b"}, noFields)
		require.NoError(t, err)
		assert.Empty(t, values)
	}
	_, err = h.Fields(ctx, "never", []string{"b"}, noFields)
	assert.ErrorIs(t, err, ErrTooManyMisses)
	assert.Equal(t, map[Outcome]int{Hit: 1, Filtered: 1, Direct: 1, Blocked: 1}, a.outcomes)
}

func TestAWalkNoticesThatItsHashHasGone(t *testing.T) {
	t.Parallel()
	a := plainApp(t)
	h, _ := newHash(t, a, 0, "stock", keyRange(0, 2000))
	err := h.Walk(t.Context(), "stock", func(string, string) error { return a.rdb.Unlink(t.Context(), "stock").Err() })
	assert.ErrorIs(t, err, ErrNotCached)
}

func TestNamesMatchTheVectors(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("../clients/vectors.json")
	require.NoError(t, err)
	var vectors struct {
		Locks []struct {
			Key, Lock string
			Slot      int
		}
		Java []struct {
			Key  string `json:"key_hex"`
			Lock string `json:"lock_hex"`
			Slot int
		} `json:"java_keys"`
		Splits []struct {
			Member      string
			Split, Part int
		}
	}
	require.NoError(t, json.Unmarshal(text, &vectors))
	require.NotEmpty(t, vectors.Locks)
	require.NotEmpty(t, vectors.Splits)
	for _, v := range vectors.Locks {
		assert.Equal(t, v.Slot, keyspace.Slot(v.Key))
		assert.Equal(t, v.Lock, lease.Lock(v.Key))
	}
	require.NotEmpty(t, vectors.Java)
	for _, v := range vectors.Java {
		key, err := hex.DecodeString(v.Key)
		require.NoError(t, err)
		assert.Equal(t, v.Slot, keyspace.Slot(string(key)))
		assert.Equal(t, v.Lock, hex.EncodeToString([]byte(lease.Lock(string(key)))))
	}
	for _, v := range vectors.Splits {
		assert.Equal(t, "k:"+strconv.Itoa(v.Part), (&Hash{split: v.Split}).part("k", v.Member))
	}
}
