package keytmpl

import (
	"encoding/binary"
	"math"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Encoding turns a key's text into its name, which is the bytes that Redis holds.
// Templates and patterns are always text. The zero value is Plain.
type Encoding string

// The encodings, as key_encoding names them.
const (
	Plain Encoding = "text"
	// Java is that of a String in Java's serialisation, which RedisTemplate gives its keys by default.
	Java Encoding = "java"
)

const (
	// javaStart begins all that Java serialises. A String goes on with one of the two tags, its length, and its text.
	javaStart              = "\xac\xed\x00\x05"
	javaShort, javaLong    = 0x74, 0x7c
	shortHeader            = len(javaStart) + 1 + 2
	longHeader             = len(javaStart) + 1 + 8
	javaNUL, surrogateLead = "\xc0\x80", 0xed
)

// Decode returns the text of a name, and the encoding that it is in.
func Decode(name string) (text string, e Encoding) {
	if text, ok := Java.Text(name); ok {
		return text, Java
	}
	return name, Plain
}

// Name returns that of a key's text.
func (e Encoding) Name(text string) string {
	if e != Java {
		return text
	}
	body := toModifiedUTF8(text)
	header := append(make([]byte, 0, longHeader), javaStart...)
	if len(body) > math.MaxUint16 {
		return string(binary.BigEndian.AppendUint64(append(header, javaLong), uint64(len(body)))) + body
	}
	return string(binary.BigEndian.AppendUint16(append(header, javaShort), uint16(len(body)))) + body
}

// Text is the inverse of Name. It reports false for a name that no text gives.
func (e Encoding) Text(name string) (text string, ok bool) {
	if e != Java {
		return name, true
	}
	if len(name) < shortHeader || !strings.HasPrefix(name, javaStart) {
		return "", false
	}
	header := shortHeader
	if len(name) > shortHeader+math.MaxUint16 {
		header = longHeader
	}
	text = fromModifiedUTF8(name[header:])
	return text, e.Name(text) == name
}

// Glob returns one for SCAN MATCH that matches the names of a pattern's keys, and perhaps others.
func (e Encoding) Glob(pattern string) string {
	if e != Java {
		return pattern
	}
	return javaStart + "*" + toModifiedUTF8(pattern)
}

// ACLGlob is Glob for an ACL, which takes no zero byte.
func (e Encoding) ACLGlob(pattern string) string {
	if e != Java {
		return pattern
	}
	return strings.Repeat("?", shortHeader) + pattern
}

// toModifiedUTF8 writes NUL as two bytes, and a character past U+FFFF as its two surrogates, of three bytes each.
func toModifiedUTF8(text string) string {
	var out []byte
	copied := 0
	for i, r := range text {
		switch {
		case r == 0:
			out = append(append(out, text[copied:i]...), javaNUL...)
		case r > math.MaxUint16:
			high, low := utf16.EncodeRune(r)
			out = appendSurrogate(appendSurrogate(append(out, text[copied:i]...), high), low)
		default:
			continue
		}
		copied = i + utf8.RuneLen(r)
	}
	return string(out) + text[copied:]
}

func appendSurrogate(out []byte, r rune) []byte {
	return append(out, surrogateLead, 0x80|byte(r>>6)&0x3f, 0x80|byte(r)&0x3f)
}

// fromModifiedUTF8 leaves a surrogate without its partner as it is, so that a * still matches it.
func fromModifiedUTF8(body string) string {
	body = strings.ReplaceAll(body, javaNUL, "\x00")
	surrogate := func(at int) rune { return 0xd000 | rune(body[at+1]&0x3f)<<6 | rune(body[at+2]&0x3f) }
	var out []byte
	copied := 0
	for i := 0; i+6 <= len(body); i++ {
		if body[i] != surrogateLead || body[i+3] != surrogateLead {
			continue
		}
		if r := utf16.DecodeRune(surrogate(i), surrogate(i+3)); r != utf8.RuneError {
			out, copied = utf8.AppendRune(append(out, body[copied:i]...), r), i+6
			i += 5
		}
	}
	return string(out) + body[copied:]
}
