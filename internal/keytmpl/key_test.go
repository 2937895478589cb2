package keytmpl

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

func text(s string) cdc.Value   { return cdc.Value{Kind: cdc.Text, Data: s} }
func number(s string) cdc.Value { return cdc.Value{Kind: cdc.Number, Data: s} }
func blob(s string) cdc.Value   { return cdc.Value{Kind: cdc.Binary, Data: s} }

func textColumn() schema.Column { return schema.Column{Type: schema.Text} }

// columnsByName lets a test's template choose its types by naming them.
func columnsByName() map[string]schema.Column {
	return map[string]schema.Column{
		"int":    {Type: schema.Integer},
		"uint":   {Type: schema.Integer, Unsigned: true},
		"text":   textColumn(),
		"text2":  textColumn(),
		"char32": {Type: schema.Text, Char32: true},
		"filled": {Type: schema.Integer, Unsigned: true, Zerofill: 6},
		"price":  {Type: schema.Decimal, Scale: 2},
		"date":   {Type: schema.Date},
		"time":   {Type: schema.Time},
		"at":     {Type: schema.DateTime, Scale: 3},
		"bytes":  {Type: schema.Binary},
		"bin16":  {Type: schema.Binary, Length: 16},
		"bin4":   {Type: schema.Binary, Length: 4},
		"enum":   {Type: schema.Enum, Labels: []string{"a", "A", "x.l"}},
		"lossy":  {Type: schema.Enum, Labels: []string{"ok", "?"}},
		"set":    {Type: schema.Set, Labels: []string{"new", "Sale"}},
		"double": {Type: schema.Double},
		"json":   {Type: schema.JSON},
	}
}

func tryBind(template string) (*Key, error) {
	tmpl, err := Parse(template)
	if err != nil {
		return nil, err
	}
	var columns []schema.Column
	for _, name := range tmpl.Columns() {
		columns = append(columns, columnsByName()[name])
	}
	return tmpl.Bind(columns)
}

func bind(t require.TestingT, template string) *Key {
	k, err := tryBind(template)
	require.NoError(t, err)
	return k
}

func TestBindRefusesWhatHasNoStableKey(t *testing.T) {
	for template, want := range map[string]string{
		"a:{double}": "floating-point", "a:{json|md5}": "JSON column",
		"a:{text|uuid}": "not BINARY(16)", "a:{bin4|uuid}": "not BINARY(16)", "a:{text|pad:4}": "not an integer",
		"re{text}": "own keys", "mutex:{text}:x": "own keys",
	} {
		_, err := tryBind(template)
		assert.ErrorContains(t, err, want, template)
	}
	bind(t, "mutex:{int}")
}

func TestRenderSpellsValuesAsApplicationsDo(t *testing.T) {
	id := blob("\x12\x3e\x45\x67\xe8\x9b\x12\xd3\xa4\x56\x42\x66\x14\x17\x40\x00")
	for _, c := range []struct {
		template string
		value    cdc.Value
		want     string
	}{
		{"a:{{{int}}}:{int}", number("-7"), "a:{-7}:-7"},
		{"a:{text}:*", text("*[x"), `a:\*\[x:*`},
		{"a:*:{text}:*?", text("x"), `a:*:x:*\?`},
		{"a:{text|lower}", text("AÉ-Z"), "a:aé-z"},
		{"a:{text|upper}", text("aé-z"), "a:AÉ-Z"},
		{"a:{bytes}", blob("\xab\x00"), "a:ab00"},
		{"a:{bytes|upper}", blob("\xab\x00"), "a:AB00"},
		{"a:{bin16|uuid}", id, "a:123e4567-e89b-12d3-a456-426614174000"},
		{"a:{char32|uuid}", text("123E4567e89b12d3a456426614174000"), "a:123e4567-e89b-12d3-a456-426614174000"},
		{"a:{int|pad:4}", number("42"), "a:0042"},
		{"a:{int | pad: 4}", number("-7"), "a:-007"},
		{"a:{int|pad:4}", number("12345"), "a:12345"},
		{"a:{price|pad:6}", text("0.50"), "a:000.50"},
		{"a:{int|pad:3|md5}", number("7"), "a:9e94b15ed312fa42232fd87a55db0d39"},
		{"a:{text|lower|md5}", text("ABC"), "a:900150983cd24fb0d6963f7d28e17f72"},
		{"a:{bytes|md5}", blob("abc"), "a:900150983cd24fb0d6963f7d28e17f72"},
		{"a:{text|sha1}", text("abc"), "a:a9993e364706816aba3e25717850c26c9cd0d89d"},
		{"a:{text|sha256}", text("abc"), "a:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"},
	} {
		key, ok := bind(t, c.template).Render([]cdc.Value{c.value})
		assert.True(t, ok, c.template)
		assert.Equal(t, c.want, key)
	}
}

