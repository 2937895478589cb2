package statement

import (
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/internal/sqltext"
)

// definition is a table at one place in the binlog. It is replaced, and never modified.
type definition struct {
	columns   []column
	collation string // the default, or "" if it is not known
	// primary and periods may leave some out. partitions may list more than there are, and is nil if they are not known.
	primary, periods, partitions []string
	// likeness is that of the text which a snapshot was read from, or "".
	likeness string
}

// definition reads the output of SHOW CREATE TABLE. It returns nil for anything but a table.
func (g grammar) definition(text string) *definition {
	source := cursor{lexer: sqltext.NewLexer([]byte(text), sqltext.Dialect{MariaDB: g.mariaDB})}
	source.advance()
	tokens, ok := source.take()
	c := clause(tokens)
	if !ok || !c.acceptAll("CREATE", "TABLE") {
		return nil
	}
	c.next()
	body, d := c.group(), &definition{}
	if c.has("PARTITION") && !c.has("SYSTEM_TIME") { // which makes partitions of its own
		d.partitions = partitionsIn(c)
	}
	var encoding encodingClauses
	for options := c[:sqltext.Find(c, "PARTITION")]; len(options) > 0; {
		if !encoding.read(&options) {
			options.next()
		}
	}
	d.collation = g.collationOf(encoding, "")
	for _, line := range body.split() {
		switch {
		case sqltext.At(line, 0).Kind == sqltext.Quoted:
			d.columns = append(d.columns, g.column(line[0].Name(), line[1:], d.collation))
		case line.acceptAll("PRIMARY", "KEY"):
			parts := line.group()
			for _, part := range parts.split() {
				d.primary = append(d.primary, part.next().Name())
			}
		case line.acceptAll("PERIOD", "FOR"):
			d.periods = append(d.periods, line.next().Name())
		}
	}
	if len(d.columns) == 0 {
		return nil
	}
	return d
}

// partitionsIn returns the names that follow the word PARTITION.
func partitionsIn(c clause) (names []string) {
	for len(c) > 0 {
		if c.next().Is("PARTITION") {
			c.acceptAll("IF", "NOT", "EXISTS")
			names = append(names, sqltext.At(c, 0).Name())
		}
	}
	return names
}

func indexOf(columns []column, name string) int {
	return slices.IndexFunc(columns, func(c column) bool { return strings.EqualFold(c.name, name) })
}

func (d *definition) generated() (names []string) {
	for _, c := range d.columns {
		if c.generated {
			names = append(names, c.name)
		}
	}
	return names
}
