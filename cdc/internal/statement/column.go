package statement

import (
	"slices"

	"github.com/rebuilder/rebuilder/internal/sqltext"
)

// grammar holds what the meaning of a column's definition depends on.
type grammar struct {
	charsets characterSets
	session  session
	mariaDB  bool
	// literals is the character set in which strings were both sent and read, or "".
	literals string
}

// column is the part of a column's definition that bears on its values.
type column struct {
	name string
	dataType
	// notNull is set if it is known to hold no NULL, and mayRefuseNull unless it is known to take one.
	notNull, mayRefuseNull            bool
	autoIncrement, invisible, primary bool
	generated                         bool
	// other spells the attributes that are not known to be harmless.
	other string
}

// column reads what follows a column's name, in a statement or in SHOW CREATE TABLE.
func (g grammar) column(name string, c clause, tableCollation string) column {
	r := columnReader{column: column{name: name}}
	if c.is("SERIAL") {
		r.notNull, r.autoIncrement = true, true
	}
	if c.accept("NATIONAL") || c.is("NCHAR", "NVARCHAR") {
		r.encoding.charset = "utf8mb3"
	}
	r.dataType = g.dataType(&c)
	if g.mariaDB && r.base == "json" {
		r.base, r.encoding.collation, r.json = "longtext", "utf8mb4_bin", true
	}
	for len(c) > 0 {
		if !r.readAttribute(&c) && !r.encoding.read(&c) && !skipHarmless(&c) {
			r.unread = append(r.unread, c.next())
		}
	}
	r.other, r.json = r.unread.spelling(), r.json && g.mariaDB
	r.mayRefuseNull = r.notNull || r.base == "timestamp" && !r.null && !g.session.explicitTimestamps
	r.notNull = r.notNull && !r.null
	if r.isText() {
		r.collation = g.collationOf(r.encoding, tableCollation)
		r.widest = g.charsets[charsetOf(r.collation)].widest
	}
	r.settle()
	return r.column
}

type columnReader struct {
	column
	encoding encodingClauses
	null     bool
	unread   clause
}

func (r *columnReader) readAttribute(c *clause) bool {
	switch {
	case c.acceptAll("NOT", "NULL"):
		r.notNull = true
	case c.accept("NULL"):
		r.null = true
	case c.accept("UNSIGNED"):
		r.unsigned = true
	case c.accept("ZEROFILL"):
		r.unsigned, r.zerofill = true, true
	case c.accept("BINARY"):
		r.encoding.binary = true
	case c.accept("AUTO_INCREMENT"):
		r.autoIncrement, r.notNull = true, true
	case c.accept("INVISIBLE"):
		r.invisible = true
	case c.acceptAll("PRIMARY", "KEY"), c.accept("KEY"):
		r.primary, r.notNull = true, true
	case c.accept("CHECK"): // MariaDB's JSON is text with this check, and no other
		check := c.group()
		r.json = check.accept("json_valid") && len(check.group()) == 1 && len(check) == 0
	case c.accept("AS"):
		r.generated = true
		r.unread = append(r.unread, unwrap(c.group())...)
	case c.accept("STORED", "PERSISTENT"):
		r.unread = append(r.unread, sqltext.Token{Kind: sqltext.Word, Text: []byte("stored")})
	default:
		return false
	}
	return true
}

// unwrap drops the parentheses around a whole expression.
func unwrap(c clause) clause {
	for rest := c; rest.is("("); rest = c {
		inner := rest.group()
		if len(rest) > 0 {
			break
		}
		c = inner
	}
	return slices.Clip(c)
}

// skipHarmless passes over an attribute that says nothing of the values that are stored.
func skipHarmless(c *clause) bool {
	switch {
	case c.accept("DEFAULT"), c.acceptAll("ON", "UPDATE"):
		c.skipValue()
	case c.accept("COMMENT", "COLUMN_FORMAT", "STORAGE", "ENGINE_ATTRIBUTE", "SECONDARY_ENGINE_ATTRIBUTE"):
		c.accept("=")
		c.next()
	case c.accept("UNIQUE"):
		c.accept("KEY")
	case c.accept("CONSTRAINT"):
		if !c.is("CHECK") {
			c.next()
		}
	case c.accept("SIGNED", "VISIBLE", "VIRTUAL", "ENFORCED"), c.acceptAll("NOT", "ENFORCED"),
		c.acceptAll("NOT", "SECONDARY"), c.acceptAll("GENERATED", "ALWAYS"):
	default:
		return false
	}
	return true
}

// keeps reports whether every value of the column reads the same once it is defined as next.
func (c column) keeps(next column) bool {
	switch {
	case c.other != next.other, c.invisible != next.invisible, c.generated != next.generated,
		next.mayRefuseNull && !c.notNull, next.autoIncrement && !c.autoIncrement:
		return false
	case c.generated: // a wider type may show what the narrower one cut off
		return c.equals(next.dataType)
	}
	return c.fits(next.dataType)
}
