package plan

import (
	"regexp"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// Catalog is a copy of as much of one server's catalog as rules have asked for.
type Catalog struct {
	// Database is that of tables which are named without one.
	Database string
	Answers  map[Question]Answer
}

// Subject is a kind of question.
type Subject int

// The kinds of question, each with the field of its [Answer].
const (
	// Definition asks for a Table, which is nil if there is none or it is Denied.
	Definition Subject = iota
	// TableNames asks for the Names of the tables in a database.
	TableNames
	// Cascades asks for the ForeignKeys through which a table's rows change, and whether the server Logs such changes of its own.
	// A table that is missing has none. Unless SELECT is granted on the table as a whole, they are Denied.
	Cascades
	// Merges asks for the other Tables through which a MyISAM or MERGE table's rows can be written.
	Merges
	// Result asks for the Columns of a query.
	Result
	// StoredFunction asks whether one Exists. It may read any table, unlike a built-in one that the parser does not know.
	StoredFunction
	// ColumnNaming asks whether a way Exists to name the columns of a table's logged rows, when SELECT is granted column by column.
	ColumnNaming
)

// Question is something that binding a rule needs to know.
type Question struct {
	About Subject
	Name  cdc.Table
	// SQL has this many Parameters, and Reads lists its tables.
	SQL, Reads string
	Parameters int
}

// Answer is what MySQL said to a question.
type Answer struct {
	Table        *schema.Table
	Names        []string
	ForeignKeys  []schema.ForeignKey
	Columns      []schema.Column
	Tables       []cdc.Table
	Exists, Logs bool
	// Statement is the one that would create the table whose ForeignKeys were read.
	Statement string
	// Mistake is set if MySQL blamed the question. Denied says that a grant is missing.
	Mistake string
	Denied  bool
	// Later says that the answer cannot be had now, as while a table is locked.
	Later bool
}

// qualifiedName matches a database, quoted or not, a dot, and the rest.
var qualifiedName = regexp.MustCompile("(?s)^(`(?:[^`]|``)+`|[^`.][^.]*)\\.(.*)$")

func (c *Catalog) name(text string) cdc.Table { return tableNamed(text, c.Database) }

// tableNamed reads "table" or "database.table". Either part may be quoted as in MySQL, and then contain a dot.
func tableNamed(text, database string) cdc.Table {
	if parts := qualifiedName.FindStringSubmatch(text); parts != nil {
		return cdc.Table{Database: unquote(parts[1]), Name: unquote(parts[2])}
	}
	return cdc.Table{Database: database, Name: unquote(text)}
}

func unquote(name string) string {
	if len(name) < 2 || name[0] != '`' || name[len(name)-1] != '`' {
		return name
	}
	return strings.ReplaceAll(name[1:len(name)-1], "``", "`")
}
