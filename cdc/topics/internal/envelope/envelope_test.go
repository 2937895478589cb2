package envelope_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
)

const (
	source = `"source":{"connector":"mysql","ts_ms":1700000000123,"snapshot":"false","db":"zoo","table":"pets","gtid":"u:7","file":"bin.000002","pos":940,"row":0}`
	schema = `{"type":"struct","fields":[{"field":"after","type":"struct","fields":[{"field":"id","type":"int32"},` +
		`{"field":"fed","type":"int64","name":"io.debezium.time.MicroTime"},{"field":"chip","type":"string","parameters":{"masked":"true"}}]}]}`
	canal   = `"database":"zoo","table":"pets","es":1700000000000,"ts":1700000009000,"id":3,"pkNames":["id"],"gtid":"","mysqlType":{"id":"int"}`
	maxwell = `"database":"zoo","table":"pets","ts":1700000000,"xid":12`

	debeziumAt = "zoo.pets at 1700000000123 bin.000002:940 u:7"
	otherAt    = "zoo.pets at 1700000000000"
)

type fixture struct{ name, value, want string }

var debeziumFixtures = []fixture{
	{"insert", `{"before":null,"after":{"id":1,"name":"Rex"},` + source + `,"transaction":null,"op":"c","ts_ms":1700000009000}`, "insert " + debeziumAt + ` [ > id=1 name="Rex"]`},
	{"update", `{"before":{"id":1,"name":null},"after":{"id":1,"name":"Rex"},` + source + `,"op":"u"}`, "update " + debeziumAt + ` [id=1 name=null > id=1 name="Rex"]`},
	{"update with no old row", `{"before":null,"after":{"id":1},` + source + `,"op":"u"}`, "update " + debeziumAt + ` [ > id=1]`},
	{"delete", `{"before":{"id":18446744073709551615},"after":null,` + source + `,"op":"d"}`, "delete " + debeziumAt + ` [id=18446744073709551615 > ]`},
	{"columns named as fields", `{"after":{"op":"d","payload":1,"source":"x"},` + source + `,"op":"c"}`, "insert " + debeziumAt + ` [ > op="d" payload=1 source="x"]`},
	{"escaped names", `{"after":{"\u00e9":1},"source":{"db":"z\u006fo","table":"a\"b"},"op":"c"}`, `insert zoo.a"b [ > é=1]`},
	{"snapshot row", `{"after":{"id":1},"source":{"db":"zoo","table":"pets","snapshot":"last","gtid":null,"ts_ms":0},"op":"r"}`, "snapshot insert zoo.pets [ > id=1]"},
	{"old snapshot row", `{"after":{"id":1},"source":{"db":"zoo","table":"pets","snapshot":true,"ts_sec":1700000000},"op":"c"}`, "snapshot insert " + otherAt + " [ > id=1]"},
	{"truncate", `{"before":null,"after":null,"source":{"db":"zoo","table":"pets","snapshot":null},"op":"t"}`, "truncate zoo.pets"},
	{"DDL", `{` + source + `,"databaseName":"zoo","schemaName":null,"ddl":"DROP TABLE pets","tableChanges":[{"type":"DROP"}]}`, "statement " + debeziumAt + " DROP TABLE pets"},
	{"snapshot's DDL", `{"source":{"db":"zoo","table":null,"snapshot":"true"},"databaseName":"zoo","ddl":"USE zoo"}`, "snapshot statement zoo. USE zoo"},
	{"tombstone", `null`, "nothing"},
	{"heartbeat", `{"ts_ms":1700000000123}`, "nothing"},
	{"start of a transaction", `{"status":"BEGIN","id":"u:7","event_count":null,"data_collections":null,"ts_ms":1}`, "nothing"},
	{"end of a transaction", `{"status":"END","id":"u:7","event_count":1,"data_collections":[{"data_collection":"zoo.pets","event_count":1}]}`, "nothing"},
}

