package bloomsync

import (
	"encoding/hex"
	"encoding/json"
	"math"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestBitsMatchTheVectors(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("../clients/vectors.json")
	require.NoError(t, err)
	type vector struct {
		Key                         string
		Hex                         string `json:"key_hex"`
		Shards, Bits, Hashes, Shard int
		Offsets                     []uint64
	}
	var vectors struct {
		Filter []vector
		Java   []vector `json:"java_keys"`
	}
	require.NoError(t, json.Unmarshal(text, &vectors))
	require.NotEmpty(t, vectors.Filter)
	require.NotEmpty(t, vectors.Java)
	for _, v := range append(vectors.Filter, vectors.Java...) {
		bytes, err := hex.DecodeString(v.Hex)
		require.NoError(t, err)
		v.Key += string(bytes)
		g := generation{Shards: v.Shards, Bits: v.Bits, Hashes: v.Hashes}
		assert.Equal(t, v.Shard, g.shardOf(v.Key), v.Key)
		assert.Equal(t, v.Offsets, g.offsets(v.Key), v.Key)
	}
}

func TestOpensAFilterOfFormat1(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0, Options{})
	require.NoError(t, f.rdb.MSet(t.Context(),
		"rebuilder:shop:bloom:item:list", `{"version":1,"current":{"id":"ABCDEFGHIJKL","shards":1,"bits":32,"hashes":7,`+
			`"capacity":3,"fixed":true,"rate":0.01,"counted":2,"found":2,"found_rate":0.001,"built":"2026-01-02T03:04:05Z"}}`,
		"rebuilder:shop:bloom:item:ABCDEFGHIJKL:0", "\x80\x06\x47\x5e\x9b\x2c\x10\x00\x12\x01\xb8\x55").Err())
	f.requireAll(Maybe, "item:1", "item:2")
	f.requireAll(Absent, "item:3", "item:4")
	assert.Equal(t, 2026, f.status().Built.Year())
}

func TestAListThatCannotBeReadIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0, Options{})
	for text, advice := range map[string]string{
		`{"version":2,"current":"another shape"}`:       "upgrade",
		`{"version":1,"current":{"id":"A","shards":0}}`: "UNLINK",
		`not JSON`: "UNLINK",
	} {
		require.NoError(t, f.rdb.Set(t.Context(), f.listKey(), text, 0).Err())
		answers, err := f.Check(t.Context(), "item:1")
		assert.Equal(t, []Answer{Unknown}, answers)
		for _, err := range []error{err, f.Add(t.Context(), "item:1"), f.Invalidate(t.Context()), f.Maintain(t.Context(), f.table)} {
			assert.ErrorIs(t, err, ErrFormat)
			assert.ErrorContains(t, err, advice)
		}
		assert.Equal(t, text, f.rdb.Get(t.Context(), f.listKey()).Val())
	}
}

func TestEverySizeThatIsAcceptedCanBeReadBack(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		o := Options{Capacity: rapid.Uint64Range(0, 1e9).Draw(t, "capacity"), Rate: rapid.Float64Range(1e-12, 0.999).Draw(t, "rate")}
		g, err := newGeneration(o, rapid.Uint64Range(0, 5e8).Draw(t, "keys"))
		require.NoError(t, err)
		require.True(t, g.valid(), "%+v", g)
	})
}

func TestImpossibleSizesAreRefused(t *testing.T) {
	t.Parallel()
	for _, o := range []Options{{Rate: 1}, {Rate: -0.1}, {Rate: math.NaN()}, {Rate: 0.01, Capacity: math.MaxUint64}} {
		_, err := newGeneration(o, 0)
		assert.Error(t, err, "%+v", o)
	}
}
