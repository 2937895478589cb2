package sqltext

import "strings"

// Bind turns each {column} outside quotes and comments into a ? parameter, and
// returns the column of each parameter in turn. It drops a trailing semicolon
// and trailing comments, so that the query can stand inside another.
func Bind(sql string) (query string, columns []string) {
	tokens := tokenize(sql)
	for At(tokens, len(tokens)-1).Is(";") {
		sql, tokens = sql[:tokens[len(tokens)-1].Offset], tokens[:len(tokens)-1]
	}
	var b strings.Builder
	copied := 0
	for i, token := range tokens {
		if name, closing := At(tokens, i+1), At(tokens, i+2); token.Is("{") && name.IsName() && closing.Is("}") {
			b.WriteString(sql[copied:token.Offset] + "?")
			columns = append(columns, name.Name())
			copied = closing.Offset + 1
		}
	}
	b.WriteString(sql[copied:endOfCode(sql, tokens)])
	if endsOpen(tokenize(b.String())) && !endsOpen(tokens) {
		b.WriteString(" */") // An executable comment was closed in the part that is dropped.
	}
	return b.String(), columns
}

func endsOpen(tokens []Token) bool { return At(tokens, len(tokens)-1).Kind == Unclosed }

// endOfCode returns where the last token ends, or the comment that may enclose it.
func endOfCode(sql string, tokens []Token) int {
	last := At(tokens, len(tokens)-1)
	end := last.Offset + len(last.Text)
	if rest := strings.TrimSpace(sql[end:]); strings.HasPrefix(rest, "*/") {
		end += strings.Index(sql[end:], "*/") + len("*/")
	}
	return end
}
