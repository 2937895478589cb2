package tablepattern_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/tablepattern"
)

func compile(t require.TestingT, text string) *tablepattern.Pattern {
	p, err := tablepattern.Compile(text)
	require.NoError(t, err, text)
	return p
}

// table reads "database table".
func table(text string) cdc.Table {
	database, name, _ := strings.Cut(text, " ")
	return cdc.Table{Database: database, Name: name}
}

func TestCompileSaysWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		`shop\.(a`: "is not a regular expression: missing closing )", `a)|(b`: "is not a regular expression", "\xff": "invalid UTF-8",
		`a{2000}`: "invalid repeat count", strings.Repeat("a", tablepattern.MaxLength+1): "is longer than 10000 bytes",
		strings.Repeat(`a{1000}`, 1400): "once its repeats", strings.Repeat(`\pL`, 3000): "once its repeats", `(?:a{30}b{30}c{30}){30}\pL{900}`: "once its repeats",
		strings.Repeat(`(a?)`, 501): "has 501 groups, and the limit is 500", "(" + strings.Repeat("a", 9000): "missing closing )",
	} {
		_, err := tablepattern.Compile(text)
		require.ErrorContains(t, err, want)
		assert.Less(t, len(err.Error()), 200)
	}
	for _, text := range []string{`[\pL\pN_]{1,64}\.[\pL\pN_]{1,64}`, strings.Repeat(`(a?)`, 500), strings.Repeat(`\d+`, 3333), strings.Repeat("a", tablepattern.MaxLength)} {
		_, err := tablepattern.Compile(text)
		assert.NoError(t, err)
	}
}

func TestMatchTakesTheWholeName(t *testing.T) {
	none := tablepattern.Groups(nil)
	for text, tables := range map[string]map[string]any{
		`part_\d+\.order_\d+`:     {"part_1 order_07": none, "xpart_1 order_0": false, "part_1 order_0_bak": false, "part_1 order_0\n": false, "PART_1 order_0": false},
		`a\.x|b\.y`:               {"a x": none, "b y": none, "a xb": false, "ab y": false},
		`^a\.\Qx`:                 {"a x": none},
		`.*`:                      {"a _x": none, "mysql user": false, "sys x": false, "a _x_gho": false, "a": false, " x": false},
		`t_(?P<t>.+)\.u(?P<n>1)?`: {"t_a u": tablepattern.Groups{"t": "a", "n": ""}, "t_a.b u1": tablepattern.Groups{"t": "a.b", "n": "1"}, "t_a b.u": false},
		`(?P<t>a)\.x|(?P<t>b)\.y`: {"a x": tablepattern.Groups{"t": "a"}, "b y": tablepattern.Groups{"t": "b"}},
	} {
		p := compile(t, text)
		for name, want := range tables {
			groups, ok := p.Match(table(name))
			assert.Equal(t, ok, p.Matches(table(name)))
			if assert.Equal(t, want != false, ok, "%s on %s", text, name) && ok {
				assert.Equal(t, want, groups, "%s on %s", text, name)
			}
		}
	}
	assert.Equal(t, []string{"t", "n"}, compile(t, `(?P<t>a)\.(x)|(?P<t>b)\.(?P<n>y)`).Groups())
}

func TestMatchDatabaseRulesOutWhatItCan(t *testing.T) {
	for text, databases := range map[string]map[string]bool{
		`part_\d+\.order_\d+`: {"part_1": true, "part_": false, "part_1x": false, "blog.example": false},
		`t_.+\.users`:         {"t_a.b": true, "u_a.b": false},
		`shop.order_\d+`:      {"shop": true, "crm": false, "shops": false},
		`(shop\.a|crm\.b)`:    {"shop": true, "crm": true, "sho": false, "other": false},
		`.*`:                  {"any": true, "mysql": false},
	} {
		for name, want := range databases {
			_, ok := compile(t, text).MatchDatabase(name)
			assert.Equal(t, want, ok, "%s on %s", text, name)
		}
	}
	groups, _ := compile(t, `t_(?P<t>\w+)\.u_(?P<n>\d+)`).MatchDatabase("t_acme")
	assert.Equal(t, tablepattern.Groups{"t": "acme"}, groups)
}

func TestIsShadow(t *testing.T) {
	for _, name := range []string{
		"_o_1_gho", "_o_1_ghc", "_o_1_del", "_o_1_20260102030405_del", "_o_new", "__o_new", "_o_old", "_o_chkpnt",
		"_o_20260102_030405_old", "_" + strings.Repeat("é", 63),
	} {
		assert.True(t, tablepattern.IsShadow(name), name)
	}
	for _, name := range []string{"o_new", "_o", "_new", "_o_newer", "_" + strings.Repeat("é", 62), strings.Repeat("x", 64)} {
		assert.False(t, tablepattern.IsShadow(name), name)
	}
}

func TestBesideKeepsTheDatabasesAndFreesTheNumbers(t *testing.T) {
	p := compile(t, compile(t, `(?P<p>part|old)_\d\.order_\d+`).Beside("item_07$"))
	assert.Empty(t, p.Groups())
	for name, want := range map[string]bool{"part_1 item_3$": true, "old_2 item_123$": true, "part_1 item_$": false, "crm item_07$": false} {
		assert.Equal(t, want, p.Matches(table(name)), name)
	}
}

func TestNearMissesComeLikeliestFirst(t *testing.T) {
	var tables []cdc.Table
	for _, name := range []string{
		"part_1 customers", "crm notes", "part_1 ordr_1", "eu order_1", "Part_1 order_1", "mysql order_1", "part_1 order_1_bak", "part_1 _order_1_gho",
	} {
		tables = append(tables, table(name))
	}
	p := compile(t, `part_\d+\.order_\d+`)
	want := []cdc.Table{tables[4], tables[6], tables[3], tables[2], tables[0]}
	assert.Equal(t, want, p.NearMisses(tables[:7], 10))
	assert.Equal(t, want[:2], p.NearMisses(tables[:7], 2))
	assert.Empty(t, p.NearMisses(tables, -1))
	assert.Equal(t, tables[3:4], compile(t, `order_\d+`).NearMisses(tables[:4], 1), "the database was left out")
}
