package spelling

import (
	"net/netip"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/go-faster/jx"
	"github.com/google/uuid"

	"github.com/rebuilder/rebuilder/cdc/internal/statement"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
)

func (c *Column) isUTF8() bool { return strings.HasPrefix(c.Charset, "utf8") }

func (c *Column) isWide() bool {
	return c.Charset == "ucs2" || c.Charset == "utf32" || strings.HasPrefix(c.Charset, "utf16")
}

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
	case r.isUTF8():
		r.add(r.text)
	case r.mayDifferInJava():
	case r.Format == envelope.Canal:
		r.misdecoded()
	default:
		r.add(r.text)
	}
}

// doubtful has the characters that Java's table of a character set gives where MySQL's gives another.
var doubtful = map[string]*regexp.Regexp{
	"big5":    regexp.MustCompile(`\x{5345}`),
	"cp866":   regexp.MustCompile(`[\x{a4}\x{2116}]`),
	"gb18030": regexp.MustCompile(`[\p{Co}\x{1e3f}\x{9fb4}-\x{9fbb}\x{fe10}-\x{fe19}]`),
	"gbk":     regexp.MustCompile(`\x{2641}`),
	"greek":   regexp.MustCompile(`[\x{2018}\x{2019}]`),
	"hebrew":  regexp.MustCompile(`\x{af}`),
	"sjis":    regexp.MustCompile(`[\x{2014}\x{ff3c}]`),
	"swe7":    regexp.MustCompile("[]@[\\\\^`{|}~]"),
	"ujis":    regexp.MustCompile(`\x{2014}`),
}

// mayDifferInJava reports whether MySQL may convert the column's bytes to other text than Java has.
func (r *reading) mayDifferInJava() bool {
	if strings.ContainsRune(r.text, utf8.RuneError) {
		return true
	}
	switch r.Charset {
	case "ascii", "cp850", "cp852", "cp1250", "cp1251", "cp1256", "cp1257", "euckr", "gb2312",
		"koi8r", "latin1", "latin2", "latin5", "latin7", "macce", "macroman", "tis620":
		return false
	}
	if characters, known := doubtful[r.Charset]; known {
		return characters.MatchString(r.text)
	}
	return !r.isWide() && !isASCII(r.text)
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(c rune) bool { return c >= utf8.RuneSelf })
}

// misdecoded reads Canal's text of a column that is not UTF-8. It decodes all columns alike: as this one's set, or as UTF-8.
func (r *reading) misdecoded() {
	switch {
	case r.isWide():
	case isASCII(r.text):
		r.add(r.text)
	case r.Charset == "latin1" || r.Charset == "gbk": // Go's tables of these two agree with MySQL's.
		r.add(r.text)
		if text, err := statement.DecoderFor(r.Charset)([]byte(r.text)); err == nil && !strings.ContainsRune(string(text), utf8.RuneError) {
			r.add(string(text))
		} else if r.Charset == "latin1" { // MySQL gives the five gaps in its table a meaning.
			r.giveUp()
		}
	}
}

func (r *reading) document() {
	if r.Format == envelope.Maxwell {
		r.add(string(r.JSON))
	} else if r.quoted && jx.Valid([]byte(r.text)) {
		r.add(r.text)
	}
}
