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
		for _, name := range append(n.takeCleared(most), n.takeUnsure(most)...) {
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
	taken := n.takeUnsure(1)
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
		taken = append(taken, n.takeUnsure(1)...)
	}
	assert.Equal(t, []string{"c:a:hot", "c:z:gone"}, taken)
}

func TestAllThatWasHandedOutIsTakenOnceInSteps(t *testing.T) {
	n := namesFor(t, "c:{v}:*")
	for _, name := range []string{"c:1:a", "c:1:b", "c:1:c", "c:2:a", "c:3:a"} {
		n.add(name, false)
	}
	n.find([]string{"c:1:*", "c:9:*", "c:2:*"})
	assert.Equal(t, [][]string{{"c:1:a", "c:1:b"}, {"c:1:c", "c:2:a"}, nil}, [][]string{n.takeCleared(2), n.takeCleared(2), n.takeCleared(2)})
	assert.Empty(t, n.cleared)
}

func TestANameWithTooManySplitsGoesOnlyWithAPatternThatMatchesIt(t *testing.T) {
	long := strings.Repeat(":a", 100)
	for template, c := range map[string]struct{ name, matching, other string }{
		"c:*:{v}": {"c" + long, "c:*:a:a", "c:*:b"},
		"c:{v}*":  {"c:shoes" + long, "c:shoes*", "c:shirts*"},
	} {
		n := namesFor(t, template)
		n.add(c.name, false)
		assert.Equal(t, 1, n.entries.Len())
		assert.Equal(t, []string{c.name}, n.find([]string{c.other, c.matching}))
		assert.Empty(t, n.find([]string{c.other}))
	}
}