func TestARowWithoutAValueHasNoKey(t *testing.T) {
	for _, v := range []cdc.Value{{}, {Kind: cdc.Null}, blob("short"), text("0123456789abcdef"), text(strings.Repeat("g", 32))} {
		_, ok := bind(t, "a:{bytes|uuid}").Render([]cdc.Value{v})
		assert.False(t, ok)
	}
}

func TestRenderAllocatesOnlyTheKey(t *testing.T) {
	k := bind(t, "shop:{int}:{text|lower|md5}:{bin16|uuid}:{bin16}")
	values := []cdc.Value{number("42"), text("Ann@Example.com"), blob("0123456789abcdef")}
	assert.InDelta(t, 1, testing.AllocsPerRun(100, func() { k.Render(values) }), 0)
}

func TestOwnsGoesByColumnTypes(t *testing.T) {
	for template, c := range map[string]struct{ owned, foreign []string }{
		"i:{int}":          {[]string{"i:0", "i:-5"}, []string{"i:", "i:01", "i:-0", "i:1:views", "i:count", "i:1\n", "xi:1"}},
		"i:{uint}":         {[]string{"i:18446744073709551615"}, []string{"i:-1", "i:18446744073709551616"}},
		"i:{int|pad:4}":    {[]string{"i:0000", "i:0042", "i:-007", "i:-1234", "i:12345"}, []string{"i:42", "i:00042", "i:-0007", "i:-000", "i:004x"}},
		"i:{int|pad:1}":    {[]string{"i:0", "i:-7", "i:10"}, []string{"i:07", "i:-0"}},
		"i:{filled|pad:4}": {[]string{"i:0042"}, []string{"i:000042", "i:42"}},
		"i:{char32|uuid}":  {[]string{"i:123e4567-e89b-12d3-a456-426614174000"}, []string{"i:123e4567e89b12d3a456426614174000"}},
		"i:{int}:*":        {[]string{"i:1:", "i:1:\xff\n"}, []string{"i:1", "i:x:1"}},
		"i:{int}:{int}":    {[]string{"i:1:1"}, []string{"i:1:2"}},
		"i:{text}":         {[]string{"i:", "i:a:b\n", "i:\xff"}, []string{"i"}},
		"i:{text|lower}":   {[]string{"i:é"}, []string{"i:A", "i:É"}},
		"i:{text|md5}":     {[]string{"i:" + strings.Repeat("a", 32)}, []string{"i:abc", "i:" + strings.Repeat("A", 32)}},
		"i:{price}":        {[]string{"i:0.50", "i:-12.00"}, []string{"i:1", "i:1.5", "i:01.50"}},
		"i:{date}":         {[]string{"i:0000-00-00"}, []string{"i:2024-13-01", "i:today"}},
		"i:{time}":         {[]string{"i:-838:59:59", "i:00:00:00"}, []string{"i:1:00:00"}},
		"i:{bin4}":         {[]string{"i:00ff00ff"}, []string{"i:00ff", "i:00FF00FF"}},
		"i:{enum}":         {[]string{"i:x.l", "i:"}, []string{"i:xxl"}},
		"i:{lossy}":        {[]string{"i:😀"}, nil},
		"i:{set}":          {[]string{"i:new,Sale", "i:"}, []string{"i:new,", "i:old"}},
		"i.[x]":            {[]string{"i.[x]"}, []string{"i-x", "i.[x]y"}},
	} {
		k := bind(t, template)
		for _, key := range c.owned {
			assert.True(t, k.Owns(key), "%s owns %q", template, key)
		}
		for _, key := range c.foreign {
			assert.False(t, k.Owns(key), "%s does not own %q", template, key)
		}
	}
}

