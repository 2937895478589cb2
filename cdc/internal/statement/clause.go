package statement

import (
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/internal/sqltext"
)

// clause is what is left of a clause's tokens.
type clause []sqltext.Token

func (c *clause) is(texts ...string) bool { return sqltext.At(*c, 0).Is(texts...) }

func (c *clause) has(text string) bool {
	return slices.ContainsFunc(*c, func(t sqltext.Token) bool { return t.Is(text) })
}

func (c *clause) next() sqltext.Token {
	token := sqltext.At(*c, 0)
	*c = (*c)[min(1, len(*c)):]
	return token
}

func (c *clause) accept(texts ...string) bool {
	ok := c.is(texts...)
	if ok {
		c.next()
	}
	return ok
}

// acceptAll passes over the next tokens if they are all of these, in order.
func (c *clause) acceptAll(texts ...string) bool {
	for i, text := range texts {
		if !sqltext.At(*c, i).Is(text) {
			return false
		}
	}
	*c = (*c)[len(texts):]
	return true
}

// name reads a name that is not qualified.
func (c *clause) name() (string, bool) {
	token := c.next()
	return token.Name(), token.IsName() && !c.is(".")
}

// word reads a name that may be written as a string, in lower case.
func (c *clause) word() string {
	return strings.ToLower(strings.Trim(c.next().Name(), `'"`))
}

// group reads what is in the parentheses that come next, if any do.
func (c *clause) group() clause {
	if !c.accept("(") {
		return nil
	}
	inner := (*c)[:sqltext.Find(*c, ")")]
	*c = (*c)[len(inner):]
	c.next()
	return inner
}

// split cuts a list at its commas.
func (c *clause) split() (items []clause) {
	for rest := *c; len(rest) > 0; rest.next() {
		end := sqltext.Find(rest, ",")
		items, rest = append(items, rest[:end]), rest[end:]
	}
	return items
}

// skipValue passes over a literal, a call, or an expression in parentheses.
func (c *clause) skipValue() {
	switch first := sqltext.At(*c, 0); {
	case isNumeric(first):
		for isNumeric(sqltext.At(*c, 0)) {
			c.next()
		}
		return
	case first.Kind == sqltext.Word:
		c.next()
	}
	c.group()
	for sqltext.At(*c, 0).Kind == sqltext.String {
		c.next()
	}
}

func isNumeric(t sqltext.Token) bool {
	return t.Is("-", "+", ".") || t.Kind == sqltext.Word && '0' <= t.Text[0] && t.Text[0] <= '9'
}

// spelling returns the tokens in a form that ignores spaces, comments, and the case and quoting of names.
func (c *clause) spelling() string {
	var text strings.Builder
	for _, token := range *c {
		if token.IsName() {
			text.WriteString(strings.ToLower(token.Name()))
		} else {
			text.Write(token.Text)
		}
		text.WriteByte(0)
	}
	return text.String()
}

func hasName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(n, name) })
}
