package envelope

import (
	"bytes"
	"encoding/json"
	"strings"
)

// Schema is the part of a Debezium message that says how its columns are written.
type Schema struct {
	text  []byte
	hints map[string]Hint
}

// Hint says how one column is written. It is zero if that is not known.
type Hint struct {
	// Type is Kafka Connect's, such as "bytes". Name is the last part of the logical type's, such as "MicroTime".
	Type, Name string
	// Altered says that Debezium is set to mask, hash or shorten the values.
	Altered bool
}

// Hint returns that of a column, which is named as in the row. The schema may be nil.
func (s *Schema) Hint(column []byte) Hint {
	if s == nil {
		return Hint{}
	}
	if s.hints == nil {
		s.hints = readHints(s.text)
	}
	return s.hints[string(column)]
}

type schemaField struct {
	Field  string        `json:"field"`
	Type   string        `json:"type"`
	Name   string        `json:"name"`
	Fields []schemaField `json:"fields"`

	Parameters struct{ Masked, TruncateLength string } `json:"parameters"`
}

func (f *schemaField) hint() Hint {
	return Hint{Type: f.Type, Name: f.Name[strings.LastIndexByte(f.Name, '.')+1:], Altered: f.Parameters.Masked+f.Parameters.TruncateLength != ""}
}

func readHints(text []byte) map[string]Hint {
	var envelope schemaField
	_ = json.Unmarshal(text, &envelope) // A column without a hint is read in every way.
	hints := map[string]Hint{}
	for _, row := range envelope.Fields {
		if row.Field == "before" || row.Field == "after" {
			for _, f := range row.Fields {
				hints[f.Field] = f.hint()
			}
		}
	}
	return hints
}

// maxSchemaBytes bounds the schemas that are kept.
const maxSchemaBytes = 8 << 20

// schemas keeps those that have been seen. A schema is most of its message, and the same for every row of a table.
type schemas struct {
	last  *Schema
	known map[string]*Schema
	bytes int
}

func (s *schemas) of(text []byte) *Schema {
	if s.last = s.known[string(text)]; s.last != nil {
		return s.last
	}
	if s.bytes += len(text); s.known == nil || s.bytes > maxSchemaBytes {
		s.known, s.bytes = map[string]*Schema{}, len(text)
	}
	s.last = &Schema{text: bytes.Clone(text)}
	s.known[string(text)] = s.last
	return s.last
}

// cut returns the payload of a message that has the last schema, without reading that again.
func (s *schemas) cut(value []byte) (payload []byte, ok bool) {
	if s.last == nil {
		return nil, false
	}
	for _, prefix := range [...][]byte{[]byte(`{"schema":`), s.last.text, []byte(`,"payload":`)} {
		if value, ok = bytes.CutPrefix(value, prefix); !ok {
			return nil, false
		}
	}
	return bytes.CutSuffix(value, []byte("}"))
}
