package envelope

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/go-faster/jx"
)

// FormError says that a message is of a form which cannot be used.
type FormError struct {
	// Form describes it, and Fix names the setting to change.
	Form, Fix string
}

// Error implements error.
func (e *FormError) Error() string { return "it is " + e.Form + ": " + e.Fix }

const jsonConverter = "set the connector's value.converter to org.apache.kafka.connect.json.JsonConverter"

// formOf recognises the form of a value that could not be decoded, or returns nil.
func (d *Decoder) formOf(value []byte, failure error) *FormError {
	if other, ok := Recognise(value); ok && other != d.Format {
		return &FormError{fmt.Sprintf("in the format %s, not %s", other, d.Format), fmt.Sprintf("set format to %s", other)}
	}
	isObject := bytes.HasPrefix(bytes.TrimSpace(value), []byte("{"))
	switch {
	case bytes.HasPrefix(value, []byte{0x10, 1, 0x18, 7}), bytes.HasPrefix(value, []byte{0x18, 7}):
		return &FormError{"Canal's protobuf", "set canal.mq.flatMessage=true"}
	case len(value) > 5 && value[0] == 0 && d.Format == Debezium:
		return &FormError{"Avro, protobuf or JSON for a schema registry", jsonConverter}
	case !isObject && isBinary(value):
		return &FormError{"not JSON, and may be Avro or protobuf", map[Format]string{
			Debezium: jsonConverter, Canal: "set canal.mq.flatMessage=true", Maxwell: "have Maxwell's own Kafka producer write the topic",
		}[d.Format]}
	case d.marks.cloudEvent:
		return &FormError{"a CloudEvent", jsonConverter}
	case d.marks.encrypted:
		return &FormError{"encrypted", "set Maxwell's encrypt=none"}
	case d.Format == Debezium && !d.marks.source && (errors.Is(failure, errNotChange) || isObject && jx.Valid(value)):
		return &FormError{"a row without its envelope, and so without its old values", "take ExtractNewRecordState out of the connector's transforms"}
	}
	return nil
}

func isBinary(value []byte) bool {
	return !utf8.Valid(value) || bytes.ContainsFunc(value, func(r rune) bool { return r < '\t' })
}

// Recognise returns the format in which a value is a change or a statement, if there is one.
func Recognise(value []byte) (Format, bool) {
	for _, format := range Formats() {
		if d := (Decoder{Format: format}); d.decode(value) == nil && d.message.Kind != Nothing {
			return format, true
		}
	}
	return "", false
}
