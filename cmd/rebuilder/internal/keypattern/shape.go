// Package keypattern samples the keys of a Redis, and groups keys into patterns such as shop:product:{n}.
//
// A pattern is printable text with placeholders. As in a key template, {{ and
// }} are literal braces.
package keypattern

import (
	"regexp"
	"strings"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/display"
)

// The placeholders.
const (
	Number = "{n}"
	UUID   = "{uuid}"
	Hex    = "{hex}"  // 16 or more hexadecimal digits
	Date   = "{date}" // 2006-01-02
	Text   = "{text}" // anything
)

const (
	// separators divide a key into segments. The first of them that a key has is the one that counts.
	separators      = ":/|._"
	maxSegments     = 10
	maxSegmentBytes = 100

	uuidSyntax = `[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}`
	dateSyntax = `\d{4}-\d\d-\d\d`
)

var (
	// piece finds what may be an id, and the braces that need doubling.
	piece       = regexp.MustCompile(uuidSyntax + `|` + dateSyntax + `|[[:alnum:]]+|[{}]`)
	placeholder = regexp.MustCompile(`\{\{|\}\}|\{[a-z]+\}|[^{}]+`)
)

// Separator returns what divides a key into segments.
func Separator(key string) string {
	for i := range len(separators) {
		if strings.IndexByte(key, separators[i]) >= 0 {
			return separators[i : i+1]
		}
	}
	return separators[:1]
}

// split returns the patterns of a key's segments. Ids that look like words
// stay as they are; only [Groups] can tell those.
func split(key string) (separator string, segments []string) {
	separator = Separator(key)
	segments = strings.SplitN(key, separator, maxSegments+1)
	for i, segment := range segments {
		if i == maxSegments || len(segment) > maxSegmentBytes || strings.Contains(segment, "@") || display.Odd(segment) {
			segments[i] = Text
		} else {
			segments[i] = piece.ReplaceAllStringFunc(segment, shape)
		}
	}
	return separator, segments
}

func shape(piece string) string {
	const digits = "0123456789"
	stem := strings.TrimRight(piece, digits)
	switch dashes := strings.Count(piece, "-"); {
	case piece == "{" || piece == "}":
		return piece + piece
	case dashes == 4:
		return UUID
	case dashes == 2:
		return Date
	case stem == "" && len(piece) <= len("18446744073709551615"):
		return Number
	case len(piece) >= 16 && strings.Trim(piece, digits+"abcdefABCDEF") == "":
		return Hex
	case len(piece) >= 16 && strings.ContainsAny(stem, digits):
		return Text // a random token
	case stem != piece && stem != "v" && !strings.ContainsAny(stem, digits):
		return stem + Number // user17, but not the version v2
	}
	return piece
}

// Regexp returns an expression that matches the keys of a pattern, with a group for each placeholder. A * matches any text.
func Regexp(pattern string) *regexp.Regexp {
	return regexp.MustCompile(`(?s)^` + placeholder.ReplaceAllStringFunc(pattern, func(part string) string {
		switch part {
		case "{{", "}}":
			return `\` + part[:1]
		case Number:
			return `(\d+)`
		case UUID:
			return `(` + uuidSyntax + `)`
		case Hex:
			return `([[:xdigit:]]+)`
		case Date:
			return `(` + dateSyntax + `)`
		case Text:
			return `(.*)`
		}
		return strings.ReplaceAll(regexp.QuoteMeta(part), `\*`, `.*`)
	}) + `$`)
}

// Literals returns the text before each placeholder of a pattern and after the last, with its braces still doubled.
func Literals(pattern string) []string {
	literals := []string{""}
	for _, part := range placeholder.FindAllString(pattern, -1) {
		if part[0] == '{' && part != "{{" {
			literals = append(literals, "")
		} else {
			literals[len(literals)-1] += part
		}
	}
	return literals
}
