package spelling

import (
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
)

func (r *reading) binary() {
	isBytes := strings.HasSuffix(r.DataType, "binary") || strings.HasSuffix(r.DataType, "blob")
	switch {
	case !r.quoted:
	case r.Format == envelope.Canal:
		r.addBytes(charmap.ISO8859_1.NewEncoder().Bytes([]byte(r.text)))
		if isBytes {
			r.declaredAsText()
		}
	case !isBytes: // Geometry is written as an object, or as text.
	case r.Format == envelope.Maxwell || r.Hint.Type == "bytes":
		r.addBytes(base64.StdEncoding.DecodeString(r.text))
	default:
		r.addBytes(base64.StdEncoding.Strict().DecodeString(r.text))
		r.addBytes(base64.URLEncoding.Strict().DecodeString(r.text))
		r.addBytes(hex.DecodeString(r.text))
		r.declaredAsText()
	}
	if slices.ContainsFunc(r.values[r.first:], func(v cdc.Value) bool { return strings.HasPrefix(v.Data, unavailable) }) {
		r.giveUp()
	}
}

// declaredAsText reads a column such as VARCHAR CHARACTER SET binary. The catalog shows it as VARBINARY, but a producer that has read its DDL sends text.
func (r *reading) declaredAsText() {
	if strings.ContainsRune(r.text, utf8.RuneError) {
		r.giveUp()
		return
	}
	r.addBytes([]byte(r.text), nil)
}

// addBytes restores the zero bytes that the binlog drops from the end of a BINARY(n).
func (r *reading) addBytes(data []byte, err error) {
	if err == nil && (r.Length == 0 || len(data) <= r.Length) {
		r.add(string(data) + strings.Repeat("\x00", max(0, r.Length-len(data))))
	}
}
