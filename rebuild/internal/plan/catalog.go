package plan

import (
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// Catalog is a copy of as much of MySQL's catalog as rules have asked for.
type Catalog struct {
	// Database is that of tables which are named without one.
	Database string
	Answers  map[Question]Answer
}

// Subject is a kind of question.
type Subject int

// The kinds of question, each with the field of its [Answer].
const (
	// Definition asks for a Table, which is nil if there is none.
	Definition Subject = iota
	// TableNames asks for the Names of the tables in a database.
	TableNames
	// Cascades asks for the ForeignKeys through which a table's rows change, and whether the server Logs such changes of its own.
	Cascades
	// Merges asks for the other Tables through which a MyISAM or MERGE table's rows can be written.
	Merges
	// Result asks for the Columns of a query.
	Result
	// StoredFunction asks whether one Exists. It may read any table, unlike a built-in one that the parser does not know.
	StoredFunction
)

// Question is something that binding a rule needs to know.
type Question struct {
	About Subject
	Name  cdc.Table
	// SQL has this many Parameters.
	SQL        string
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
	// Mistake is set if MySQL blamed the question.
	Mistake string
}

// name reads "table" or "database.table".
func (c *Catalog) name(text string) cdc.Table {
	database, name, qualified := strings.Cut(text, ".")
	if !qualified {
		return cdc.Table{Database: c.Database, Name: strings.Trim(text, "`")}
	}
	return cdc.Table{Database: strings.Trim(database, "`"), Name: strings.Trim(name, "`")}
}
