//go:build long

package topics_test

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// realColumn is a column with the values that are written to it, as SQL. Updates go from each value to the
// next, so those that some producer writes alike stand side by side.
type realColumn struct {
	name, definition string
	values           []string
}

func realValues(list string) []string { return strings.Split(list, " | ") }

func realLabels(n int) string {
	labels := make([]string, n)
	for i := range labels {
		labels[i] = fmt.Sprintf("'m%d'", i+1)
	}
	return strings.Join(labels, ",")
}

var realColumns = []realColumn{
	{"tiny", "TINYINT", realValues("-128 | 127 | 0 | NULL")},
	{"tiny_u", "TINYINT UNSIGNED", realValues("255 | 128 | 0")},
	{"small", "SMALLINT", realValues("-32768 | 32767")},
	{"small_z", "SMALLINT ZEROFILL", realValues("65535 | 32768 | 7")},
	{"medium", "MEDIUMINT", realValues("-8388608 | 8388607 | -1")},
	{"medium_z", "MEDIUMINT ZEROFILL", realValues("16777215 | 8388608 | 7")},
	{"int_u", "INT UNSIGNED NOT NULL", realValues("4294967295 | 2147483648 | 0")},
	{"int_default", "INT DEFAULT 5", realValues("5 | NULL | -2147483648")},
	{"big", "BIGINT", realValues("-9223372036854775808 | 9223372036854775807 | 9007199254740993")},
	{"big_u", "BIGINT UNSIGNED", realValues("18446744073709551615 | 9223372036854775808 | 7 | 0 | NULL")},
	{"flag", "BOOLEAN", realValues("0 | 1 | 2 | NULL")},
	{"yr", "YEAR", realValues("0 | 1901 | 2000 | 2155 | NULL")},
	{"bit1", "BIT(1) DEFAULT 1", realValues("1 | NULL | 0")},
	{"bit17", "BIT(17) DEFAULT 258", realValues("258 | NULL | 131071 | 65536 | 128")},
	{"bit32", "BIT(32)", realValues("4294967295 | 2147483648 | 16909060")},
	{"bit64", "BIT(64)", realValues("18446744073709551615 | 9223372036854775808 | 1")},
	{"price", "DECIMAL(10,2)", realValues("0 | 12 | 12.3 | -0.5 | 99999999.99 | -99999999.99 | NULL")},
	{"price_default", "DECIMAL(6,2) ZEROFILL DEFAULT 1.5", realValues("1.5 | NULL | 9999.99")},
	{"whole", "DECIMAL(10,0)", realValues("1234 | 0 | -9999999999 | 1000000000")},
	{"wide", "DECIMAL(65,30)", realValues("0 | 100 | 0.000000000000000000000000000001 | 1000000000.000000000100000001 | 1000000000.000000000100000002 | -" + strings.Repeat("9", 35) + "." + strings.Repeat("9", 30))},

	{"day", "DATE", realValues("'0000-00-00' | NULL | '0001-01-01' | '2001-01-01' | '0001-12-31' | '0069-06-15' | '0100-03-01' | '1582-10-10' | '1582-10-20' | '1969-12-31' | '1970-01-01' | '2024-05-00' | '2024-02-29' | '9999-12-31'")},
	{"day_needed", "DATE NOT NULL", realValues("'0000-00-00' | '1970-01-01' | '2024-02-29'")},
	{"day_default", "DATE DEFAULT '2011-02-03'", realValues("'0000-00-00' | '2011-02-03' | NULL | '2024-02-29'")},
	{"moment", "DATETIME", realValues("'0000-00-00' | NULL | '0001-01-01' | '1000-01-01 00:00:01' | '1969-12-31 23:59:59' | '2023-11-14 22:13:20' | '2024-03-10 02:30:01' | '9999-12-31 23:59:59'")},
	{"moment_now", "DATETIME DEFAULT CURRENT_TIMESTAMP", realValues("NULL | '1970-01-01' | '0000-00-00' | '2024-03-10 02:30:01'")},
	{"moment3", "DATETIME(3)", realValues("'1969-12-31 23:59:59.05' | '2024-03-10 02:30:00.001' | '2024-03-10 02:30:01'")},
	{"moment6", "DATETIME(6)", realValues("'2024-03-10 02:30:00.000001' | '2024-03-10 02:30:00.000002' | '2024-03-10 02:30:00.12' | '1969-12-31 23:59:59.999999' | '9999-12-31 23:59:59.999999'")},
	{"stamp", "TIMESTAMP NULL", realValues("'0000-00-00' | NULL | '1970-01-01 00:00:01' | '1991-09-14 16:30:00' | '1991-09-14 17:30:00' | '2038-01-19 03:14:07'")},
	{"stamp6", "TIMESTAMP(6) NOT NULL DEFAULT '2011-02-03 04:05:06'", realValues("'0000-00-00' | '2011-02-03 04:05:06' | '2024-03-10 02:30:00.00012'")},
	{"clock", "TIME", realValues("'00:00:00' | '24:00:00' | '00:00:01' | '12:34:56' | '-00:00:01' | '-838:59:59' | '838:59:59' | NULL")},
	{"clock2", "TIME(2) DEFAULT '01:00:00'", realValues("'01:00:00' | '25:00:00' | '-01:02:03.04' | '12:34:56.7' | NULL")},
	{"clock6", "TIME(6)", realValues("'00:00:00' | '12:34:56.000001' | '12:34:56.000002' | '-00:00:00.000001'")},

	{"fixed", "CHAR(9) DEFAULT 'cat'", realValues("'cat' | NULL | '' | 'ab  ' | ' é世😀'")},
	{"words", "VARCHAR(300)", realValues(`'' | 'ab  ' | 'null' | 'é世😀' | 'q"\\\n\0*' | NULL`)},
	{"long_words", "TEXT", realValues("'é世😀' | '' | NULL")},
	{"masked", "VARCHAR(9)", realValues("'ab' | 'cd'")},
	{"western", "VARCHAR(9) CHARACTER SET latin1", realValues("'a' | 'é' | 'è' | '€' | 'Ã©' | x'81' | x'8d'")},
	{"chinese", "VARCHAR(9) CHARACTER SET gbk", realValues("'a' | '世界' | '茅' | '⊕'")},
	{"japanese", "VARCHAR(9) CHARACTER SET sjis", realValues("'a' | '世界' | '―' | x'815f'")},
	{"two_bytes", "VARCHAR(9) CHARACTER SET ucs2", realValues("'a' | '世界'")},
	{"bytes4", "BINARY(4)", realValues("'' | x'61620000' | x'fbff2020' | x'00000001' | NULL")},
	{"bytes", "VARBINARY(9)", realValues("'' | x'00' | x'fbff' | x'69b71d' | x'abcd'")},
	{"long_bytes", "BLOB", realValues("x'fffefd8000' | NULL")},
	{"choice", `ENUM('2','1','a,b','it''s','say "x"','a\\b','é世')`, realValues("1 | 2 | 3 | 4 | 5 | 6 | 7 | 0 | NULL")},
	{"choice_needed", "ENUM('p','q') NOT NULL", realValues("0 | 1 | 2")},
	{"choice_default", "ENUM('p','q') DEFAULT 'q'", realValues("2 | NULL | 1")},
	{"choice300", "ENUM(" + realLabels(300) + ")", realValues("127 | 128 | 255 | 256 | 300")},
	{"choice200", "ENUM(" + realLabels(200) + ")", realValues("127 | 128 | 200")},
	{"choices", "SET('4','2','it''s','é世')", realValues("0 | 1 | 2 | 15 | NULL")},
	{"choices64", "SET(" + realLabels(64) + ")", realValues("18446744073709551615 | 9223372036854775808 | 2147483648 | 128")},
}

