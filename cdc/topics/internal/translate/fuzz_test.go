package translate

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/watchlist"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/spelling"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// everyType is a table with a column of each type, named a, b and so on. Rules need them all.
func everyType() *table {
	labels := []string{"x", "it's", ""}
	t := &table{primaryKey: []string{"a"}, identity: []string{"a"}, index: map[string]int{}}
	for i, c := range []schema.Column{
		{Type: schema.Integer, DataType: "bigint", Unsigned: true}, {Type: schema.Year}, {Type: schema.Bit}, {Type: schema.Decimal, Scale: 2}, {Type: schema.Float},
		{Type: schema.Text, Charset: "utf8mb4"}, {Type: schema.Text, Charset: "latin1"}, {Type: schema.Text, Charset: "gbk"},
		{Type: schema.Text, DataType: "uuid"}, {Type: schema.Text, DataType: "inet6"}, {Type: schema.Text, DataType: "enum", Labels: labels},
		{Type: schema.Enum, DataType: "enum", Labels: labels}, {Type: schema.Set, Labels: labels}, {Type: schema.Date}, {Type: schema.Time, Scale: 1},
		{Type: schema.DateTime}, {Type: schema.DateTime, Scale: 6}, {Type: schema.Timestamp}, {Type: schema.Binary, DataType: "binary", Length: 4}, {Type: schema.JSON},
	} {
		c.Name, c.Nullable = string(rune('a'+i)), i > 0
		t.columns, t.index[c.Name] = append(t.columns, spelling.Column{Column: c, Precision: 20, Default: "1", HasDefault: i%2 == 1}), i
	}
	t.carry(&watchlist.Entry{Columns: strings.Split("bcdefghijklmnopqrst", "")}, false)
	return t
}

// ownWords matches every error that there may be, so that none has anything of the message.
var ownWords = regexp.MustCompile(`^(it is (not one whole JSON object|not a change|in the format \w+, not \w+: set format to \w+|` +
	`(Canal's protobuf|Avro, protobuf or JSON for a schema registry|not JSON, and may be Avro or protobuf|a CloudEvent|encrypted|` +
	`a row without its envelope, and so without its old values): (set|have|take) [\w '.=]+)|its (op|type) is of no known kind|` +
	`it names no database or no table|it lacks its row|its old values are not a row|its rows are not objects, one for each old row)$`)

// fuzz reads a whole message, and also puts some JSON into each column.
func fuzz(f *testing.F, format envelope.Format, seeds ...string) {
	for _, seed := range seeds {
		f.Add([]byte(seed), []byte(`{"a":1}`))
	}
	for _, column := range edges {
		f.Add([]byte(nil), []byte(column.edges[0].json))
	}
	def := everyType()
	f.Fuzz(func(t *testing.T, value, text []byte) {
		d := envelope.Decoder{Format: format}
		for range 2 { // The second time, the schema is known.
			fuzzMessage(t, &d, def, value, text)
		}
		for _, c := range def.columns {
			row := fmt.Sprintf(`{"a":1,%q:%s}`, c.Name, text)
			fuzzMessage(t, &d, def, []byte(map[envelope.Format]string{
				envelope.Debezium: debezium("u", "t", row, row), envelope.Canal: canal("UPDATE", "t", `[{"z":1}]`, "["+row+"]"), envelope.Maxwell: maxwell("update", "t", `{"b":1}`, row),
			}[format]), nil)
		}
	})
}

func fuzzMessage(t *testing.T, d *envelope.Decoder, def *table, value, header []byte) {
	var run Run
	m, err := d.Decode(value)
	m.ReadHeaders(func(string) ([]byte, bool) { return header, true })
	if skim(m.SQL, string(m.Database)); err == nil && m.Kind.HasRows() {
		reader := rowReader{format: d.Format, hidesNulls: d.Format == envelope.Maxwell}
		if err = reader.read(def, m, cdc.Origin{}, &run); err == nil {
			require.NotEmpty(t, run.Changes)
		}
	}
	if err != nil {
		require.Regexp(t, ownWords, err.Error())
	}
	require.LessOrEqual(t, len(run.Changes), 3*maxImages*(1+strings.Count(string(value), ",")))
	for _, c := range run.Changes {
		if c.Op != cdc.OpInsert && len(c.Before) != len(c.Columns) || c.Op != cdc.OpDelete && len(c.After) != len(c.Columns) {
			t.Fatalf("a change lacks values: %+v", c)
		}
		for _, v := range slices.Concat(c.Before, c.After) {
			if len(v.Data) > 3*len(value) || v.Kind == cdc.Text && !utf8.ValidString(v.Data) {
				t.Fatalf("%q is no reading", v.Data)
			}
		}
	}
}

func FuzzDebezium(f *testing.F) {
	const row = `{"a":-1,"d":"BNI=","n":11323,"o":1000000,"p":0,"q":1700000000000001,"r":"2001-01-01T00:00:00Z","s":"abcd"}`
	fuzz(f, envelope.Debezium, debezium("u", "t", row, row), debezium("d", "t", row, "null"), debeziumDDL("zoo", "DROP TABLE zoo.t"), `{"ts_ms":1}`, "\x00\x00\x00\x00\x01\x02",
		`{"schema":{"fields":[{"field":"after","fields":[{"field":"q","type":"int64","name":"NanoTimestamp"}]}]},"payload":`+debezium("c", "t", "null", row)+`}`)
}

func FuzzCanal(f *testing.F) {
	const rows = `[{"a":"1","d":"12.0","g":"é","l":"2","m":"3","o":"-01:02:03.4","r":"2024-11-03 01:30:00","s":"ÿ"},{"a":"2"}]`
	fuzz(f, envelope.Canal, canal("UPDATE", "t", `[{"a":"3"},{}]`, rows), canal("DELETE", "t", "null", rows), canalText("QUERY", "zoo", "DELETE FROM t", false), "\x18\x07")
}

func FuzzMaxwell(f *testing.F) {
	const row = `{"a":1,"d":0E-8,"l":"it''s","m":["x",""],"n":"1582-10-20","s":"YWI=","t":{"a":null}}`
	fuzz(f, envelope.Maxwell, maxwell("update", "t", `{"a":2,"l":null}`, row), maxwell("delete", "t", "null", row),
		`{"type":"table-drop","database":"zoo","position":"bin.1:4","sql":"DROP TABLE t"}`, `{"encrypted":{}}`)
}
