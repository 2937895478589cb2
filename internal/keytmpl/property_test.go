package keytmpl

import (
	"flag"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/keyspace"
)

// TestMain fixes the seed. The command line, parsed later, can choose another.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

func drawKey(t *rapid.T) *Key {
	placeholders := rapid.SampledFrom([]string{
		"{int}", "{uint}", "{text}", "{text2}", "{text|lower}", "{text|upper}", "{text|md5}", "{int|sha1|upper}",
		"{price}", "{date}", "{at}", "{bytes}", "{bytes|upper}", "{bin16|uuid}", "{bin16}", "{enum}", "{enum|upper}", "{set}",
		"{int|pad:5}", "{uint|pad:25}", "{price|pad:8}", "{char32|uuid}", "{char32|uuid|upper}",
	})
	literals := rapid.SampledFrom([]string{":", ":", ":", "", "-", ":a", "1", "{{", "[?]", `\`, "é"})
	template := "k" + literals.Draw(t, "prefix")
	for range rapid.IntRange(0, 3).Draw(t, "placeholders") {
		if rapid.IntRange(0, 5).Draw(t, "star") == 5 {
			template += "*" + literals.Draw(t, "after the star")
		}
		template += placeholders.Draw(t, "placeholder") + literals.Draw(t, "suffix")
	}
	if rapid.IntRange(0, 4).Draw(t, "wildcard") == 0 {
		template += "*"
	}
	return bind(t, template)
}

func drawValue(t *rapid.T, column string) cdc.Value {
	moment := time.UnixMilli(rapid.Int64Range(0, 4e12).Draw(t, "moment")).UTC()
	switch column {
	case "int":
		return number(strconv.FormatInt(rapid.Int64().Draw(t, column), 10))
	case "uint":
		return number(strconv.FormatUint(rapid.Uint64().Draw(t, column), 10))
	case "price":
		return text(fmt.Sprintf("%d.%02d", rapid.Int32().Draw(t, column), moment.Second()))
	case "date":
		return text(moment.Format(time.DateOnly))
	case "at":
		return text(moment.Format(time.DateTime + ".000"))
	case "bytes":
		return blob(string(rapid.SliceOfN(rapid.Byte(), 0, 4).Draw(t, column)))
	case "bin16":
		return blob(string(rapid.SliceOfN(rapid.Byte(), 16, 16).Draw(t, column)))
	case "char32":
		return text(rapid.StringMatching("[0-9a-f]{32}").Draw(t, column))
	case "enum":
		return text(rapid.SampledFrom([]string{"", "a", "A", "x.l"}).Draw(t, column))
	case "set":
		return text(rapid.SampledFrom([]string{"", "new", "new,Sale"}).Draw(t, column))
	default:
		return text(rapid.StringOfN(rapid.RuneFrom([]rune("aA1:-*[\n\x00Éıİß😀")), 0, 6, -1).Draw(t, column))
	}
}

func drawRow(t *rapid.T, k *Key) (key string, values []cdc.Value) {
	for _, column := range k.template.Columns() {
		values = append(values, drawValue(t, column))
	}
	key, ok := k.Render(values)
	require.True(t, ok)
	if k.template.wildcard {
		pieces := Pieces(key)
		key = pieces[0]
		for _, piece := range pieces[1:] {
			key += rapid.SampledFrom([]string{"", "page:2", "1", ":a:", "\xff\n"}).Draw(t, "unknown part") + piece
		}
	}
	return key, values
}

func TestEveryRenderedKeyIsOwnedAndScanned(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		k := drawKey(t)
		key, _ := drawRow(t, k)
		if n := rapid.IntRange(0, 300).Draw(t, "split"); n > 100 && !k.template.wildcard {
			k, key = k.Split(n), key+":"+strconv.Itoa(Shard(key, n))
		}
		require.True(t, k.Owns(key))
		scanned, err := path.Match(k.Pattern(), key)
		require.NoError(t, err)
		require.True(t, scanned)
	})
}

func TestAKeyIsListedUnderItsRowsPatternAndOnlyUnderThoseThatMatchIt(t *testing.T) {
	ambiguous := 0
	rapid.Check(t, func(t *rapid.T) {
		k := drawKey(t)
		if !k.template.wildcard {
			k = bind(t, k.template.text+"*")
		}
		key, row := drawRow(t, k)
		pattern, _ := k.Render(row)
		patterns := k.Patterns(key)
		if slices.Equal(patterns, []string{AnyPattern}) {
			return
		}
		require.Contains(t, patterns, pattern)
		for _, pattern := range patterns {
			rest, pieces := key, Pieces(pattern)
			require.True(t, strings.HasPrefix(key, pieces[0]) && strings.HasSuffix(key, pieces[len(pieces)-1]))
			for _, piece := range pieces {
				var found bool
				_, rest, found = strings.Cut(rest, piece)
				require.True(t, found, pattern)
			}
		}
		ambiguous += min(1, len(patterns)-1)
	})
	require.Positive(t, ambiguous)
}

func TestAPatternSetAgreesWithTryingEachPattern(t *testing.T) {
	matched := 0
	rapid.Check(t, func(t *rapid.T) {
		short := rapid.StringOfN(rapid.RuneFrom([]rune("aab*")), 0, 2, -1)
		key := "k" + rapid.StringOfN(rapid.RuneFrom([]rune("aab*")), 0, 7, -1).Draw(t, "key")
		patterns, want := make([]string, rapid.IntRange(1, 4).Draw(t, "patterns")), false
		for i := range patterns {
			pieces := rapid.SliceOfN(short, 2, 4).Draw(t, "pieces")
			for at := range pieces {
				pieces[at] = keyspace.Escape(pieces[at])
			}
			patterns[i] = "k" + strings.Join(pieces, "*")
			matches, err := path.Match(patterns[i], key)
			require.NoError(t, err)
			want = want || matches
		}
		if require.Equal(t, want, NewPatternSet(patterns).Matches(key)); want {
			matched++
		}
	})
	require.Positive(t, matched)
}

func TestValuesInvertsRender(t *testing.T) {
	inverted := 0
	rapid.Check(t, func(t *rapid.T) {
		k := drawKey(t)
		key, row := drawRow(t, k)
		values, ok := k.Values(key)
		if !ok {
			require.True(t, len(k.shapes) > 1 || k.template.wildcard || k.template.placeholders[0].digestSize() > 0)
			return
		}
		inverted++
		for i, column := range k.template.Columns() {
			if !strings.Contains(k.template.text, "{"+column+"|") || row[i].Kind != cdc.Text {
				require.Equal(t, row[i], values[i])
			}
		}
		if len(k.shapes) == len(k.columns) && !k.template.wildcard {
			again, _ := k.Render(values)
			require.Equal(t, key, again)
		}
	})
	require.Positive(t, inverted)
}

func TestOverlapsAgreesWithOwns(t *testing.T) {
	shared := 0
	rapid.Check(t, func(t *rapid.T) {
		a, b := drawKey(t), drawKey(t)
		key, _ := drawRow(t, a)
		require.True(t, a.Overlaps(a))
		require.Equal(t, a.Overlaps(b), b.Overlaps(a))
		if b.Owns(key) {
			shared++
			require.True(t, a.Overlaps(b))
		}
		if !strings.Contains(key, "*") && utf8.ValidString(key) {
			constant := bind(t, strings.NewReplacer("{", "{{", "}", "}}").Replace(key))
			require.Equal(t, b.whole.MatchString(key), b.Overlaps(constant))
		}
	})
	require.Positive(t, shared)
}