// realNoRow is the shift of the side of a change that has no row.
const realNoRow = -1

func (c realColumn) value(row, shift int) string {
	if shift == realNoRow {
		return ""
	}
	return c.values[(row+shift)%len(c.values)]
}

// The outcomes of a value, beside a list of further keys.
const (
	// realUnknown has no reading: a new row is read from MySQL, and an old one sweeps the rule.
	realUnknown = "unknown"
	// realMissed is read as another value, which is a limit that the manual states.
	realMissed = "missed"
	// realDropped is left out of its messages. That is realUnknown for a whole row, and realMissed for an update's old value.
	realDropped = "dropped"
	// realOrNull has only its own key. But it is written as NULL is, so any update of its row dirties that.
	realOrNull = "or NULL"
)

// realOnDelete returns what a delete shows of an outcome.
func realOnDelete(outcome string) string {
	switch outcome {
	case realOrNull:
		return ""
	case realDropped:
		return realUnknown
	}
	return outcome
}

// realLeftOut stands for the old value that Maxwell may have left out of any update.
const realLeftOut = "left out"

// realException says that some setups do not give exactly the binlog's key for some values.
// A star ends the beginning of a setup's name. Alone, it is any column, or any value but NULL.
type realException struct{ setups, columns, values, outcome string }

