package spelling

import (
	"encoding/base64"
	"encoding/hex"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-faster/jx"
	"github.com/google/uuid"
	"golang.org/x/text/encoding/charmap"

	"github.com/rebuilder/rebuilder/cdc/internal/statement"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
)

func (r *reading) characters() {
	switch {
	case !r.quoted || !utf8.ValidString(r.text):
	case r.Labels != nil: // The catalog cannot show them all.
		if r.Format == envelope.Debezium && !strings.ContainsAny(r.text, `?\`) {
			r.add(r.text)
		}
	case r.DataType == "uuid":
		if id, err := uuid.Parse(r.text); err == nil {
			r.add(id.String())
		}
	case r.DataType == "inet4" || r.DataType == "inet6":
		if _, err := netip.ParseAddr(r.text); err == nil {
			r.add(r.text)
		}
	case strings.HasPrefix(r.Charset, "utf8"):
		r.add(r.text)
	case strings.ContainsRune(r.text, utf8.RuneError): // Java could not decode it.
	case r.Format == envelope.Canal:
		r.misdecoded()
	default:
		r.add(r.text)
	}
}

// misdecoded reads Canal's text of a column that is not UTF-8. It decodes all columns alike: as this one's set, or as UTF-8.
func (r *reading) misdecoded() {
	if slices.Contains([]string{"ucs2", "utf16", "utf16le", "utf32"}, r.Charset) {
		return
	}
	if r.add(r.text); !strings.ContainsFunc(r.text, func(c rune) bool { return c >= utf8.RuneSelf }) {
		return
	}
	if text, err := statement.DecoderFor(r.Charset)([]byte(r.text)); err == nil && !strings.ContainsRune(string(text), utf8.RuneError) {
		r.add(string(text))
	} else if err != nil || r.Charset == "latin1" { // MySQL gives the five gaps in its table a meaning.
		r.giveUp()
	}
}

func (r *reading) enum() {
	if r.Format != envelope.Canal {
		if label, ok := r.label(r.text); r.quoted && (ok || r.text == "") {
			r.add(label)
		}
		return
	}
	switch n, err := strconv.Atoi(r.text); {
	case err != nil: // Other tools that write Canal's format give the label.
		if label, ok := r.label(r.text); ok {
			r.add(label)
		}
	case n == 0:
		r.add("")
	case n > 0 && n <= len(r.Labels):
		r.add(r.Labels[n-1])
	}
}

// label finds one as it is, or with the escapes that producers keep from the table's definition.
func (r *reading) label(text string) (string, bool) {
	for _, label := range []string{text, strings.NewReplacer(`''`, `'`, `\\`, `\`, `\,`, `,`).Replace(text)} {
		if slices.Contains(r.Labels, label) {
			return label, true
		}
	}
	return "", false
}

func (r *reading) set() {
	mask, err := strconv.ParseUint(r.text, 10, 64)
	if r.Format != envelope.Canal || err != nil {
		var ok bool
		if mask, ok = r.maskOfLabels(); !ok {
			return
		}
	}
	var members []string
	for i, label := range r.Labels {
		if mask&(1<<i) != 0 {
			members = append(members, label)
		}
	}
	if mask>>len(r.Labels) == 0 {
		r.add(strings.Join(members, ","))
	}
}

func (r *reading) maskOfLabels() (mask uint64, ok bool) {
	var members []string
	if r.quoted {
		members = strings.FieldsFunc(r.text, func(c rune) bool { return c == ',' })
	} else if jx.DecodeBytes(r.JSON).Arr(func(j *jx.Decoder) error {
		member, err := j.Str()
		members = append(members, member)
		return err
	}) != nil {
		return 0, false
	}
	for _, member := range members {
		label, ok := r.label(member)
		if !ok {
			return 0, false
		}
		mask |= 1 << slices.Index(r.Labels, label)
	}
	return mask, r.Format != envelope.Debezium || !slices.Contains(r.Labels, "")
}

func (r *reading) binary() {
	isBytes := strings.HasSuffix(r.DataType, "binary") || strings.HasSuffix(r.DataType, "blob")
	switch {
	case !r.quoted:
	case r.Format == envelope.Canal:
		r.addBytes(charmap.ISO8859_1.NewEncoder().Bytes([]byte(r.text)))
	case !isBytes: // Geometry is written as an object, or as text.
	case r.Format == envelope.Maxwell || r.Hint.Type == "bytes":
		r.addBytes(base64.StdEncoding.DecodeString(r.text))
	default:
		r.addBytes(base64.StdEncoding.Strict().DecodeString(r.text))
		r.addBytes(base64.URLEncoding.Strict().DecodeString(r.text))
		r.addBytes(hex.DecodeString(r.text))
	}
	for _, v := range r.values[r.first:] {
		if strings.HasPrefix(v.Data, unavailable) {
			r.giveUp()
		}
	}
}

// addBytes restores the zero bytes that the binlog drops from the end of a BINARY(n).
func (r *reading) addBytes(data []byte, err error) {
	if err == nil && (r.Length == 0 || len(data) <= r.Length) {
		r.add(string(data) + strings.Repeat("\x00", max(0, r.Length-len(data))))
	}
}

func (r *reading) document() {
	if r.Format == envelope.Maxwell {
		r.add(string(r.JSON))
	} else if r.quoted && jx.Valid([]byte(r.text)) {
		r.add(r.text)
	}
}
