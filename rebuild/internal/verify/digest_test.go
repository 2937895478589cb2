package verify

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func sumOf(kind string, items ...string) sum {
	var d digest
	d.add(kind, items)
	return d.sum()
}

func TestSumsAreEqualOnlyForEqualValues(t *testing.T) {
	for _, c := range []struct {
		kind, a, b string
		equal      bool
	}{
		{"string", `{"a":1,"b":[1.5,"é"]}`, ` { "b": [15e-1, "\u00e9"], "a": 1.0 }`, true},
		{"string", `[9007199254740993]`, `[9007199254740992]`, false},
		{"string", `[1,2]`, `[2,1]`, false},
		{"string", `{"a":1}`, `{"a":"1"}`, false},
		{"string", `{"a":null}`, `{}`, false},
		{"string", `{"a":1}`, `{"a":1}x`, false},
		{"string", `1.0`, `1`, false},
		{"list", "a|b", "b|a", false},
		{"list", "a|b", "ab", false},
		{"set", "a|b", "b|a|b", true},
		{"set", "a|b", "a", false},
		{"hash", "a|1|b|2", "b|2|a|0|a|1", true},
		{"hash", "a|1|b|2", "a|2|b|1", false},
		{"zset", "1.50|a|1e3|b|-0|c", "1000|b|1.5|a|0|c", true},
		{"zset", "1|a|2|b", "2|a|1|b", false},
	} {
		assert.Equal(t, c.equal, sumOf(c.kind, strings.Split(c.a, "|")...) == sumOf(c.kind, strings.Split(c.b, "|")...), "%s %s and %s", c.kind, c.a, c.b)
	}
	assert.Zero(t, sumOf("string"))
	assert.NotZero(t, sumOf("string", ""))
}

func TestReadGivesTheSumOfWhatWasStored(t *testing.T) {
	rdb := testenv.Redis(t).Client
	for kind, command := range map[string]string{"string": "SET", "hash": "HSET", "set": "SADD", "zset": "ZADD", "list": "RPUSH"} {
		keys, want := []string{"absent", "stream"}, []sum{0, otherType}
		require.NoError(t, rdb.Do(t.Context(), "XADD", "stream", "*", "a", "b").Err())
		// In pieces: less than one, exactly one, and several.
		for _, pieces := range []float64{0.004, 1, 4.5} {
			items := []string{strings.Repeat("x", int(pieces*pieceBytes))}
			if kind != "string" {
				items = nil
				for i := range int(pieces * pieceMembers) {
					items = append(items, fmt.Sprint(float64(i)/10))
				}
			}
			key := fmt.Sprint(kind, pieces)
			args := []any{command, key}
			for _, item := range items {
				args = append(args, item)
			}
			require.NoError(t, rdb.Do(t.Context(), args...).Err())
			keys, want = append(keys, key), append(want, sumOf(kind, items...))
		}
		got, err := readSums(t.Context(), rdb, kind, keys)
		require.NoError(t, err)
		assert.Equal(t, want, got, kind)
	}
}