// realOutcome returns that of the first exception that applies, or "" for a value whose key must be exactly the binlog's.
func realOutcome(setup, column, value string) string {
	has := func(names, name string) bool {
		return slices.ContainsFunc(strings.Fields(names), func(pattern string) bool { ok, _ := path.Match(pattern, name); return ok })
	}
	for _, e := range realExceptions {
		isAny := e.values == "*" && !slices.Contains([]string{"", "NULL", realLeftOut}, value)
		if has(e.setups, setup) && has(e.columns, column) && (isAny || slices.Contains(realValues(e.values), value)) {
			return e.outcome
		}
	}
	return ""
}

// realDefaulting are the setups that write a column's default for NULL.
const realDefaulting = "debezium debezium-bare debezium-connect"

var realExceptions = []realException{
	{"debezium*", "flag", "2", realMissed},
	{"debezium*", "day", "'0069-06-15' | '2024-05-00'", realMissed},
	{"debezium-bare-iso", "clock*", "'25:00:00' | '838:59:59' | '-838:59:59' | '-00:00:01' | '-01:02:03.04' | '-00:00:00.000001'", realMissed},
	{"maxwell", "day", "'2024-05-00'", realMissed},
	{"maxwell-no-nulls", "day", "'2024-05-00'", realDropped},

	{"*", "western", "x'81' | x'8d'", realUnknown},
	{"*", "chinese", "'⊕'", realUnknown},
	{"*", "japanese", "'―' | x'815f'", realUnknown},

	{"debezium*", "int_default", "5", realOrNull},
	{"debezium*", "bit1", "1", realOrNull},
	{"debezium*", "bit17", "*", realOrNull},
	{"debezium*", "price_default", "1.5", realOrNull},
	{"debezium*", "fixed", "'cat'", realOrNull},
	{"debezium*", "choice_default", "2", realOrNull},
	{"debezium-connect", "clock2", "'01:00:00' | '25:00:00' | '-01:02:03.04' | NULL", realUnknown},
	{"debezium debezium-bare-iso", "clock2", "'01:00:00'", realOrNull},
	{realDefaulting, "int_default", "NULL", `"5"`},
	{realDefaulting, "bit1", "NULL", `"1"`},
	{realDefaulting, "price_default", "NULL", `"0001.50" "1.50"`},
	{"debezium", "clock2", "NULL", `"01:00:00.00"`},
	{realDefaulting, "fixed", "NULL", `"cat"`},
	{realDefaulting, "choice_default", "NULL", `"q"`},
	{realDefaulting, "day_default", "NULL", `"0000-00-00" "2011-02-03"`},
	{realDefaulting, "day_default", "'0000-00-00'", `"2011-02-03"`},
	{realDefaulting, "moment_now", "NULL", `"0000-00-00 00:00:00" "1970-01-01 00:00:00"`},
	{realDefaulting, "moment_now", "'0000-00-00'", `"1970-01-01 00:00:00"`},

	{"debezium* maxwell", "day day_default", "NULL", `"0000-00-00"`},
	{"debezium* maxwell", "moment moment_now stamp", "NULL", `"0000-00-00 00:00:00"`},
	{"debezium*", "day day_default moment moment_now stamp", "'0000-00-00'", realOrNull},
	{"debezium*", "day_needed", "'0000-00-00'", `"1970-01-01"`},
	{"debezium*", "day_needed day_default", "'1970-01-01' | '2011-02-03'", `"0000-00-00"`},
	{"debezium*", "moment_now", "'1970-01-01'", `"0000-00-00 00:00:00"`},
	{"debezium-connect", "stamp6", "'0000-00-00'", realUnknown},
	{"debezium*", "stamp6", "'0000-00-00'", `"2011-02-03 04:05:06.000000"`},
	{"debezium*", "stamp6", "'2011-02-03 04:05:06'", `"0000-00-00 00:00:00.000000"`},
	{"debezium*", "day", "'0001-01-01'", `"2001-01-01"`},
	{"debezium*", "day", "'0001-12-31'", `"2001-12-31"`},
	{"debezium*", "day", "'2001-01-01'", `"0001-01-01"`},
	{"debezium*", "moment", "'0001-01-01'", `"2001-01-01 00:00:00"`},

	{"debezium-bare", "moment", "'2023-11-14 22:13:20'", `"1970-01-01 00:28:20" "1970-01-20 16:13:20"`},
	{"debezium-bare", "moment3", "'2024-03-10 02:30:01'", `"1970-01-20 19:00:37.801"`},
	{"debezium-bare", "moment6", "'2024-03-10 02:30:00.12'", `"1970-01-20 19:00:37.800120"`},
	{"debezium-bare", "moment6", "'1969-12-31 23:59:59.999999'", realUnknown},
	{"debezium-bare", "clock6", "'00:00:00'", realUnknown},
	{"debezium-bare", "clock2", "'25:00:00'", `"00:01:30.00"`},
	{"debezium-bare", "clock2", "'01:00:00'", `"00:00:03.60"`},
	{"debezium-bare", "clock2", "NULL", `"00:00:03.60" "01:00:00.00"`},
	{"debezium-bare", "clock", "'00:00:01'", `"00:16:40"`},

	// Bytes may be in another mode, or be the text of a column that was declared with the binary character set.
	{"debezium-bare", "bytes", "x'00'", `"41413d3d"`},
	{"debezium-bare", "bytes", "x'fbff'", `"2b2f383d"`},
	{"debezium-bare", "bytes", "x'69b71d'", `"61626364" "abcd"`},
	{"debezium-bare", "bytes", "x'abcd'", `"7138303d"`},
	{"debezium-bare", "long_bytes", "x'fffefd8000'", `"2f2f37396741413d"`},
	{"debezium-bare-iso", "bytes", "x'00'", `"41413d3d"`},
	{"debezium-bare-iso", "bytes", "x'fbff'", `"2d5f383d"`},
	{"debezium-bare-iso", "bytes", "x'69b71d'", `"61626364" "abcd"`},
	{"debezium-bare-iso", "bytes", "x'abcd'", `"7138303d"`},
	{"debezium-bare-iso", "long_bytes", "x'fffefd8000'", `"5f5f37396741413d"`},
	{"debezium-connect", "bytes", "x'00'", `"3030"`},
	{"debezium-connect", "bytes", "x'fbff'", `"66626666" "7db7df"`},
	{"debezium-connect", "bytes", "x'69b71d'", `"363962373164"`},
	{"debezium-connect", "bytes", "x'abcd'", `"61626364" "69b71d"`},
	{"debezium-connect", "long_bytes", "x'fffefd8000'", `"66666665666438303030"`},
	{"canal*", "bytes", "x'fbff'", `"c3bbc3bf"`},
	{"canal*", "bytes", "x'69b71d'", `"69c2b71d"`},
	{"canal*", "bytes", "x'abcd'", `"c2abc38d"`},
	{"canal*", "long_bytes", "x'fffefd8000'", `"c3bfc3bec3bdc28000"`},

	{"debezium-connect", "moment6 clock6 masked", "*", realUnknown},
	{"debezium-connect", "clock", "'-00:00:01' | '-838:59:59' | '838:59:59' | NULL", realUnknown},
	{"debezium-bare-iso", "clock", "'00:00:00'", `"24:00:00"`},
	{"debezium-bare-iso", "clock", "'24:00:00'", `"00:00:00"`},
	{"debezium-bare-iso", "clock6", "'00:00:00'", `"24:00:00.000000"`},
	{"debezium-bare-iso", "wide", "0 | 0.000000000000000000000000000001", ""},
	{"debezium-bare-iso", "wide", "*", realUnknown},

	{"canal*", "stamp stamp6", "'0000-00-00'", ""},
	{"canal*", "stamp stamp6 two_bytes", "*", realUnknown},
	{"canal*", "western chinese japanese", "'é' | 'è' | '€' | '世界'", realUnknown},
	{"canal*", "western chinese", "'Ã©' | '茅'", `"é"`},

	{"maxwell*", "clock* bit64", "*", realUnknown},
	{"maxwell*", "day", "'1582-10-10'", `"1582-10-20"`},
	{"maxwell*", "day", "'1582-10-20'", `"1582-10-10"`},
	{"maxwell", "choice choice_default", "NULL", `""`},
	{"maxwell", "choice", "0", realOrNull},
	{"maxwell-no-nulls", "*", "NULL | '0000-00-00'", realUnknown},
	{"maxwell-no-nulls", "choice choice_needed", "0", realUnknown},
	{"maxwell-no-nulls", "day*", realLeftOut, `"0000-00-00"`},
	{"maxwell-no-nulls", "moment* stamp*", realLeftOut, `"0000-00-00 00:00:00" "0000-00-00 00:00:00.000" "0000-00-00 00:00:00.000000"`},
	{"maxwell-no-nulls", "choice choice_* choice?00", realLeftOut, `""`},
	{"maxwell-no-nulls", "*", realLeftOut, realOrNull},
}
