package envelope_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
)

func TestAFormThatCannotBeUsedIsRefusedWithItsFix(t *testing.T) {
	const unwrap, converter, flat = "take ExtractNewRecordState out", "JsonConverter", "canal.mq.flatMessage=true"
	for _, c := range []struct {
		format     envelope.Format
		value, fix string
	}{
		{envelope.Debezium, `{"id":1,"name":"secret"}`, unwrap},
		{envelope.Debezium, `{"id":1}`, unwrap},
		{envelope.Debezium, `{"id":1,"status":"secret","ts_ms":5}`, unwrap},
		{envelope.Debezium, `{"id":1,"name":"secret","__deleted":"true","__op":"d"}`, unwrap},
		{envelope.Debezium, `{"op":"c","source":"secret"}`, unwrap},
		{envelope.Debezium, `{"op":7,"payload":"secret"}`, unwrap},
		{envelope.Debezium, withSchema(`{"id":1}`), unwrap},
		{envelope.Debezium, withSchema(`{"id":1,"name":"secret"}`), unwrap},
		{envelope.Debezium, `{"id":"1","source":"/debezium/mysql/zoo","specversion":"1.0","data":{"after":{"name":"secret"}}}`, converter},
		{envelope.Debezium, "\x00\x00\x00\x00\x07\x02\x0csecret", converter},
		{envelope.Debezium, "\x00\x00\x00\x00\x07" + debeziumFixtures[0].value, converter},
		{envelope.Debezium, "\x02\x0csecret\xff", converter},
		{envelope.Canal, "\x18\x07\x2a\x06secret", flat},
		{envelope.Canal, "\x10\x01\x18\x07\x2a\x06secret", flat},
		{envelope.Canal, "\x08\x01secret", flat},
		{envelope.Maxwell, `{` + maxwell + `,"type":"insert","encrypted":{"iv":"AA==","bytes":"secret"}}`, "encrypt=none"},
		{envelope.Maxwell, `{"encrypted":{"iv":"AA==","bytes":"secret"}}`, "encrypt=none"},
		{envelope.Maxwell, "\x00\x01secret", "Maxwell's own Kafka producer"},
	} {
		_, err := (&envelope.Decoder{Format: c.format}).Decode([]byte(c.value))
		form, ok := errors.AsType[*envelope.FormError](err)
		require.True(t, ok, "%q: %v", c.value, err)
		assert.Contains(t, form.Fix, c.fix, c.value)
		assert.NotContains(t, err.Error(), "secret")
	}
}

// A FormError would count towards refusing the whole topic.
func TestADamagedMessageIsAnErrorThatQuotesNothing(t *testing.T) {
	const syntax, noRow, badRows = "it is not one whole JSON object", "it lacks its row", "its rows are not objects, one for each old row"
	for _, c := range []struct {
		format      envelope.Format
		value, want string
	}{
		{envelope.Debezium, `secret`, syntax},
		{envelope.Debezium, `["secret"]`, syntax},
		{envelope.Debezium, `{"after":{"name":"secret`, syntax},
		{envelope.Debezium, debeziumFixtures[0].value + "secret", syntax},
		{envelope.Debezium, `{"after":{"id":1},"source":{"db":"zoo","table":"pets","pos":"secret"},"op":"c"}`, syntax},
		{envelope.Debezium, `{"after":{"id":1},` + source + `,"op":"secret"}`, "its op is of no known kind"},
		{envelope.Debezium, `{"after":{"name":"secret"},` + source + `}`, "it is not a change"},
		{envelope.Debezium, `{` + source + `,"ddl":null}`, "it is not a change"},
		{envelope.Debezium, `{"after":{"name":"secret"},"source":{"db":"zoo"},"op":"c"}`, "it names no database or no table"},
		{envelope.Debezium, `{"before":null,"after":{"name":"secret"},` + source + `,"op":"d"}`, noRow},
		{envelope.Debezium, `{"after":"secret",` + source + `,"op":"c"}`, noRow},
		{envelope.Debezium, `{"before":"secret","after":{},` + source + `,"op":"u"}`, "its old values are not a row"},
		{envelope.Canal, `{"name":"secret"}`, "it is not a change"},
		{envelope.Canal, `{"data":[{}],"type":"secret",` + canal + `}`, "its type is of no known kind"},
		{envelope.Canal, `{"data":null,"type":"DELETE",` + canal + `}`, noRow},
		{envelope.Canal, `{"data":[ ],"type":"DELETE",` + canal + `}`, noRow},
		{envelope.Canal, `{"data":["secret"],"type":"INSERT",` + canal + `}`, badRows},
		{envelope.Canal, `{"data":[{"id":"1"},{"id":"2"}],"old":[{"name":"secret"}],"type":"UPDATE",` + canal + `}`, badRows},
		{envelope.Maxwell, `{"name":"secret"}`, "it is not a change"},
		{envelope.Maxwell, `{` + maxwell + `,"type":"secret","data":{}}`, "its type is of no known kind"},
		{envelope.Maxwell, `{` + maxwell + `,"type":"table-drop"}`, "it is not a change"},
		{envelope.Maxwell, `{` + maxwell + `,"type":"update","data":["secret"]}`, noRow},
	} {
		m, err := (&envelope.Decoder{Format: c.format}).Decode([]byte(c.value))
		if err == nil {
			err = new(envelope.Rows).Each(m, func(_, _ []envelope.Field) {})
		}
		assert.EqualError(t, err, c.want, c.value)
	}
}

func TestNoPartOfAMessagePassesForAWholeOne(t *testing.T) {
	for format, all := range fixtures {
		d := &envelope.Decoder{Format: format}
		values := []string{all[1].value}
		if format == envelope.Debezium {
			values = append(values, withSchema(all[1].value))
		}
		for _, value := range values {
			for end := 1; end < len(value); end++ {
				_, err := d.Decode([]byte(value[:end]))
				require.EqualError(t, err, "it is not one whole JSON object", value[:end])
			}
		}
	}
}
