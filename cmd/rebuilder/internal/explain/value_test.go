package explain

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/testenv"
	"github.com/rebuilder/rebuilder/rebuild"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestBothSidesSpellAValueAlike(t *testing.T) {
	rdb := testenv.Redis(t).Client
	for kind, command := range map[string][]string{
		"string": {"SET", "text"},
		"hash":   {"HSET", "b", "1", "a", "2", "b", "3"},
		"set":    {"SADD", "b", "a", "b"},
		"zset":   {"ZADD", "12.50", "b", "0.1", "a"},
		"list":   {"RPUSH", "b", "a", "b"},
	} {
		args := []any{command[0], kind}
		for _, item := range command[1:] {
			args = append(args, item)
		}
		require.NoError(t, rdb.Do(t.Context(), args...).Err())
		cached, err := cachedValue(t.Context(), rdb, kind, kind)
		require.NoError(t, err)
		assert.Equal(t, trueValue(rebuild.Explanation{Type: kind, Items: command[1:]}), cached)
	}
}

func TestOnlyTheBeginningOfABigkeyIsRead(t *testing.T) {
	rdb := testenv.Redis(t).Client
	members := make([]string, 3*maxMembers)
	for i := range members {
		members[i] = fmt.Sprint("m", i)
	}
	require.NoError(t, rdb.SAdd(t.Context(), "set", members).Err())
	require.NoError(t, rdb.RPush(t.Context(), "list", members).Err())
	require.NoError(t, rdb.Set(t.Context(), "string", strings.Repeat("é", maxBytes), 0).Err())
	for _, kind := range []string{"set", "list", "string"} {
		cached, err := cachedValue(t.Context(), rdb, kind, kind)
		require.NoError(t, err)
		assert.True(t, cached.Cut, kind)
		assert.Less(t, len(cached.Members), 2*maxMembers)
		assert.LessOrEqual(t, len(cached.Text), maxBytes)

		var text strings.Builder
		Report{Verdict: right, SQL: "SELECT", Cached: cached, True: trueValue(rebuild.Explanation{Type: kind, Items: members})}.Print(&text)
		assert.NotContains(t, text.String(), "!", "a member that was not read does not differ")
		assert.Less(t, text.Len(), 3000)
	}
}
