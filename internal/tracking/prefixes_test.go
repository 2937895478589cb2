package tracking

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/keytmpl"
)

func templates(t *testing.T, texts ...string) (parsed []*keytmpl.Template) {
	for _, text := range texts {
		template, err := keytmpl.Parse(text)
		require.NoError(t, err)
		parsed = append(parsed, template)
	}
	return parsed
}

func TestPrefixesAreMergedWhereThatLosesLeast(t *testing.T) {
	assert.Equal(t, []string{"list:", "mutex:key:"}, Prefixes(templates(t, "list:{a}:*", "list:top:*", "list:*:{a}")))
	many := []string{"card:*:{id}"}
	for i := range 200 {
		many = append(many, fmt.Sprintf("shop:list%d:{id}:*", i))
	}
	assert.Equal(t, []string{"card:", "mutex:key:", "shop:list"}, Prefixes(templates(t, many...)))
	assert.Equal(t, []string{""}, Prefixes(templates(t, "a:*", "b:*", "c:*", "d:*", "e:*", "f:*", "g:*", "h:*")))
}

func TestExactlyOneOfAFewPrefixesCoversEachStart(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		starts, texts := []string{keyspace.LockPrefix}, []string(nil)
		for range random.IntN(40) {
			start := ""
			for range 1 + random.IntN(4) {
				start += []string{"a", "b", "m", "é", "è", ":"}[random.IntN(6)]
			}
			starts, texts = append(starts, start), append(texts, start+"{id}*")
		}
		prefixes := Prefixes(templates(t, texts...))
		require.LessOrEqual(t, len(prefixes), maxPrefixes)
		for _, start := range starts {
			require.Len(t, slices.DeleteFunc(slices.Clone(prefixes), func(p string) bool { return !strings.HasPrefix(start, p) }), 1, "%q in %q", start, prefixes)
		}
	}
}
