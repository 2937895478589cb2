package keypattern

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/display"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	testenv.Main(m)
}

func TestIDsBecomePlaceholders(t *testing.T) {
	for key, want := range map[string]string{
		"shop:product:17":                          "shop:product:{n}",
		"users::17":                                "users::{n}",
		":1:views.user17":                          ":{n}:views.user{n}",
		"api/v2/item/3":                            "api/v2/item/{n}",
		"{cart:5}:lines":                           "{{cart:{n}}}:lines",
		"day:2024-02-29":                           "day:{date}",
		"größe:7":                                  "größe:{n}",
		"by:a@example.com":                         "by:{text}",
		"bin:\xff\x1b[2J:1":                        "bin:{text}:{n}",
		"s:123e4567-e89b-12d3-a456-426614174000":   "s:{uuid}",
		"cache_d41d8cd98f00b204e9800998ecf8427e":   "cache_{hex}",
		"token:x7Kq9ZpL2mNv8RtYw":                  "token:{text}",
		strings.Repeat("a:", 10) + "b:c":           strings.Repeat("a:", 10) + "{text}",
		"long:" + strings.Repeat("z", 1000) + ":1": "long:{text}:{n}",
	} {
		separator, segments := split(key)
		assert.Equal(t, want, strings.Join(segments, separator))
	}
}

func TestRegexpGivesBackTheValues(t *testing.T) {
	assert.Equal(t, []string{"5", "a.b"}, Regexp("{{c.{n}}}:{text}").FindStringSubmatch("{c.5}:a.b")[1:])
	assert.False(t, Regexp("c.{n}").MatchString("cx5"))
}

func word(random *rand.Rand, letters int) string {
	text := make([]byte, letters)
	for i := range text {
		text[i] = 'g' + byte(random.IntN(20))
	}
	return string(text)
}

func counter() *Groups[int64] { return New(func(into, from *int64) { *into += *from }) }

func TestWordsThatAreIDsFoldAndTheRestStay(t *testing.T) {
	for _, users := range []int64{50, 8000} {
		random, groups := rand.New(rand.NewPCG(1, 1)), counter()
		*groups.Add("shop:config")++
		for i := range users {
			name := word(random, 8)
			for _, key := range []string{"shop:user:" + name + ":cart", "shop:user:" + name + ":name", fmt.Sprint("shop:user:top:", i)} {
				*groups.Add(key)++
			}
		}
		got := map[string]int64{}
		for _, group := range groups.List() {
			got[group.Pattern] = *group.Value
		}
		assert.Equal(t, map[string]int64{
			"shop:config": 1, "shop:user:{text}:cart": users, "shop:user:{text}:name": users, "shop:user:top:{n}": users,
		}, got)
	}
}

func TestMemoryIsBoundedAndNoKeyIsLost(t *testing.T) {
	const keys = 15_000
	random, groups := rand.New(rand.NewPCG(1, 1)), counter()
	for range keys {
		// No segment has enough values to look like an id, yet nearly every key is a pattern of its own.
		*groups.Add(strings.Join(strings.Split(word(random, 7), ""), ":"))++
		if groups.nodes > maxNodes+maxSegments+1 {
			require.Fail(t, "too many nodes", groups.nodes)
		}
	}
	var total int64
	for _, group := range groups.List() {
		require.Equal(t, group.Keys, *group.Value)
		total += group.Keys
	}
	assert.EqualValues(t, keys, total)
}

func TestEveryKeyMatchesThePrintablePatternOfItsGroup(t *testing.T) {
	part := rapid.OneOf(rapid.SampledFrom([]string{":", ":", "_", "{", "}", "{n}", "7", "a", "\n", "\xff", "2024-01-01"}), rapid.StringN(1, 2, -1))
	key := rapid.Map(rapid.SliceOfN(part, 0, 8), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		groups := New(func(into, from *[]string) { *into = append(*into, *from...) })
		for _, key := range rapid.SliceOfN(key, 1, 60).Draw(t, "keys") {
			members := groups.Add(key)
			*members = append(*members, key)
		}
		for _, group := range groups.List() {
			require.False(t, display.Odd(group.Pattern))
			for _, key := range *group.Value {
				require.Regexp(t, Regexp(group.Pattern), key)
			}
		}
	})
}
