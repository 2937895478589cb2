package keytmpl

import (
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// bindShort returns nil for a template that is refused, or so long that binding it would slow the fuzzer.
func bindShort(template string) *Key {
	if len(template) > 100 {
		return nil
	}
	k, _ := tryBind(template)
	return k
}

// FuzzRender checks that a sweep would find and own the key of any row.
func FuzzRender(f *testing.F) {
	f.Add("user:{int}", "", int64(-7), uint8(0))
	f.Add("a:{{{text|lower}}}:{text2}:*", "İ:/ß\n", int64(0), uint8(0))
	f.Add(`[\?]{bytes|upper}{text|md5}{enum|upper}`, "\xff", int64(2), uint8(12))
	f.Add("c:*:{text}:*:{int}", "a:1:", int64(1), uint8(0))
	f.Add("x{text|upper}{text|lower}{text}", "ǅſ", int64(1), uint8(1))
	f.Fuzz(func(t *testing.T, template, data string, n int64, split uint8) {
		k := bindShort(template)
		if k == nil {
			return
		}
		var row []cdc.Value
		for _, c := range k.columns {
			switch {
			case c.Type == schema.Text && !c.Char32:
				row = append(row, text(strings.ToValidUTF8(data, "?")))
			case c.Type == schema.Enum || c.Type == schema.Set:
				row = append(row, text(c.Labels[uint64(n)%uint64(len(c.Labels))]))
			case c.Type == schema.Binary && c.Length == 0 && !strings.Contains(template, "uuid"):
				row = append(row, blob(data))
			case c.Type == schema.Integer && (n >= 0 || !c.Unsigned):
				row = append(row, number(strconv.FormatInt(n, 10)))
			default:
				return
			}
		}
		key, ok := k.Render(row)
		require.True(t, ok)
		if pattern := key; k.template.wildcard {
			key = strings.Join(Pieces(pattern), data)
			patterns := k.Patterns(key)
			require.True(t, slices.Contains(patterns, pattern) || slices.Contains(patterns, AnyPattern), "%q is not among %q", pattern, patterns)
		} else if split > 0 {
			k, key = k.Split(int(split)), key+":"+strconv.Itoa(Shard(data, int(split)))
		}
		require.True(t, k.Owns(key), "%q", key)
		// Unlike Redis, path.Match takes a slash for a separator.
		noSlash := strings.NewReplacer("/", "|").Replace
		scanned, err := path.Match(noSlash(k.Pattern()), noSlash(key))
		require.NoError(t, err)
		require.True(t, scanned, "%q does not match %q", k.Pattern(), key)
	})
}

// FuzzValues checks that whatever Redis holds is traced only to a row that gives that very key.
func FuzzValues(f *testing.F) {
	f.Add("user:{int}", "user:-0")
	f.Add("user:{uint}:{text|lower}", "user:18446744073709551615:é")
	f.Add("t:{text}:{text2}", "t:a:b:c")
	f.Add("u:{bin16|uuid}:{price}:*", "u:3e11fa47-71ca-11e1-9e33-c80aa9429562:-1.50:page")
	f.Add("s:{set|upper}{at}", "s:NEW,SALE2030-01-31 14:00:00.000")
	f.Fuzz(func(t *testing.T, template, key string) {
		k := bindShort(template)
		if k == nil {
			return
		}
		values, ok := k.Values(key)
		if !ok {
			return
		}
		require.True(t, k.Owns(key))
		again, ok := k.Render(values)
		require.True(t, ok)
		switch {
		case len(slices.DeleteFunc(slices.Clone(k.template.placeholders), func(p placeholder) bool { return p.isStar() })) > len(k.columns):
			// Where a column comes twice, each time with its case folded, neither text gives the other.
		case k.template.wildcard:
			require.True(t, slices.ContainsFunc(k.Patterns(key), func(p string) bool { return p == again || p == AnyPattern }), "%q", again)
		default:
			require.Equal(t, key, again)
		}
	})
}
