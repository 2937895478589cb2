package tablepattern_test

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/tablepattern"
)

func anyExpression(r *rand.Rand, depth int) string {
	if depth == 0 || r.IntN(4) == 0 {
		atoms := []string{"a", "b", "1", `\.`, `\.`, ".", `\w`, `\w+`, `\d+`, ".*", "[^a]", "^", "$", `\b`, "(?i:B)", ""}
		return atoms[r.IntN(len(atoms))]
	}
	forms := []string{"XY", "XY", "XY", "(?:X|Y)", "(?:X)?", "(?:X)+", "(?:X)*?", "(?:X){1,2}", "(?P<g>X)", "(?P<g>X)", "(?P<h>X)Y", "(X)"}
	return strings.NewReplacer("X", anyExpression(r, depth-1), "Y", anyExpression(r, depth-1)).Replace(forms[r.IntN(len(forms))])
}

// Each expression is tried on every pair of some short names.
func TestThePartsOfAPatternAgreeWithTheWhole(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	names := strings.Fields("a b 1 aa ab ba a1 1b 11 a.b .a b.")
	matches := 0
	for range 500 {
		text := anyExpression(r, 2) + []string{`\.`, `\.`, ".", "|", ""}[r.IntN(5)] + anyExpression(r, 2)
		p, whole := compile(t, text), regexp.MustCompile(`\A(?:`+text+`)\z`)
		shapes := map[string]*regexp.Regexp{}
		for _, group := range p.Groups() {
			shapes[group] = regexp.MustCompile(`\A(?:` + p.Shape(group) + `)\z`)
			require.Zero(t, shapes[group].NumSubexp(), text)
		}
		beside := compile(t, p.Beside("x_1"))
		for i := range len(names) * len(names) {
			table := cdc.Table{Database: names[i/len(names)], Name: names[i%len(names)]}
			groups, ok := p.Match(table)
			if ok != whole.MatchString(table.String()) && (ok || !strings.Contains(table.Name, ".")) || ok != p.Matches(table) {
				t.Fatalf("%s on %q: %v", text, table, ok)
			}
			if ok {
				matches++
				checkMatch(t, p, table, groups, shapes)
				require.True(t, strings.Contains(table.Database, ".") || beside.Matches(cdc.Table{Database: table.Database, Name: "x_22"}), "%s beside %q", text, table)
			}
		}
	}
	require.Greater(t, matches, 1000)
}

func checkMatch(t *testing.T, p *tablepattern.Pattern, table cdc.Table, groups tablepattern.Groups, shapes map[string]*regexp.Regexp) {
	t.Helper()
	decided, ok := p.MatchDatabase(table.Database)
	require.True(t, ok, "%s on %#v", p, table)
	for group, text := range decided {
		require.Equal(t, groups[group], text, "group %s of %s on %#v", group, p, table)
	}
	for group, shape := range shapes {
		require.True(t, shape.MatchString(groups[group]), "group %s of %s on %#v", group, p, table)
	}
}