var canalFixtures = []fixture{
	{"insert", `{"data":[{"id":"1"},{"id":"2"}],"old":null,"isDdl":false,"sql":"","type":"INSERT",` + canal + `}`, "insert " + otherAt + ` [ > id="1"] [ > id="2"]`},
	{
		"update", `{"data":[{"id":"1","name":"Rex"},{"id":"9","name":null}],"old":[{"name":null},{"id":"2"}],"isDdl":false,"type":"UPDATE",` + canal + `}`,
		"update " + otherAt + ` [name=null > id="1" name="Rex"] [id="2" > id="9" name=null]`,
	},
	{"minimal update", `{"data":[{"name":"Rex"}],"old":[{}],"isDdl":false,"type":"UPDATE",` + canal + `}`, "update " + otherAt + ` [ > name="Rex"]`},
	{"delete", `{"data":[{"id":"1"},{"id":"2"}],"old":null,"isDdl":false,"type":"DELETE",` + canal + `}`, "delete " + otherAt + ` [id="1" > ] [id="2" > ]`},
	{"first copy", `{"data":[{"id":"1"}],"type":"INIT","es":0,"database":"zoo","table":"pets","gtid":"u:1-7"}`, `snapshot insert zoo.pets u:1-7 [ > id="1"]`},
	{"DDL", `{"data":null,"isDdl":true,"sql":"DROP TABLE pets","type":"ERASE",` + canal + `}`, "statement " + otherAt + " DROP TABLE pets"},
	{"DDL with a list of no rows", `{"data":[],"isDdl":true,"sql":"DROP TABLE pets","type":"ERASE",` + canal + `}`, "statement " + otherAt + " DROP TABLE pets"},
	{"DDL that Canal cannot parse", `{"data":null,"isDdl":true,"sql":"ALTER TABLE pets X","type":"QUERY","database":"","table":""}`, "statement . ALTER TABLE pets X"},
	{"truncate", `{"data":null,"isDdl":true,"sql":"TRUNCATE pets","type":"TRUNCATE",` + canal + `}`, "statement " + otherAt + " TRUNCATE pets"},
	{"truncate with no text", `{"isDdl":true,"type":"TRUNCATE",` + canal + `}`, "truncate " + otherAt},
	{"write as text", `{"data":null,"isDdl":false,"sql":"DELETE FROM pets","type":"DELETE",` + canal + `}`, "statement " + otherAt + " DELETE FROM pets"},
	{"remark", `{"data":null,"isDdl":false,"sql":"DELETE FROM pets","type":"QUERY",` + canal + `}`, "query " + otherAt + " DELETE FROM pets"},
	{"heartbeat", `{"isDdl":false,"type":"MHEARTBEAT"}`, "nothing"},
}

var maxwellFixtures = []fixture{
	{"insert", `{` + maxwell + `,"type":"insert","xoffset":0,"data":{"id":1,"weight":0E-8}}`, "insert " + otherAt + " [ > id=1 weight=0E-8]"},
	{"key change", `{` + maxwell + `,"type":"update","commit":true,"data":{"id":2},"old":{"id":1}}`, "update " + otherAt + " [id=1 > id=2]"},
	{"minimal update", `{` + maxwell + `,"type":"update","data":{"id":2}}`, "update " + otherAt + " [ > id=2]"},
	{"delete", `{` + maxwell + `,"type":"delete","position":"bin.000002:940","gtid":"u:7","data":{"id":1}}`, "delete " + otherAt + " bin.000002:940 u:7 [id=1 > ]"},
	{"position of no use", `{` + maxwell + `,"type":"delete","position":"940","data":{"id":1}}`, "delete " + otherAt + " [id=1 > ]"},
	{"start of a bootstrap", `{` + maxwell + `,"type":"bootstrap-start","data":{}}`, "nothing"},
	{"bootstrap row", `{` + maxwell + `,"type":"bootstrap-insert","data":{"id":1}}`, "snapshot insert " + otherAt + " [ > id=1]"},
	{"end of a bootstrap", `{` + maxwell + `,"type":"bootstrap-complete","data":{}}`, "nothing"},
	{
		"DDL", `{"type":"table-alter","database":"zoo","table":"pets","old":{"columns":[]},"def":{"table":"cats"},"ts":1700000000000,"sql":"RENAME TABLE pets TO cats"}`,
		"statement " + otherAt + " RENAME TABLE pets TO cats",
	},
	{"DDL of a database", `{"type":"database-drop","database":"zoo","sql":"DROP DATABASE zoo"}`, "statement zoo. DROP DATABASE zoo"},
}

var fixtures = map[envelope.Format][]fixture{envelope.Debezium: debeziumFixtures, envelope.Canal: canalFixtures, envelope.Maxwell: maxwellFixtures}

func withSchema(payload string) string { return `{"schema":` + schema + `,"payload":` + payload + `}` }

