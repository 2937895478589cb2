package statement

import (
	"slices"

	"github.com/rebuilder/rebuilder/internal/sqltext"
)

// edit is a clause of ALTER TABLE about one column.
type edit struct {
	// from is "" for a column that is added, and to for one that is dropped.
	from, to string
	// conditional says that it has MariaDB's IF EXISTS or IF NOT EXISTS.
	conditional bool
	// definition follows the name. It is empty if the clause gives none.
	definition clause
	// visibility is VISIBLE or INVISIBLE, in ALTER COLUMN.
	visibility sqltext.Token
	first      bool
	after      string
}

func (e edit) placed() bool { return e.first || e.after != "" }

func (e edit) names() []string {
	return slices.DeleteFunc([]string{e.from, e.to}, func(name string) bool { return name == "" })
}

// namesNoColumn reports whether what follows ADD, DROP, ALTER or RENAME is something other than a column.
func namesNoColumn(c clause) bool {
	second := sqltext.At(c, 1)
	return c.is("INDEX", "KEY", "UNIQUE", "FULLTEXT", "SPATIAL", "FOREIGN", "CONSTRAINT", "CHECK", "PRIMARY", "PARTITION") ||
		c.is("VECTOR") && second.Is("INDEX", "KEY", "(") || c.is("SYSTEM") && second.Is("VERSIONING") || c.is("PERIOD") && second.Is("FOR", "IF")
}

// readEdits takes in a clause if it is about columns.
func (a *alteration) readEdits(c clause) bool {
	verb := c.next()
	if !verb.Is("ADD", "DROP", "MODIFY", "CHANGE", "RENAME", "ALTER") {
		return false
	}
	if !c.accept("COLUMN") && (verb.Is("RENAME") || verb.Is("ADD", "DROP", "ALTER") && namesNoColumn(c)) {
		return false
	}
	conditional := c.acceptAll("IF", "EXISTS") || c.acceptAll("IF", "NOT", "EXISTS")
	items := []clause{c}
	if verb.Is("ADD") && c.is("(") {
		list := c.group()
		items = list.split()
	}
	for _, item := range items {
		if verb.Is("ADD") && namesNoColumn(item) {
			a.readAddition(item)
		} else if !a.readEdit(verb, item, conditional) {
			a.rewrite(unparsedClause)
		}
	}
	return true
}

func (a *alteration) readEdit(verb sqltext.Token, c clause, conditional bool) bool {
	name, ok := c.name()
	e := edit{from: name, to: name, conditional: conditional}
	switch {
	case !ok:
		return false
	case verb.Is("ADD"):
		e.from = ""
	case verb.Is("DROP"):
		e.to, c = "", nil
	case verb.Is("CHANGE"), verb.Is("RENAME") && c.accept("TO"):
		e.to, ok = c.name()
	case verb.Is("ALTER"):
		if !c.accept("SET", "DROP") || c.is("DEFAULT") {
			return c.is("DEFAULT")
		}
		e.visibility, c = c.next(), nil
		ok = e.visibility.Is("VISIBLE", "INVISIBLE")
	}
	if n := len(c); sqltext.At(c, n-2).Is("AFTER") {
		e.after, c = c[n-1].Name(), c[:n-2]
	} else if sqltext.At(c, n-1).Is("FIRST") {
		e.first, c = true, c[:n-1]
	}
	e.definition = c
	a.edits = append(a.edits, e)
	return ok
}
