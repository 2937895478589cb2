package message_test

import (
	"encoding/json"
	"flag"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/kafka/internal/message"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "500")
	os.Exit(m.Run())
}

var (
	now      = time.UnixMilli(1766689024200)
	products = cdc.Table{Database: "shop", Name: "products"}
)

func value(kind cdc.Kind, data string) cdc.Value { return cdc.Value{Kind: kind, Data: data} }

const updateOfFormat1 = `{"op":"u",` +
	`"before":{"id":18446744073709551615,"price":"12.50","photo":null,"attrs":null},` +
	`"after":{"id":18446744073709551615,"price":"9.00","photo":"AP8=","attrs":{"a": [1]},"note":"/w=="},` +
	`"source":{"db":"shop","table":"products","server":"s1","file":"binlog.000002","pos":5368709120,"gtid":"s1:7",` +
	`"ts_ms":1766689024123,"ts_ns":1766689024123456000},"ts_ms":1766689024200,` +
	`"columns":["id","price","photo","attrs","note"],"pk":["id"],"changed":["price","photo","attrs","note"],` +
	`"types":{"before":{"attrs":"json"},"after":{"photo":"binary","attrs":"json","note":"text/base64"}}}`

func update() cdc.Change {
	id := value(cdc.Number, "18446744073709551615")
	return cdc.Change{
		Op: cdc.OpUpdate, Table: products,
		Columns: []string{"id", "price", "photo", "attrs", "note"}, PrimaryKey: []string{"id"}, Changed: []string{"price", "photo", "attrs", "note"},
		Before: []cdc.Value{id, value(cdc.Text, "12.50"), {Kind: cdc.Null}, value(cdc.JSON, "null"), {}},
		After:  []cdc.Value{id, value(cdc.Text, "9.00"), value(cdc.Binary, "\x00\xff"), value(cdc.JSON, `{"a": [1]}`), value(cdc.Text, "\xff")},
		Origin: cdc.Origin{Server: "s1", File: "binlog.000002", Offset: 5 << 30, GTID: "s1:7", Time: time.UnixMicro(1766689024123456).UTC()},
	}
}

const markOfFormat1 = `{"op":"m","before":null,"after":null,"source":{"db":"","table":"","ts_ms":1766689024000,"ts_ns":1766689024000000000},` +
	`"ts_ms":1766689024200,"since_ns":1766689023500000000,"partitions":6,"watch":[["shop","brands"],["shop","products","sku"]]}`

func mark() *cdc.Mark {
	return &cdc.Mark{
		Since: time.UnixMilli(1766689023500).UTC(), Time: time.UnixMilli(1766689024000).UTC(), Partitions: 6,
		Watch: cdc.Watch{products: {"sku"}, {Database: "shop", Name: "brands"}: nil},
	}
}

func decode(t require.TestingT, d *message.Decoder, body []byte) (c cdc.Change) {
	m, err := d.Decode(body, &c)
	require.NoError(t, err, "%s", body)
	require.Nil(t, m)
	return c
}

func TestFormat1IsWrittenAndRead(t *testing.T) {
	var e message.Encoder
	var d message.Decoder
	want := update()
	key, body := e.Change(&want, now)
	assert.Equal(t, `["shop","products",18446744073709551615]`, string(key))
	assert.Equal(t, updateOfFormat1, string(body))
	assert.Equal(t, want, decode(t, &d, []byte(updateOfFormat1)))

	assert.Equal(t, markOfFormat1, string(e.Mark(mark(), now)))
	got, err := d.Decode([]byte(markOfFormat1), &cdc.Change{})
	require.NoError(t, err)
	assert.Equal(t, mark(), got)
}

