package keytmpl

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/cdc"
)

func TestPatternsListsEveryWayToSplitAKey(t *testing.T) {
	for _, c := range []struct {
		template, key string
		want          []string
	}{
		{"list:{int}:*", "list:7:page=2:8:", []string{"list:7:*"}},
		{"list:{int}:*", "list:07:a", nil},
		{"list:{int}:*", "list:7", nil},
		{"list:{int}", "list:7", nil},
		{"card:*:{int}", "card:pt-BR:1:42", []string{"card:*:42"}},
		{"card:*:{int}", "card:42", nil},
		{"card:*:{text}", "card:a:b:c", []string{"card:*:b:c", "card:*:c"}},
		{"q:*:{int}:*", "q:a:1:2:b", []string{"q:*:1:*", "q:*:2:*"}},
		{"q:*{int}", "q:v12", []string{"q:*12", "q:*2"}},
		{"q:{text}:*", "q:[*]:\xff", []string{`q:\[\*\]:*`}},
		{"q:*:*:*:{int}", "q" + strings.Repeat(":a", 2000) + ":5", []string{"q:*:*:*:5"}},
		{"q:{int}*", "q:7?" + strings.Repeat("x", 5000), []string{"q:7*"}},
		{"q:*:{int}:*", "q:en:42:" + strings.Repeat(`"a":"b",`, 200), []string{"q:*:42:*"}},
		{"q:*:{text}", "q" + strings.Repeat(":a", 40), []string{AnyPattern}},
		{"q:*:{text}:*:{text2}:x", "q" + strings.Repeat(":a", 4000), nil},
	} {
		assert.Equal(t, c.want, bind(t, c.template).Patterns(c.key), "%s for %.40s", c.template, c.key)
	}
}

func TestAStarThatSplitsInSeveralWaysStillNamesOneRow(t *testing.T) {
	values, ok := bind(t, "c:*:{int}:x*").Values("c:a:5:xb:5:x")
	assert.True(t, ok)
	assert.Equal(t, []cdc.Value{number("5")}, values)
}

func TestCommonPatternKeepsTextAsText(t *testing.T) {
	assert.Equal(t, "card:*:7", CommonPattern([]string{"card:*:7"}))
	assert.Equal(t, "list:1*", CommonPattern([]string{"list:10:*", "list:1:*", "list:12:*"}))
	assert.Equal(t, `a\[*`, CommonPattern([]string{`a\[\*:*`, `a\[\?:*`}))
}