// describe decodes a value, and prints all that it says.
func describe(t *testing.T, d *envelope.Decoder, value string) string {
	t.Helper()
	m, err := d.Decode([]byte(value))
	require.NoError(t, err, value)
	if m.Kind == envelope.Nothing {
		return "nothing"
	}
	var text strings.Builder
	add := func(when bool, format string, args ...any) {
		if when {
			fmt.Fprintf(&text, format, args...)
		}
	}
	add(m.Snapshot, "snapshot ")
	add(true, "%s %s.%s", []string{"", "insert", "update", "delete", "truncate", "statement", "query"}[m.Kind], m.Database, m.Table)
	add(!m.Time.IsZero(), " at %d", m.Time.UnixMilli())
	add(len(m.File) > 0, " %s:%d", m.File, m.Offset)
	add(len(m.GTID) > 0, " %s", m.GTID)
	add(len(m.SQL) > 0, " %s", m.SQL)
	if m.Kind.HasRows() {
		require.NoError(t, new(envelope.Rows).Each(m, func(before, after []envelope.Field) { add(true, " [%s > %s]", list(before), list(after)) }))
	}
	return text.String()
}

func list(fields []envelope.Field) string {
	var texts []string
	for _, f := range fields {
		texts = append(texts, fmt.Sprintf("%s=%s", f.Name, f.Value))
	}
	slices.Sort(texts)
	return strings.Join(texts, " ")
}

// shuffled returns the same JSON, with the fields of every object in some order.
func shuffled(random *rand.Rand, value string) string {
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(value), &fields) != nil || fields == nil {
		return value
	}
	texts := slices.Sorted(maps.Keys(fields))
	for i, name := range texts {
		texts[i] = fmt.Sprintf("%q:%s", name, shuffled(random, string(fields[name])))
	}
	random.Shuffle(len(texts), func(i, j int) { texts[i], texts[j] = texts[j], texts[i] })
	return "{" + strings.Join(texts, ",") + "}"
}

func indented(t *testing.T, value string) string {
	var text bytes.Buffer
	require.NoError(t, json.Indent(&text, []byte(value), " ", "\t"))
	return " " + strings.ReplaceAll(text.String(), `": `, `" : `) + "\r\n"
}

func TestEveryKindOfMessageIsReadHoweverItIsLaidOut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, format := range envelope.Formats() {
		d := &envelope.Decoder{Format: format} // One for all, so that what a message leaves behind shows in the next.
		for _, f := range fixtures[format] {
			t.Run(string(format)+"/"+f.name, func(t *testing.T) {
				values := []string{f.value}
				if format == envelope.Debezium {
					values = append(values, withSchema(f.value), withSchema(f.value), `{"schema":null,"payload":`+f.value+`}`)
				}
				for _, value := range values {
					assert.Equal(t, f.want, describe(t, d, value), value)
				}
				for _, value := range slices.Repeat(values, 4) {
					value = indented(t, shuffled(random, value))
					assert.Equal(t, f.want, describe(t, d, value), value)
				}
			})
		}
		assert.Equal(t, "nothing", describe(t, d, ""), "a tombstone")
	}
}

func TestAChangeIsRecognisedAsOfItsOwnFormatAndRefusedByTheOthers(t *testing.T) {
	for format, all := range fixtures {
		for _, f := range all {
			found, ok := envelope.Recognise([]byte(f.value))
			if f.want == "nothing" {
				assert.False(t, ok, f.value)
				continue
			}
			assert.Equal(t, format, found, f.value)
			for _, other := range slices.DeleteFunc(envelope.Formats(), func(other envelope.Format) bool { return other == format }) {
				_, err := (&envelope.Decoder{Format: other}).Decode([]byte(f.value))
				assert.Equal(t, &envelope.FormError{Form: fmt.Sprintf("in the format %s, not %s", format, other), Fix: "set format to " + string(format)}, err)
			}
		}
	}
}

func TestASchemaBelongsToItsOwnMessage(t *testing.T) {
	d, insert := &envelope.Decoder{Format: envelope.Debezium}, debeziumFixtures[0].value
	hint := func(value, column string) envelope.Hint {
		m, err := d.Decode([]byte(value))
		require.NoError(t, err)
		return m.Schema.Hint([]byte(column))
	}
	for range 2 {
		assert.Equal(t, envelope.Hint{Type: "int64", Name: "MicroTime"}, hint(withSchema(insert), "fed"))
		assert.Equal(t, envelope.Hint{Type: "string", Altered: true}, hint(withSchema(insert), "chip"))
		assert.Equal(t, envelope.Hint{Type: "int32"}, hint(withSchema(insert+`,"more":{}`), "id"))
		assert.Zero(t, hint(withSchema(insert), "other"))
		assert.Zero(t, hint(insert, "fed"))
		assert.Equal(t, "NanoTime", hint(strings.Replace(withSchema(insert), "Micro", "Nano", 1), "fed").Name)
		assert.True(t, hint(strings.Replace(withSchema(insert), `"masked":"true"`, `"truncateLength":"3"`, 1), "chip").Altered)
	}
}