func TestOnlyTheMarkThatHadDoubtsComesBackWithThem(t *testing.T) {
	var e message.Encoder
	var d message.Decoder
	doubted := mark()
	doubted.Doubts = []cdc.Doubt{{Missing: cdc.Applied, Problem: `channel "a" is stopped`, Fix: "start it"}}
	for _, want := range []*cdc.Mark{doubted, mark()} {
		got, err := d.Decode(e.Mark(want, now), &cdc.Change{})
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestAnUnprovenMarkCoversNothingForAReleaseThatKnowsNone(t *testing.T) {
	var e message.Encoder
	var d message.Decoder
	unproven := mark()
	unproven.Unproven = true
	assert.Contains(t, string(e.Mark(unproven, now)), `"watch":[],`)
	for _, want := range []*cdc.Mark{unproven, mark()} {
		got, err := d.Decode(e.Mark(want, now), &cdc.Change{})
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestTheMessageInTheDocsIsOneThatIsWritten(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/formats.md")
	require.NoError(t, err)
	_, example, _ := strings.Cut(string(page), "```json")
	example, _, _ = strings.Cut(example, "```")
	c := decode(t, &message.Decoder{}, []byte(example))
	_, body := new(message.Encoder).Change(&c, now)
	assert.JSONEq(t, example, string(body))
}

func TestOrderSpacingAndUnknownFieldsDoNotMatter(t *testing.T) {
	got := decode(t, &message.Decoder{}, []byte(` { "types" : { "after" : { "b" : "json" } } , "later" : [ { } ] , "changed" : null ,
		"after" : { "b" : "x" , "\u0061" : "\u00e9\ud83d\ude00" } , "columns" : [ "a" , "b" ] , "source" : { "table" : "t" } , "op" : "c" } `))
	assert.Equal(t, []cdc.Value{value(cdc.Text, "é😀"), value(cdc.JSON, `"x"`)}, got.After)
}

func TestAWatchThatChangesInPlaceIsWrittenAfresh(t *testing.T) {
	var e message.Encoder
	var d message.Decoder
	m := mark()
	for _, column := range []string{"sku", "sku", "brand_id"} {
		m.Watch[products][0] = column
		got, err := d.Decode(e.Mark(m, now), &cdc.Change{})
		require.NoError(t, err)
		assert.Equal(t, m, got)
	}
}

func TestTheKeyIsTheTableAndItsPrimaryKey(t *testing.T) {
	row := []cdc.Value{value(cdc.Number, "1"), value(cdc.Text, "a")}
	for want, c := range map[string]cdc.Change{
		`["shop","products"]`:       {Op: cdc.OpInsert, After: row},
		`["shop","products","a",1]`: {Op: cdc.OpDelete, Before: row, PrimaryKey: []string{"SKU", "id"}},
		`["shop","products",1]`:     {Op: cdc.OpUpdate, Before: row, After: make([]cdc.Value, 2), PrimaryKey: []string{"id"}},
	} {
		c.Table, c.Columns = products, []string{"id", "sku"}
		key, _ := new(message.Encoder).Change(&c, now)
		assert.Equal(t, want, string(key))
		assert.Equal(t, products, message.TableOf(key))
	}
	for _, key := range []string{"", `["shop"]`, `["shop","products"`, `[1,2]`, `{}`} {
		assert.Zero(t, message.TableOf([]byte(key)), key)
	}
}

func TestWhatCouldHideAKeyIsRefused(t *testing.T) {
	const rest = `"source":{"table":"t"},"columns":["a"]`
	for body, want := range map[string]string{
		``:                                     "not JSON",
		`[]`:                                   "not JSON",
		`{"op":"t"} secret`:                    "not JSON",
		`{"op":"t"}{}`:                         "not JSON",
		`{"op":"t","after":5}`:                 "not JSON",
		`{"op":"secret"}`:                      "op is missing or unknown",
		`{"op":"c","after":{}}`:                "names no table",
		`{"op":"m","partitions":1,"watch":[]}`: "the mark lacks",
		`{"op":"u","after":{},` + rest + `}`:   "do not fit op",
		`{"op":"c","after":{"secret":1},` + rest + `}`:                                     "columns does not list",
		`{"op":"c","after":{"a":["secret"]},` + rest + `}`:                                 "not listed in types",
		`{"op":"c","after":{"a":1},"types":{"after":{"a":"secret"}},` + rest + `}`:         "unknown type",
		`{"op":"c","after":{"a":1},"types":{"after":{"a":"binary"}},` + rest + `}`:         "not a valid string",
		`{"op":"c","after":{"a":"secret!"},"types":{"after":{"a":"binary"}},` + rest + `}`: "not valid base64",
	} {
		_, err := new(message.Decoder).Decode([]byte(body), &cdc.Change{})
		require.ErrorContains(t, err, want, body)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestOnlyALargerNumberIsANewerFormat(t *testing.T) {
	require.NoError(t, message.CheckFormat([]byte("1")))
	require.ErrorIs(t, message.CheckFormat([]byte("10")), message.ErrNewerFormat)
	for _, version := range []string{"", "0", "-2", "two"} {
		err := message.CheckFormat([]byte(version))
		require.Error(t, err)
		require.NotErrorIs(t, err, message.ErrNewerFormat)
	}
}

func anyValue(t *rapid.T) cdc.Value {
	kind := cdc.Kind(rapid.IntRange(int(cdc.Absent), int(cdc.JSON)).Draw(t, "kind"))
	if kind == cdc.Absent || kind == cdc.Null {
		return cdc.Value{Kind: kind}
	}
	pieces := []string{"0", "1", "-", ".", "e", "+", "null", "true", `"`, `\`, `\u0041`, "{", "}", "[", "]", ",", ":", " ", "\n", "\x00", "\xff", "é"}
	return value(kind, rapid.OneOf(
		rapid.String(),
		rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) }),
		rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 4), func(s []string) string { return strings.Join(s, "") }),
		rapid.SampledFrom([]string{"-9223372036854775808", "1.5e-300", "-0", "007", "NaN", `{"a": "\ud800"}`, ` {} `, `"\n"`, `1,"b":2`}),
	).Draw(t, "data"))
}

func anyChange(t *rapid.T) cdc.Change {
	names := rapid.OneOf(rapid.Just[[]string](nil), rapid.SliceOfNDistinct(rapid.String(), 0, 6, rapid.ID))
	text := rapid.String()
	c := cdc.Change{
		Op:      rapid.SampledFrom([]cdc.Op{cdc.OpInsert, cdc.OpUpdate, cdc.OpDelete, cdc.OpUnknown, cdc.OpSchema}).Draw(t, "op"),
		Table:   cdc.Table{Database: text.Draw(t, "database"), Name: rapid.StringN(1, 64, -1).Draw(t, "table")},
		Columns: names.Draw(t, "columns"), PrimaryKey: names.Draw(t, "key"), Changed: names.Draw(t, "changed"),
		Reason: text.Draw(t, "reason"), UnloggedCascades: rapid.Bool().Draw(t, "cascades"), Empty: rapid.Bool().Draw(t, "empty"),
		Gone:   rapid.Bool().Draw(t, "gone"),
		Origin: cdc.Origin{Server: text.Draw(t, "server"), File: text.Draw(t, "file"), GTID: text.Draw(t, "gtid"), Offset: rapid.Uint64().Draw(t, "offset"), Exact: rapid.Bool().Draw(t, "exact")},
	}
	if rapid.Bool().Draw(t, "timed") {
		c.Origin.Time = time.Unix(0, rapid.Int64().Draw(t, "time")).UTC()
	}
	row := rapid.SliceOfN(rapid.Custom(anyValue), len(c.Columns), len(c.Columns))
	if c.Op == cdc.OpUpdate || c.Op == cdc.OpDelete {
		c.Before = row.Draw(t, "before")
	}
	if c.Op == cdc.OpUpdate || c.Op == cdc.OpInsert {
		c.After = row.Draw(t, "after")
	}
	return c
}

func TestEveryChangeComesBackExactlyFromValidJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var e message.Encoder
		var d message.Decoder
		sent := rapid.SliceOfN(rapid.Custom(anyChange), 1, 3).Draw(t, "changes")
		var got []cdc.Change
		for i := range sent {
			key, body := e.Change(&sent[i], now)
			require.True(t, json.Valid(key) && json.Valid(body) && utf8.Valid(body), "%s %s", key, body)
			got = append(got, decode(t, &d, body))
			clear(body)
		}
		require.Equal(t, sent, got)
	})
}

func TestCuttingSparesWhatFindsKeysUntilLast(t *testing.T) {
	text := func(n int) cdc.Value { return value(cdc.Text, strings.Repeat("x", n)) }
	c := cdc.Change{
		Op: cdc.OpUpdate, Table: products, Columns: []string{"id", "SKU", "body", "title"}, PrimaryKey: []string{"id"}, Changed: []string{"body"},
		Before: []cdc.Value{text(1), text(2000), text(1), text(500)},
		After:  []cdc.Value{text(1), text(2000), text(3000), text(500)},
	}
	var e message.Encoder
	e.Mark(mark(), now)
	for limit, wantKept := range map[int]string{9000: "id SKU body title", 6000: "id SKU title", 4500: "id SKU", 1000: "id"} {
		key, body, cut := e.Fit(&c, now, limit)
		assert.LessOrEqual(t, len(key)+len(body), limit)
		assert.Equal(t, limit < 9000, cut)
		got := decode(t, &message.Decoder{}, body)
		var kept []string
		for i, column := range got.Columns {
			assert.Equal(t, got.Before[i].Kind, got.After[i].Kind)
			if got.After[i].Kind != cdc.Absent {
				kept = append(kept, column)
			}
		}
		assert.Equal(t, wantKept, strings.Join(kept, " "))
		assert.Equal(t, c.Changed, got.Changed)
	}
	assert.Equal(t, text(3000), c.After[2], "the caller's change is left alone")
}

func TestCuttingSparesTheColumnsOfAPatternThatMatches(t *testing.T) {
	long := value(cdc.Text, strings.Repeat("x", 2000))
	c := cdc.Change{Op: cdc.OpInsert, Table: products, Columns: []string{"sku", "body"}, After: []cdc.Value{long, long}}
	m := mark()
	m.Watch = cdc.Watch{cdc.Matching(`\w+\.products`): {"sku"}, cdc.Matching(`\w+\.orders`): {"body"}}
	var e message.Encoder
	var d message.Decoder
	carried, err := d.Decode(e.Mark(m, now), new(cdc.Change))
	require.NoError(t, err)
	assert.Equal(t, m, carried)

	_, body, _ := e.Fit(&c, now, 3000)
	assert.Equal(t, []cdc.Value{long, {}}, decode(t, &d, body).After)
}

func TestAChangeWhoseNamesDoNotFitReportsItsTable(t *testing.T) {
	for op, want := range map[cdc.Op]cdc.Op{cdc.OpUpdate: cdc.OpUnknown, cdc.OpSchema: cdc.OpSchema} {
		c := update()
		c.Op, c.Changed = op, []string{strings.Repeat("x", 1000)}
		_, body, cut := new(message.Encoder).Fit(&c, now, 900)
		got := decode(t, &message.Decoder{}, body)
		assert.True(t, cut)
		assert.Equal(t, cdc.Change{Op: want, Table: products, Origin: c.Origin, Reason: got.Reason}, got)
	}
}

// FuzzDecode checks that no input panics, and that whatever is accepted survives another trip.
func FuzzDecode(f *testing.F) {
	f.Add([]byte(updateOfFormat1))
	f.Add([]byte(markOfFormat1))
	f.Add([]byte(`{"op":"t","reason":"\u0000"}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		var e message.Encoder
		var d message.Decoder
		var c cdc.Change
		message.TableOf(body)
		switch m, err := d.Decode(body, &c); {
		case err != nil:
		case m != nil:
			again, err := d.Decode(e.Mark(m, now), &c)
			require.NoError(t, err)
			require.Equal(t, m, again)
		default:
			_, body := e.Change(&c, now)
			require.Equal(t, c, decode(t, &d, body))
		}
		require.Equal(t, update(), decode(t, &d, []byte(updateOfFormat1)), "an earlier message left a trace")
	})
}

func BenchmarkChange(b *testing.B) {
	c := update()
	c.Before = []cdc.Value{value(cdc.Number, "123456"), value(cdc.Text, "12.50"), {Kind: cdc.Null}, value(cdc.Number, "7"), value(cdc.Text, strings.Repeat("note ", 10))}
	c.After = c.Before
	var e message.Encoder
	var d message.Decoder
	b.Run("encode", func(b *testing.B) {
		for b.Loop() {
			e.Fit(&c, now, 1<<20)
		}
	})
	_, body := e.Change(&c, now)
	b.Run("decode", func(b *testing.B) {
		var into cdc.Change
		for b.Loop() {
			_, _ = d.Decode(body, &into)
		}
	})
}

func BenchmarkMarkOf200Tables(b *testing.B) {
	m := mark()
	for i := range 200 {
		m.Watch.Add(cdc.Table{Database: "shop", Name: "table_" + strconv.Itoa(i)}, "id", "customer_id")
	}
	var e message.Encoder
	var d message.Decoder
	for b.Loop() {
		_, _ = d.Decode(e.Mark(m, now), &cdc.Change{})
	}
}
