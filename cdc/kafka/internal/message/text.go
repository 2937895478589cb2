package message

import (
	"unicode/utf8"

	"github.com/go-faster/jx"
)

// appendString appends text as a JSON string.
func appendString(to []byte, text string) []byte {
	if isPlain(text) {
		return appendQuoted(to, text)
	}
	w := jx.Writer{Buf: to}
	w.Str(text)
	return w.Buf
}

func appendQuoted(to []byte, text string) []byte {
	return append(append(append(to, '"'), text...), '"')
}

// isPlain reports whether text is ASCII that needs no escape. It looks at eight bytes at a time.
func isPlain(text string) bool {
	const ones = 0x0101010101010101
	for ; len(text) >= 8; text = text[8:] {
		word := uint64(text[0]) | uint64(text[1])<<8 | uint64(text[2])<<16 | uint64(text[3])<<24 |
			uint64(text[4])<<32 | uint64(text[5])<<40 | uint64(text[6])<<48 | uint64(text[7])<<56
		// In ASCII, a subtraction sets a top bit only if some byte is a control character, a quote or a backslash.
		if (word|(word-' '*ones)|((word^'"'*ones)-ones)|((word^'\\'*ones)-ones))&(utf8.RuneSelf*ones) != 0 {
			return false
		}
	}
	for i := range len(text) {
		if c := text[i]; c < ' ' || c >= utf8.RuneSelf || c == '"' || c == '\\' {
			return false
		}
	}
	return true
}
