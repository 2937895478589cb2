package plan

import (
	"encoding/json"
	"fmt"

	"github.com/go-faster/jx"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/keytmpl"
)

// Encoder turns the payload of a row into the items that Redis is given for it.
type Encoder struct {
	Rule *Rule
	// Names are those of the payload's columns.
	Names []string
	json  jx.Writer
	// fields has what precedes each value in a JSON object.
	fields []string
}

// Append adds a row's items. A NULL leaves out its field or member, and a NULL string has no value.
func (e *Encoder) Append(items []string, payload []cdc.Value) []string {
	switch b := e.Rule; {
	case b.Type == JSON:
		return append(items, e.object(payload))
	case b.Type == Hash && !b.IsGroup():
		for i, v := range payload {
			if v.Kind != cdc.Null {
				items = append(items, e.Names[i], keytmpl.Text(v))
			}
		}
		return items
	case payload[0].Kind == cdc.Null || payload[len(payload)-1].Kind == cdc.Null:
		return items
	case b.Type == String:
		return append(items, payload[0].Data)
	case b.Type == Hash:
		return append(items, keytmpl.Text(payload[0]), keytmpl.Text(payload[1]))
	case b.Type == ZSet:
		return append(items, payload[1].Data, keytmpl.Text(payload[0]))
	default:
		return append(items, keytmpl.Text(payload[0]))
	}
}

func (e *Encoder) object(payload []cdc.Value) string {
	w := &e.json
	for i := len(e.fields); i < len(payload); i++ {
		if w.Reset(); i > 0 {
			w.Comma()
		}
		w.FieldStart(e.Names[i])
		e.fields = append(e.fields, string(w.Buf))
	}
	w.Reset()
	w.ObjStart()
	for i, v := range payload {
		w.RawStr(e.fields[i])
		switch v.Kind {
		case cdc.Number, cdc.JSON:
			w.RawStr(v.Data)
		case cdc.Text:
			w.Str(v.Data)
		case cdc.Binary:
			w.Base64(append([]byte{}, v.Data...))
		default:
			w.Null()
		}
	}
	w.ObjEnd()
	return string(w.Buf)
}

// Gone returns the dirty members that are not among the items loaded for them.
func (r Spec) Gone(dirty []cdc.Value, items []string) []string {
	first, stride := 0, 1
	switch r.Type {
	case Hash:
		stride = 2
	case ZSet:
		first, stride = 1, 2
	}
	loaded := map[string]bool{}
	for i := first; i < len(items); i += stride {
		loaded[items[i]] = true
	}
	var gone []string
	for _, member := range dirty {
		if text := keytmpl.Text(member); !loaded[text] {
			gone = append(gone, text)
		}
	}
	return gone
}

type storedValue struct {
	Kind cdc.Kind `json:"kind"`
	// Data is bytes, so that JSON keeps whole what is not UTF-8.
	Data []byte `json:"data"`
}

// EncodeValues gives values the form in which cursors and queues store them. Nil is "".
func EncodeValues(values []cdc.Value) string {
	if values == nil {
		return ""
	}
	stored := Map(values, func(v cdc.Value) storedValue { return storedValue{v.Kind, []byte(v.Data)} })
	text, _ := json.Marshal(stored) // It cannot fail for this type.
	return string(text)
}

// DecodeValues reverses EncodeValues.
func DecodeValues(text string) ([]cdc.Value, error) {
	if text == "" {
		return nil, nil
	}
	var stored []storedValue
	if err := json.Unmarshal([]byte(text), &stored); err != nil {
		return nil, fmt.Errorf("read a stored place: %w", err)
	}
	return Map(stored, func(v storedValue) cdc.Value { return cdc.Value{Kind: v.Kind, Data: string(v.Data)} }), nil
}
