package sqltext

import (
	"bytes"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/charset"
)

// maxLiteralBytes bounds the literals that are kept. The parser checks a few
// short ones, such as ENCRYPTION='Y'; the rest only cost memory.
const maxLiteralBytes = 24

// respell writes tokens as text for the TiDB parser.
func respell(tokens []Token) string {
	var b strings.Builder
	for i := 0; i < len(tokens); {
		if tokens[i].Spaced {
			b.WriteByte(' ')
		}
		text, used := respellCall(tokens[i:])
		if used == 0 {
			text, used = respellPhrase(tokens[i:])
		}
		if used == 0 {
			text, used = respellToken(tokens[i]), 1
		}
		b.WriteString(text)
		i += used
	}
	return b.String()
}

// respellCall rewrites the call that tokens begin with, if the parser lacks its
// syntax, and returns how many tokens that took. It keeps the arguments that can
// name a column or a table.
func respellCall(tokens []Token) (text string, used int) {
	if !At(tokens, 1).Is("(") {
		return "", 0
	}
	keep := func(opening string, until ...string) (string, int) {
		end := Find(tokens[2:], ")")
		if end == len(tokens[2:]) {
			return "", 0
		}
		arguments := tokens[2 : 2+end]
		return opening + respell(arguments[:Find(arguments, until...)]) + ")", end + 3
	}
	switch name := tokens[0]; {
	case name.Is("JSON_TABLE"):
		return keep(" (SELECT ", ",")
	case name.Is("JSON_VALUE"):
		return keep(" COALESCE(", ",")
	case name.Is("CAST"):
		return keep(" COALESCE(", "AS")
	case name.Is("CONVERT"):
		return keep(" COALESCE(", ",", "USING")
	case name.Is("JSON_ARRAYAGG", "GROUP_CONCAT"):
		return keep(" GROUP_CONCAT(", "LIMIT")
	case name.Is("ST_COLLECT"):
		return keep(" MAX(")
	case name.Is("POINT", "LINESTRING", "POLYGON", "MULTIPOINT", "MULTILINESTRING", "MULTIPOLYGON", "ROLLUP"):
		return keep(" COALESCE(")
	}
	return "", 0
}

// respellPhrase is like respellCall for a run of words. The parser refuses
// character sets and collations that TiDB does not have.
func respellPhrase(tokens []Token) (text string, used int) {
	setting := func(text string, words int) (string, int) {
		if At(tokens, words).Is("=") {
			words++
		}
		if name := At(tokens, words); !name.IsName() && name.Kind != String {
			return "", 0
		}
		return text, words + 1
	}
	switch first, second := tokens[0], At(tokens, 1); {
	case first.Is("COLLATE"):
		return setting("COLLATE utf8mb4_bin ", 1)
	case first.Is("CHARACTER") && second.Is("SET"):
		return setting("CHARACTER SET utf8mb4 ", 2)
	case first.Is("CHARSET") && isCharset(At(tokens, 1), At(tokens, 2)):
		return setting("CHARSET utf8mb4 ", 1)
	case first.Is("AT") && second.Is("TIME") && At(tokens, 2).Is("ZONE"):
		return "", Find(tokens, "AS")
	case first.Is("SOUNDS") && second.Is("LIKE"):
		return "LIKE", 2
	case first.Kind == Word && first.Text[0] == '_' && second.Kind == String:
		return "", 1 // an introducer, as in _latin2'text'
	}
	return "", 0
}

// isCharset tells the option CHARSET [=] latin2 from a column called charset.
func isCharset(next, after Token) bool {
	if next.Is("=") {
		next = after
	}
	// For a character set that TiDB lacks, this gives both a result and an error.
	known, _ := charset.GetCharsetInfo(next.Name())
	return next.Kind == Word && known != nil
}

func respellToken(t Token) string {
	switch {
	case t.Kind == Quoted:
		return "`" + strings.ReplaceAll(t.Name(), "`", "``") + "`"
	case t.Kind == String && (len(t.Text) > maxLiteralBytes || bytes.ContainsFunc(t.Text[1:len(t.Text)-1], needsCare)):
		return "''"
	case t.Kind == Word && len(t.Text) > maxLiteralBytes && isNumber(t.Text):
		return "1"
	}
	return string(t.Text)
}

func needsCare(r rune) bool { return r == '\\' || r < ' ' || r > '~' }

func isNumber(word []byte) bool {
	if digits, ok := bytes.CutPrefix(word, []byte("0x")); ok {
		return len(bytes.Trim(digits, "0123456789abcdefABCDEF")) == 0
	}
	return len(bytes.Trim(word, "0123456789")) == 0
}