func TestValuesNeverGuesses(t *testing.T) {
	values, ok := bind(t, "t:{text}:{int}:{text|md5}").Values("t:a:b:7:d8160c9b3dc20d4e931aeb4f45262155")
	assert.True(t, ok)
	assert.Equal(t, []cdc.Value{text("a:b"), number("7")}, values)

	for template, key := range map[string]string{
		"t:{text}:{text2}":          "t:a:b:c",
		"t:{text|md5}":              "t:900150983cd24fb0d6963f7d28e17f72",
		"t:{text}":                  "t:\xff",
		"t:{text}:{text2}:{text}:x": "t:" + strings.Repeat("a:", 50_000) + "b:x",
	} {
		k := bind(t, template)
		_, ok := k.Values(key)
		assert.True(t, k.Owns(key), template)
		assert.False(t, ok, template)
	}
}

func TestSplitOwnsItsPartsOnly(t *testing.T) {
	whole := bind(t, "h:{text}")
	k := whole.Split(12)
	values, ok := k.Values("h:a:3:11")
	assert.True(t, ok)
	assert.Equal(t, []cdc.Value{text("a:3")}, values)
	key, _ := k.Render(values)
	assert.Equal(t, "h:a:3", key)
	assert.Equal(t, "h:*:*", k.Pattern())
	assert.False(t, k.Owns("h:a") || k.Owns("h:a:12") || k.Owns("h:a:01"))
	assert.True(t, whole.Owns("h:a"))
	assert.True(t, bind(t, "h:{int}").Split(4).Overlaps(bind(t, "h:{int}:3")))
	assert.False(t, bind(t, "h:{int}").Split(4).Overlaps(bind(t, "h:{int}:4")))
}

func TestNumbersBelowIsExact(t *testing.T) {
	for _, n := range []int{1, 2, 9, 10, 11, 20, 99, 100, 101, 256, 1000, 1024} {
		re := regexp.MustCompile("^(?:" + numbersBelow(n) + ")$")
		for i := range 1100 {
			require.Equal(t, i < n, re.MatchString(strconv.Itoa(i)), "%d below %d", i, n)
		}
	}
}

func TestPatternEscapesLiterals(t *testing.T) {
	assert.Equal(t, `a\[1\]\?\\:*:*`, bind(t, `a[1]?\:{int}{text}:{date}*`).Pattern())
}

func TestOverlapsGoesByColumnTypes(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"shop:{int}", "shop:list:{int}"}:  false,
		{"shop:{text}", "shop:list:{int}"}: true,
		{"shop:{int}", "shop:{int}:*"}:     false,
		{"shop:{int}", "shop:*"}:           true,
		{"c:*:{int}", "c:{int}"}:           false,
		{"c:*:{int}", "c:en:{int}"}:        true,
		{"c:*:{int}", "c:{int}:tags"}:      false,
		{"c:*:{int}:*", "c:{int}:{int}:a"}: true,
		{"shop:{int}", "shop:{date}"}:      false,
		{"shop:{int}", "shop:{bytes}"}:     true,
		{"shop:{enum}", "shop:a"}:          true,
		{"shop:{enum}", "shop:A"}:          true,
		{"shop:{enum}", "shop:b"}:          false,
		{"s:{text}:a", "s:{text}:b"}:       false,
		{"s:{text}:a", "s:b:{text}"}:       true,
	} {
		a, b := bind(t, pair[0]), bind(t, pair[1])
		assert.Equal(t, want, a.Overlaps(b), pair)
		assert.Equal(t, want, b.Overlaps(a), pair)
	}
}

func TestShardIsCRC32(t *testing.T) {
	assert.Equal(t, 0xCBF43926%1000, Shard("123456789", 1000))
}

func BenchmarkRender(b *testing.B) {
	k, values := bind(b, "shop:product:{int}"), []cdc.Value{number("123456")}
	for b.Loop() {
		k.Render(values)
	}
}

func BenchmarkOwns(b *testing.B) {
	k := bind(b, "shop:product:{int}")
	for b.Loop() {
		k.Owns("shop:product:123456")
	}
}
