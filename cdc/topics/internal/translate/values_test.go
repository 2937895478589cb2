package translate

import (
	"encoding/base64"
	"fmt"
	"math/big"
	"math/rand"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/quick"

	"github.com/go-faster/jx"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/spelling"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// edge is some JSON with its readings, which " | " separates.
type edge struct {
	// from has the initials of the producers. After a colon comes the type in Debezium's schema, and after another its name.
	from, json, want string
	// hides says that the same JSON on both sides of an update may be a change.
	hides bool
}

const none, hides, shows = "none", true, false

var edges = []struct {
	column string
	edges  []edge
}{
	{"INT", []edge{
		{"DM", `-2147483648`, "-2147483648", shows}, {"C", `"-7"`, "-7", shows}, {"C", `"007"`, "7", shows}, {"C", `"000"`, "0", shows},
		{"DCM", `null`, "NULL", shows}, {"D", `"1234"`, "1234", shows}, {"DM", `1.5`, none, shows}, {"DCM", `{}`, none, shows},
	}},
	{"INT NOT NULL", []edge{{"DCM", `null`, none, hides}}},
	{"INT DEFAULT 5", []edge{{"D", `5`, "5 | NULL", hides}, {"D", `6`, "6", shows}, {"M", `5`, "5", shows}, {"D", `null`, "NULL", shows}}},
	{"INT NOT NULL DEFAULT 5", []edge{{"D", `5`, "5", shows}}},
	{"INT(4) ZEROFILL DEFAULT 5", []edge{{"D", `5`, "5 | NULL", hides}, {"M", `-1`, "4294967295", shows}}},
	{"TINYINT UNSIGNED", []edge{{"M", `-1`, "255", shows}, {"D", `255`, "255", shows}}},
	{"SMALLINT UNSIGNED", []edge{{"M", `-32768`, "32768", shows}}},
	{"MEDIUMINT UNSIGNED", []edge{{"M", `-1`, "16777215", shows}}},
	{"BIGINT", []edge{{"DM", `9007199254740993`, "9007199254740993", shows}, {"DM", `-9223372036854775808`, "-9223372036854775808", shows}}},
	{"BIGINT UNSIGNED", []edge{
		{"DM", `-1`, "18446744073709551615", shows}, {"DM", `18446744073709551615`, "18446744073709551615", shows}, {"DM", `18446744073709551616`, none, shows},
		{"D", `"AP//////////"`, "18446744073709551615", shows}, {"D:bytes", `"Bw=="`, "7", shows}, {"D:string", `"1234"`, "1234", shows},
	}},
	{"BOOLEAN DEFAULT TRUE", []edge{{"D", `true`, "1 | NULL", hides}, {"D", `false`, "0", shows}, {"DM", `-128`, "-128", shows}}},
	{"YEAR", []edge{{"DM", `1900`, "0", shows}, {"C", `"0000"`, "0", shows}, {"DM", `2155`, "2155", shows}}},
	{"BIT(1) DEFAULT 1", []edge{{"D", `true`, "1 | NULL", hides}, {"D", `false`, "0", shows}, {"C", `"1"`, "1", shows}, {"M", `1`, "1", shows}}},
	{"BIT(32)", []edge{{"D", `"AQAAgA=="`, "2147483649", shows}, {"M", `-2147483647`, "2147483649", shows}}},
	{"BIT(64)", []edge{{"D", `"//////////8="`, "18446744073709551615", shows}, {"C", `"18446744073709551615"`, "18446744073709551615", shows}, {"M", `1`, none, hides}}},
	{"DECIMAL(10, 2)", []edge{
		{"D", `"BM4="`, "12.30", shows}, {"D", `"zg=="`, "-0.50", shows}, {"D", `"AA=="`, "0.00", shows}, {"DC", `"12.30"`, "12.30", shows},
		{"C", `"12.0"`, "12.00", shows}, {"DM", `0E-8`, "0.00", shows}, {"D", `9.999999999E7`, "99999999.99", shows}, {"DM", `-0.0`, "0.00", shows},
		{"DM", `0.001`, none, shows}, {"DM", `1E9`, none, shows}, {"DM", `1E999999`, none, shows},
	}},
	{"DECIMAL(10, 0)", []edge{{"D", `"1234"`, "-2658824 | 1234", shows}, {"D:bytes:Decimal", `"1234"`, "-2658824", shows}, {"D:string", `"1234"`, "1234", shows}}},
	{"DECIMAL(20, 8)", []edge{
		{"DM", `1E-8`, "0.00000001", shows}, {"DM", `123456789012.00000001`, "123456789012.00000001", shows}, {"D", `1.5`, "1.50000000", shows},
		{"D", `1.0E9`, none, hides}, {"D:double", `1000000000`, none, hides}, {"D:bytes:Decimal", `1.0E9`, "1000000000.00000000", shows},
	}},
	{"DECIMAL(5, 2) DEFAULT 1.5", []edge{{"D", `"AJY="`, "1.50 | NULL", hides}, {"D", `"AMg="`, "2.00", shows}}},
	{"FLOAT", []edge{{"DM", `0.10000000149011612`, "0.1", shows}, {"C", `"1.0E-7"`, "1e-7", shows}, {"C", `"NaN"`, none, shows}}},
	{"DOUBLE", []edge{{"DM", `1.0E21`, "1e+21", shows}, {"C", `"3.0"`, "3", shows}}},

	{"DATE", []edge{
		{"D", `19782`, "2024-02-29", shows}, {"D", `-1`, "1969-12-31", shows}, {"D", `0`, "1970-01-01", shows}, {"D", `2932896`, "9999-12-31", shows},
		{"D", `2932897`, none, shows}, {"D", `"2024-02-29Z"`, "2024-02-29", shows}, {"CM", `"0000-00-00"`, "0000-00-00", shows}, {"C", `"2024-00-15"`, "2024-00-15", shows},
		{"D", `11323`, "2001-01-01 | 0001-01-01", hides}, {"D", `"2001-12-31Z"`, "2001-12-31 | 0001-12-31", hides}, {"D", `11688`, "2002-01-01", shows},
		{"M", `"1582-10-20"`, "1582-10-20 | 1582-10-10", hides}, {"M", `"1582-10-25"`, "1582-10-25", shows}, {"C", `"1582-10-20"`, "1582-10-20", shows},
		{"DM", `null`, "NULL | 0000-00-00", hides}, {"C", `null`, "NULL", shows}, {"D", `{"year":2024,"month":2,"day":29}`, none, hides},
	}},
	{"DATE NOT NULL", []edge{{"D", `0`, "1970-01-01 | 0000-00-00", hides}, {"D", `"1970-01-01Z"`, "1970-01-01 | 0000-00-00", hides}, {"M", `null`, "0000-00-00", shows}}},
	{"DATE DEFAULT '2024-02-29'", []edge{{"D", `19782`, "2024-02-29 | 0000-00-00 | NULL", hides}, {"D", `19783`, "2024-03-01", shows}}},
	{"DATETIME", []edge{
		{"D", `1700000001000`, "2023-11-14 22:13:21", shows}, {"D", `1700000001000000`, "2023-11-14 22:13:21", shows}, {"D", `-1000`, "1969-12-31 23:59:59", shows},
		{"D", `1700000000000`, "2023-11-14 22:13:20 | 1970-01-20 16:13:20 | 1970-01-01 00:28:20", shows}, {"D:int64:Timestamp", `1700000000000`, "2023-11-14 22:13:20", shows},
		{"D:int64:NanoTimestamp", `1700000000000000000`, "2023-11-14 22:13:20", shows}, {"D:int64:NanoTimestamp", `null`, none, hides},
		{"D", `"2024-03-10T02:30Z"`, "2024-03-10 02:30:00", shows}, {"CM", `"9999-12-31 23:59:59"`, "9999-12-31 23:59:59", shows}, {"CM", `"2024-03-10"`, none, shows},
	}},
	{"DATETIME DEFAULT CURRENT_TIMESTAMP", []edge{
		{"D", `0`, "1970-01-01 00:00:00 | 0000-00-00 00:00:00 | NULL", hides}, {"D", `1000`, "1970-01-01 00:00:01", shows}, {"D:int64:NanoTimestamp", `0`, none, hides},
	}},
	{"DATETIME(3)", []edge{{"D", `-950`, "1969-12-31 23:59:59.050", shows}, {"D", `"2024-03-10T02:30:00.12Z"`, "2024-03-10 02:30:00.120", shows}}},
	{"DATETIME(6)", []edge{
		{"D", `1700000000000001`, "2023-11-14 22:13:20.000001", shows}, {"D", `1700000000123`, none, hides}, {"D:int64:Timestamp", `1700000000123`, none, hides},
		{"D:int64:MicroTimestamp", `1`, "1970-01-01 00:00:00.000001", shows}, {"DM", `null`, "NULL | 0000-00-00 00:00:00.000000", hides},
	}},
	{"TIMESTAMP(3) NULL", []edge{
		{"D", `"2038-01-19T03:14:07.5Z"`, "2038-01-19 03:14:07.500", shows}, {"D", `"2001-01-01T00:00:00Z"`, "2001-01-01 00:00:00.000", shows},
		{"D", `"2024-03-10 10:30:00"`, none, shows}, {"M", `"2024-03-10 02:30:00.120"`, "2024-03-10 02:30:00.120", shows},
		{"C", `"2024-11-03 12:30:00"`, none, shows}, {"C", `"2024-11-03 01:30:00"`, none, hides}, {"C", `"0000-00-00 00:00:00"`, "0000-00-00 00:00:00.000", shows},
	}},
	{"TIMESTAMP NULL DEFAULT '2000-01-01 00:00:00'", []edge{
		{"D", `"1999-12-31T18:15:00Z"`, "1999-12-31 18:15:00 | 0000-00-00 00:00:00 | NULL", hides}, {"D", `"2020-01-01T00:00:00Z"`, "2020-01-01 00:00:00", shows},
		{"D", `"2000-01-01T00:00:00+08:00"`, none, hides},
	}},
	{"TIME", []edge{
		{"D", `-3020399000000`, "-838:59:59", shows}, {"D", `1000000`, "00:16:40 | 00:00:01", shows}, {"D:int64:MicroTime", `1000000`, "00:00:01", shows},
		{"D:int32:Time", `86399000`, "23:59:59", shows}, {"D", `"12:34Z"`, "12:34:00", shows}, {"C", `"-838:59:59"`, "-838:59:59", shows}, {"M", `"12:34:56"`, none, hides},
		{"D", `"00:00:00Z"`, "00:00:00 | 24:00:00", hides}, {"C", `"00:00:00"`, "00:00:00", shows},
		{"D", `null`, "NULL", hides}, {"D:int64:MicroTime", `null`, "NULL", shows}, {"D:int32:Time D:string:IsoTime", `null`, none, hides}, {"CM", `null`, "NULL", shows},
	}},
	{"TIME NOT NULL DEFAULT '01:00:00'", []edge{{"D:int32:Time", `3600000`, none, hides}, {"D:int64:MicroTime", `3600000000`, "01:00:00", shows}}},
	{"TIME(6)", []edge{
		{"D", `-500001`, "-00:00:00.500001", shows}, {"D", `90062012345`, "25:01:02.012345", shows}, {"D", `0`, none, hides},
		{"D:int64:NanoTime", `1000`, "00:00:00.000001", shows}, {"D:int32:Time", `1000`, none, hides}, {"C", `"-00:00:00.5"`, "-00:00:00.500000", shows},
	}},

	{"VARCHAR(9) CHARACTER SET utf8mb4", []edge{
		{"DCM", `"é\u4e16\ud83d\ude00 \"\\\n\u0000"`, "é世😀 \"\\\n\x00", shows}, {"DCM", `""`, "", shows}, {"DCM", `"null"`, "null", shows}, {"DCM", "\"\xff\"", none, shows},
		{"DCM", `7`, none, shows}, {"D", `"__debezium_unavailable_value"`, none, shows}, {"D:string::altered", `"***"`, none, hides},
	}},
	{"CHAR(9) DEFAULT 'cat'", []edge{{"D", `"cat"`, "cat | NULL", hides}, {"D", `"Cat"`, "Cat", shows}}},
	{"CHAR(9) CHARACTER SET latin1", []edge{{"DM", `"€é"`, "€é", shows}, {"DCM", `"a\ufffd"`, none, hides}, {"C", `"é"`, "é | Ã©", shows}, {"C", `"Á"`, none, hides}}},
	{"CHAR(9) CHARACTER SET gbk", []edge{{"DM", `"世界"`, "世界", shows}, {"C", `"世"`, "世", shows}, {"C", `"é"`, "é | 茅", shows}, {"DCM", `"♁"`, none, hides}}},
	{"CHAR(9) CHARACTER SET sjis", []edge{{"DM", `"世"`, "世", shows}, {"DM", `"—"`, none, hides}, {"C", `"世"`, none, hides}}},
	{"CHAR(9) CHARACTER SET hp8", []edge{{"DCM", `"a"`, "a", shows}, {"DCM", `"é"`, none, hides}}},
	{"CHAR(9) CHARACTER SET swe7", []edge{{"D", `"a"`, "a", shows}, {"D", `"{"`, none, shows}}},
	{"CHAR(9) CHARACTER SET ucs2", []edge{{"DM", `"世"`, "世", shows}, {"C", `"\u0000a"`, none, hides}}},
	{`ENUM('2', '1', 'it''s', 'a\\b', 'a,b')`, []edge{
		{"C", `"1"`, "2", shows}, {"DM", `"1"`, "1", shows}, {"C", `"0"`, "", shows}, {"C", `"6"`, none, shows}, {"C", `"a,b"`, "a,b", shows},
		{"DM", `"it''s"`, "it's", shows}, {"DM", `"a\\\\b"`, `a\b`, shows}, {"DM", `"a\\b"`, `a\b`, shows}, {"D", `""`, "", shows}, {"DM", `"other"`, none, shows},
		{"M", `null`, "NULL | ", hides}, {"DC", `null`, "NULL", shows},
	}},
	{`ENUM('a\\b', 'a\\\\b') NOT NULL`, []edge{{"D", `"a\\\\b"`, none, shows}, {"M", `null`, "", shows}}},
	{`SET('4', '2', 'it''s')`, []edge{
		{"C", `"2"`, "2", shows}, {"C", `"5"`, "4,it's", shows}, {"C", `"8"`, none, shows}, {"C", `"0"`, "", shows}, {"D", `"2,4"`, "4,2", shows}, {"D", `""`, "", shows},
		{"M", `["it''s","4"]`, "4,it's", shows}, {"M", `[]`, "", shows}, {"M", `[""]`, "", shows}, {"M", `["other"]`, none, shows}, {"M", `[4]`, none, shows},
	}},
	{`SET('', 'a')`, []edge{{"C", `"3"`, "a", shows}, {"M", `["","a"]`, "a", shows}, {"D", `"a"`, none, shows}}},
	{"BINARY(4)", []edge{
		{"D:bytes M", `"YWI="`, "x61620000", shows}, {"C", `"ÿ\u0080"`, "xff800000 | xc3bfc280", shows}, {"DCM", `""`, "x00000000", shows},
		{"C", `"世"`, "xe4b89600", shows}, {"D C", `"a\ufffd"`, none, shows},
		{"D", `"-_8gIA=="`, "xfbff2020", shows}, {"D", `"fbff2020"`, "xfbff2020", shows}, {"M", `"YWJjZGU="`, none, shows},
	}},
	{"VARBINARY(99)", []edge{
		{"D D:string", `"abcd"`, "x69b71d | xabcd | x61626364", shows}, {"D:bytes M", `"abcd"`, "x69b71d", shows}, {"D", `"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`, none, shows},
	}},
	{"POINT", []edge{{"D", `{"wkb":"AQ==","srid":null}`, none, shows}, {"M", `"POINT (1 2)"`, none, shows}, {"C", `"\u0000ð"`, "x00f0", shows}}},
	{"JSON", []edge{{"DC", `"{\"a\":1}"`, `{"a":1}`, shows}, {"M", `{"a":1}`, `{"a":1}`, shows}, {"M", `null`, "NULL | null", shows}, {"C", `"JSON_SET(@1)"`, none, shows}}},
}

func (e edge) writings() (all []spelling.Written) {
	for from := range strings.FieldsSeq(e.from) {
		parts := append(strings.Split(from, ":"), "", "", "")
		for _, initial := range parts[0] {
			format := map[rune]envelope.Format{'D': envelope.Debezium, 'C': envelope.Canal, 'M': envelope.Maxwell}[initial]
			all = append(all, spelling.Written{Format: format, JSON: jx.Raw(e.json), Hint: envelope.Hint{Type: parts[1], Name: parts[2], Altered: parts[3] != ""}})
		}
	}
	return all
}

// It is here, and not beside package spelling, because its columns are to come from a real catalog.
func TestEdgeValuesHaveExactlyTheseReadings(t *testing.T) {
	t.Parallel()
	var columns []string
	for i, c := range edges {
		columns = append(columns, fmt.Sprintf("c%d %s", i, c.column))
	}
	db := testenv.MySQL(t)
	db.Exec(t, "CREATE TABLE edges ("+strings.Join(columns, ", ")+")")
	def, err := (&catalog{db: db.DB}).read(t.Context(), cdc.Table{Database: db.Name, Name: "edges"})
	require.NoError(t, err)
	for i, c := range edges {
		for _, e := range c.edges {
			for _, w := range e.writings() {
				column, what, got := &def.columns[i], fmt.Sprintf("%s: %s from %s %v", c.column, e.json, w.Format, w.Hint), none
				readings := column.Readings(nil, w)
				if len(readings) > 0 {
					got = join(readings, " | ")
				}
				assert.Equal(t, e.want, got, what)
				assert.Equal(t, e.hides, column.MayHide(w), "hiding by %s", what)
				assert.False(t, slices.ContainsFunc(readings, func(v cdc.Value) bool { return v.Kind != cdc.Null && v.Kind != column.Type.Kind() }), what)
			}
		}
	}
}

func TestADecimalIsAmongTheReadingsOfEveryWayToWriteIt(t *testing.T) {
	t.Parallel()
	require.NoError(t, quick.Check(func(seed int64) bool {
		random := rand.New(rand.NewSource(seed))
		column := spelling.Column{Column: schema.Column{Type: schema.Decimal}, Precision: 1 + random.Intn(65)}
		column.Scale = random.Intn(min(column.Precision, 30) + 1)
		digits := 1 + random.Intn(column.Precision)
		unscaled := new(big.Int).Rand(random, power(digits))
		unscaled.Mul(unscaled, power(random.Intn(column.Precision-digits+1))).Mul(unscaled, big.NewInt(1-2*random.Int63n(2)))
		number := new(big.Rat).SetFrac(unscaled, power(column.Scale))
		want := cdc.Value{Kind: cdc.Text, Data: number.FloatString(column.Scale)}
		for _, e := range []edge{
			{from: "D D:bytes", json: strconv.Quote(javaBytes(unscaled))},
			{from: "D D:string C", json: strconv.Quote(want.Data)},
			{from: "C", json: strconv.Quote(number.FloatString(column.Scale + 1))},
			{from: "D:bytes M", json: want.Data},
			{from: "D:bytes M", json: fmt.Sprintf("%dE-%d", unscaled, column.Scale)},
		} {
			for _, w := range e.writings() {
				assert.Contains(t, column.Readings(nil, w), want, e)
			}
		}
		for _, w := range (edge{from: "D D:double", json: javaDouble(number)}).writings() {
			if readings := column.Readings(nil, w); len(readings) > 0 || column.Precision <= 15 {
				assert.Equal(t, []cdc.Value{want}, readings, "%s as a double", w.JSON)
			}
		}
		return !t.Failed()
	}, &quick.Config{MaxCount: 1000, Rand: rand.New(rand.NewSource(1))}))
}

func power(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// javaBytes is the base64 of a number in two's complement.
func javaBytes(n *big.Int) string {
	size := n.BitLen()/8 + 1
	wrapped := new(big.Int).Mod(n, new(big.Int).Lsh(big.NewInt(1), uint(8*size)))
	return base64.StdEncoding.EncodeToString(wrapped.FillBytes(make([]byte, size)))
}

func javaDouble(number *big.Rat) string {
	f, _ := number.Float64()
	text, exponent := strconv.FormatFloat(f, 'f', -1, 64), ""
	if size := max(f, -f); size != 0 && (size < 1e-3 || size >= 1e7) {
		text, exponent, _ = strings.Cut(strconv.FormatFloat(f, 'e', -1, 64), "e")
		n, _ := strconv.Atoi(exponent)
		exponent = "E" + strconv.Itoa(n)
	}
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text + exponent
}
