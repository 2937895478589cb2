package message

import (
	"bytes"
	"encoding/base64"
	"errors"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/rebuilder/rebuilder/cdc"
)

// value writes v, and returns the type that is needed to read it back.
func (e *Encoder) value(w *jx.Writer, v cdc.Value) valueType {
	switch v.Kind {
	case cdc.Number:
		if isNatural(v.Data) || e.embeddable(v.Data) == jx.Number {
			w.Buf = append(w.Buf, v.Data...)
			return typePlain
		}
		return e.base64(w, v.Data, typeRawNumber)
	case cdc.Text:
		if isPlain(v.Data) {
			w.Buf = appendQuoted(w.Buf, v.Data)
			return typePlain
		}
		if utf8.ValidString(v.Data) {
			w.Str(v.Data)
			return typePlain
		}
		return e.base64(w, v.Data, typeRawText)
	case cdc.JSON:
		if e.embeddable(v.Data) != jx.Invalid {
			w.RawStr(v.Data)
			return typeJSON
		}
		return e.base64(w, v.Data, typeRawJSON)
	case cdc.Binary:
		return e.base64(w, v.Data, typeBinary)
	default:
		w.Null()
		return typePlain
	}
}

func isNatural(text string) bool {
	for i := range len(text) {
		if text[i] < '0' || text[i] > '9' {
			return false
		}
	}
	return len(text) == 1 || len(text) > 1 && text[0] != '0'
}

// embeddable returns the type of text if it is one JSON value with no space round it.
func (e *Encoder) embeddable(text string) jx.Type {
	if !utf8.ValidString(text) {
		return jx.Invalid
	}
	// The comma ends a number as it will be ended in the message.
	e.scratch = append(append(e.scratch[:0], text...), ',')
	e.check.ResetBytes(e.scratch)
	kind := e.check.Next()
	if raw, err := e.check.Raw(); err != nil || len(raw) != len(text) || raw[0] != text[0] {
		return jx.Invalid
	}
	return kind
}

func (e *Encoder) base64(w *jx.Writer, data string, t valueType) valueType {
	e.scratch = append(e.scratch[:0], data...)
	w.Buf = append(base64.StdEncoding.AppendEncode(append(w.Buf, '"'), e.scratch), '"')
	return t
}

// appendValue adds the data of a value, given as valid JSON, to d.data.
func (d *Decoder) appendValue(raw []byte, t valueType) (cdc.Kind, error) {
	switch t {
	case typePlain:
		return d.appendPlain(raw)
	case typeJSON:
		d.data = append(d.data, raw...)
		return cdc.JSON, nil
	case typeBinary:
		return cdc.Binary, d.appendBase64(raw)
	case typeRawText:
		return cdc.Text, d.appendBase64(raw)
	case typeRawJSON:
		return cdc.JSON, d.appendBase64(raw)
	case typeRawNumber:
		return cdc.Number, d.appendBase64(raw)
	}
	return cdc.Absent, errors.New("a value has an unknown type")
}

func (d *Decoder) appendPlain(raw []byte) (cdc.Kind, error) {
	switch raw[0] {
	case 'n':
		return cdc.Null, nil
	case '"':
		text, err := d.unquote(raw)
		d.data = append(d.data, text...)
		return cdc.Text, err
	case '{', '[', 't', 'f':
		return cdc.Absent, errors.New("a value is JSON but is not listed in types")
	}
	d.data = append(d.data, raw...)
	return cdc.Number, nil
}

func (d *Decoder) appendBase64(raw []byte) error {
	text, err := d.unquote(raw)
	if err != nil {
		return err
	}
	if d.data, err = base64.StdEncoding.AppendDecode(d.data, text); err != nil {
		return errors.New("a value is not valid base64")
	}
	return nil
}

func (d *Decoder) unquote(raw []byte) ([]byte, error) {
	if raw[0] == '"' && bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1], nil
	}
	d.inner.ResetBytes(raw)
	text, err := d.inner.StrBytes()
	if err != nil {
		return nil, errors.New("a value is not a valid string")
	}
	return text, nil
}
