package statement

import (
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/sqltext"
)

// maxTokens bounds what is held for the parser, whose tree takes a few hundred
// bytes a token. Anything else is read in one pass, in constant memory.
const maxTokens = 100_000

// cursor walks the tokens of a statement, with names in UTF-8. Copy it to look ahead.
type cursor struct {
	lexer    sqltext.Lexer
	token    sqltext.Token
	database string // the default
	decode   func([]byte) ([]byte, error)
}

func newCursor(e *replication.QueryEvent, dialect sqltext.Dialect, charset string) cursor {
	dialect.Pair = pairsOf(charset)
	c := cursor{lexer: sqltext.NewLexer(e.Query, dialect), database: string(e.Schema), decode: DecoderFor(charset)}
	c.advance()
	return c
}

func (c *cursor) advance() {
	c.token = c.lexer.Next()
	if c.decode == nil || !c.token.IsName() || isASCII(c.token.Text) {
		return
	}
	if text, err := c.decode(c.token.Text); err == nil && (c.token.Kind == sqltext.Word || stillQuoted(c.token.Text, text)) {
		c.token.Text = text
	} else {
		c.token.Kind = sqltext.Unclosed // as unreadable as that
	}
}

func stillQuoted(before, after []byte) bool {
	return len(after) >= 2 && after[len(after)-1] == before[len(before)-1]
}

func (c *cursor) done() bool { return c.token.Kind == sqltext.End }

// accept passes over the next token if it is one of these.
func (c *cursor) accept(texts ...string) bool {
	ok := c.token.Is(texts...)
	if ok {
		c.advance()
	}
	return ok
}

// acceptAll passes over the next tokens if they are all of these, in order.
func (c *cursor) acceptAll(texts ...string) bool {
	ahead := *c
	for _, text := range texts {
		if !ahead.accept(text) {
			return false
		}
	}
	*c = ahead
	return true
}

// skipAny passes over any run of these.
func (c *cursor) skipAny(texts ...string) {
	for c.token.Is(texts...) {
		c.advance()
	}
}

// seek passes over everything up to and including the first of these.
func (c *cursor) seek(texts ...string) bool {
	for !c.done() && !c.token.Is(texts...) {
		c.advance()
	}
	return c.accept(texts...)
}

// skipWait passes over MariaDB's WAIT n and NOWAIT.
func (c *cursor) skipWait() {
	if !c.accept("NOWAIT") && c.accept("WAIT") {
		c.advance()
	}
}

func (c *cursor) name() (string, bool) {
	if !c.token.IsName() {
		return "", false
	}
	name := c.token.Name()
	c.advance()
	return name, true
}

// table reads "table", ".table" or "database.table".
func (c *cursor) table() (cdc.Table, bool) {
	c.accept(".")
	first, ok := c.name()
	if !ok || !c.accept(".") {
		return cdc.Table{Database: c.database, Name: first}, ok && c.database != ""
	}
	second, ok := c.name()
	return cdc.Table{Database: first, Name: second}, ok
}

// take returns the tokens before the first of these that is outside
// parentheses, or before the end. It fails if there are too many.
func (c *cursor) take(until ...string) ([]sqltext.Token, bool) {
	var tokens []sqltext.Token
	for depth := 0; !c.done() && (depth > 0 || !c.token.Is(until...)); c.advance() {
		if len(tokens) == maxTokens {
			return nil, false
		}
		depth += c.token.Nesting()
		tokens = append(tokens, c.token)
	}
	return tokens, true
}

// callsFunction reports whether the rest of the text may call a stored function.
func (c cursor) callsFunction() bool {
	var before, last sqltext.Token
	for ; !c.done(); c.advance() {
		// After these words stands a table, followed by a list of its columns.
		if c.token.Nesting() > 0 && last.IsName() && !before.Is("AS", "WITH", "RECURSIVE") &&
			(before.Is(".") || !sqltext.BuiltIn(bare(last))) {
			return true
		}
		if c.token.Kind == sqltext.Unclosed {
			return true
		}
		before, last = last, c.token
	}
	return false
}

func bare(t sqltext.Token) []byte {
	if t.Kind == sqltext.Quoted {
		return t.Text[1 : len(t.Text)-1]
	}
	return t.Text
}
