package index

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/keytmpl"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// namesFor returns those of a template with one column of text.
func namesFor(t *testing.T, text string) *names {
	template, err := keytmpl.Parse(text)
	require.NoError(t, err)
	key, err := template.Bind([]schema.Column{{Type: schema.Text}})
	require.NoError(t, err)
	return newNames([]*plan.Template{{Key: key, Text: template}})
}

func TestNamesAgreeWithAPlainSetAndGiveBackAllTheirMemory(t *testing.T) {
	random, n, there := rand.New(rand.NewPCG(1, 1)), namesFor(t, "c:*:{v}"), map[string]bool{}
	prune := func(most int) {
		taken, _ := n.take(most)
		for _, name := range taken {
			if !there[name] {
				n.drop(name)
			}
		}
	}
	for range 5000 {
		name := fmt.Sprintf("c:%d:%d:%d", random.IntN(4), random.IntN(4), random.IntN(4))
		if there[name] = random.IntN(2) == 0; !there[name] {
			delete(there, name)
		}
		n.add(name, true)
		prune(random.IntN(2))
		ending := fmt.Sprint(":", random.IntN(4))
		found := n.find([]string{"c:*" + ending})
		require.Subset(t, found, slices.DeleteFunc(slices.Collect(maps.Keys(there)), func(name string) bool { return !strings.HasSuffix(name, ending) }))
		require.False(t, slices.ContainsFunc(found, func(name string) bool { return !strings.HasSuffix(name, ending) }))
	}
	prune(100)
	assert.Equal(t, len(there), n.count)
	for name := range there {
		delete(there, name)
		n.add(name, true)
	}
	prune(100)
	assert.Zero(t, n.count+n.bytes+n.entries.Len())
}

func TestANoticeWhileANameIsLookedForKeepsIt(t *testing.T) {
	n := namesFor(t, "c:{v}:*")
	n.add("c:1:a", true)
	taken, _ := n.take(1)
	require.Equal(t, []string{"c:1:a"}, taken)
	n.add("c:1:a", true)
	n.drop("c:1:a")
	assert.Equal(t, taken, n.find([]string{"c:1:*"}))
}

func TestNamesThatAreWrittenAllTheTimeKeepNoOtherFromItsTurn(t *testing.T) {
	n := namesFor(t, "c:{v}:*")
	n.add("c:z:gone", true)
	var taken []string
	for range 2 {
		n.add("c:a:hot", true)
		some, _ := n.take(1)
		taken = append(taken, some...)
	}
	assert.Equal(t, []string{"c:a:hot", "c:z:gone"}, taken)
}

func TestANameWithTooManySplitsGoesWithAnyPattern(t *testing.T) {
	n, name := namesFor(t, "c:*:{v}"), "c"+strings.Repeat(":a", 100)
	n.add(name, false)
	assert.Equal(t, 1, n.entries.Len())
	assert.Equal(t, []string{name}, n.find([]string{"c:*:a"}))
}
