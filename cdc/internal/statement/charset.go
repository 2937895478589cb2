package statement

import (
	"errors"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"
)

// encodings holds the client character sets in which names beyond ASCII can be read.
var encodings = map[string]encoding.Encoding{
	"big5": traditionalchinese.Big5, "cp1250": charmap.Windows1250, "cp1251": charmap.Windows1251,
	"cp1256": charmap.Windows1256, "cp1257": charmap.Windows1257, "cp850": charmap.CodePage850,
	"cp852": charmap.CodePage852, "cp866": charmap.CodePage866, "cp932": japanese.ShiftJIS,
	"eucjpms": japanese.EUCJP, "euckr": korean.EUCKR, "gb18030": simplifiedchinese.GB18030,
	"gb2312": simplifiedchinese.GBK, "gbk": simplifiedchinese.GBK, "greek": charmap.ISO8859_7,
	"hebrew": charmap.ISO8859_8, "koi8r": charmap.KOI8R, "koi8u": charmap.KOI8U,
	"latin1": charmap.Windows1252, "latin2": charmap.ISO8859_2, "latin5": charmap.ISO8859_9,
	"latin7": charmap.ISO8859_13, "macroman": charmap.Macintosh, "sjis": japanese.ShiftJIS,
	"tis620": charmap.Windows874, "ujis": japanese.EUCJP,
}

// DecoderFor returns what turns text in a character set into UTF-8, or nil if it already is.
func DecoderFor(charset string) func([]byte) ([]byte, error) {
	switch charset {
	case "utf8mb4", "utf8mb3", "utf8", "binary", "": // MariaDB lists no ids for its newest Unicode collations
		return nil
	}
	if known, ok := encodings[charset]; ok {
		return known.NewDecoder().Bytes
	}
	return func([]byte) ([]byte, error) { return nil, errors.ErrUnsupported }
}

// pairsOf returns the test for a two-byte character, in the character sets
// where its second byte can be ASCII punctuation.
func pairsOf(charset string) func(first, second byte) bool {
	switch charset {
	case "gbk", "gb18030":
		return func(a, b byte) bool { return 0x81 <= a && a <= 0xfe && 0x40 <= b && b <= 0xfe && b != 0x7f }
	case "big5":
		return func(a, b byte) bool {
			return 0xa1 <= a && a <= 0xf9 && (0x40 <= b && b <= 0x7e || 0xa1 <= b && b <= 0xfe)
		}
	case "sjis", "cp932":
		return func(a, b byte) bool {
			return (0x81 <= a && a <= 0x9f || 0xe0 <= a && a <= 0xfc) && 0x40 <= b && b <= 0xfc && b != 0x7f
		}
	}
	return nil
}

func isASCII(text []byte) bool {
	return !slices.ContainsFunc(text, func(c byte) bool { return c >= utf8.RuneSelf })
}
