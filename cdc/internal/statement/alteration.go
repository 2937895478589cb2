package statement

import (
	"cmp"
	"slices"

	"github.com/rebuilder/rebuilder/internal/sqltext"
)

const (
	unparsedClause    = "the table was altered in a way that could not be parsed"
	unexpectedColumns = "the table did not have the columns that it was known to have"
)

// alteration sums up what the clauses of an ALTER TABLE did to the table's values.
type alteration struct {
	grammar grammar
	before  *definition // nil if it is not known

	// What the clauses ask for. They take effect together, whatever their order.
	edits                                                   []edit
	encoding                                                encodingClauses
	conversion                                              *encodingClauses
	partitions, ensuredPeriods                              []string
	ensuresPrimary, dropsPrimary, dropsPeriod, repartitions bool

	columns  []string // those whose values may differ
	modified bool     // a column's type may have changed
	relayout bool
	// rewritten is why any column may have changed, and rowsLost why rows may
	// have come or gone under the same columns.
	rewritten, rowsLost string
}

func (a *alteration) rewrite(reason string) { a.rewritten = cmp.Or(a.rewritten, reason) }

func (a *alteration) change(columns ...string) {
	for _, column := range columns {
		if !hasName(a.columns, column) {
			a.columns = append(a.columns, column)
		}
	}
}

// newPrimaryKey is not harmless: it turns NULLs into zeros, and gives rows another order.
func (a *alteration) newPrimaryKey() { a.rewrite("the table was given a new primary key") }

// read takes in one clause. One that is not known to keep every value may have changed any.
func (a *alteration) read(c clause) {
	if len(c) == 0 {
		a.rewrite(unparsedClause)
		return
	}
	a.partitions = append(a.partitions, partitionsIn(c)...)
	// These two follow the last clause without a comma.
	if i := sqltext.Find(c, "PARTITION"); sqltext.At(c, i+1).Is("BY") {
		c, a.repartitions = c[:i], true
	} else if n := len(c); sqltext.At(c, n-2).Is("REMOVE") && c[n-1].Is("PARTITIONING") {
		c, a.repartitions = c[:n-2], true
	}
	if !a.readEdits(c) && !a.readPartitions(c) && !a.readStructure(c) && !a.readOptions(c) {
		a.rewrite(unparsedClause)
	}
}

func (a *alteration) readPartitions(c clause) bool {
	verb := c.next()
	if verb.Is("IMPORT", "DISCARD") {
		a.rewrite("a tablespace of the table was discarded or imported")
		return true
	}
	switch {
	case !c.accept("PARTITION"):
		return false
	case verb.Is("DROP") && c.acceptAll("IF", "EXISTS") && a.lacksPartitions(c):
	case verb.Is("DROP", "TRUNCATE", "EXCHANGE", "REPAIR", "REORGANIZE"): // the last drops the rows that fit none of the new partitions
		a.rowsLost = "a partition of the table was dropped, truncated, reorganized or repaired"
	default:
		return verb.Is("ADD", "ANALYZE", "CHECK", "OPTIMIZE", "REBUILD", "COALESCE", "SECONDARY_LOAD", "SECONDARY_UNLOAD")
	}
	return true
}

func (a *alteration) lacksPartitions(names clause) bool {
	return a.before != nil && a.before.partitions != nil &&
		!slices.ContainsFunc(names, func(t sqltext.Token) bool { return hasName(a.before.partitions, t.Name()) })
}

// readStructure takes in a clause if it is about an index, a constraint, a period or the way to rebuild the table.
func (a *alteration) readStructure(c clause) bool {
	switch {
	case c.accept("ADD"):
		a.readAddition(c)
	case c.acceptAll("DROP", "PERIOD"):
		a.dropsPeriod = true
		return !c.has("SYSTEM_TIME")
	case c.accept("DROP"):
		a.dropsPrimary = a.dropsPrimary || slices.ContainsFunc(c, namesPrimaryKey)
		return !c.is("SYSTEM")
	case c.accept("ALTER", "RENAME"):
		return c.is("INDEX", "KEY", "CHECK", "CONSTRAINT")
	case c.accept("ENABLE", "DISABLE", "WITH", "WITHOUT"):
		return c.is("KEYS", "VALIDATION")
	default:
		return c.is("ORDER") || len(c) == 1 && c.is("FORCE", "SECONDARY_LOAD", "SECONDARY_UNLOAD")
	}
	return true
}

// readAddition takes in what follows ADD, if that is not a column.
func (a *alteration) readAddition(c clause) {
	switch primary := c[sqltext.Find(c, "PRIMARY"):]; {
	case primary.acceptAll("PRIMARY", "KEY", "IF", "NOT", "EXISTS"):
		a.ensuresPrimary = true
	case len(primary) > 0:
		a.newPrimaryKey()
	case c.acceptAll("PERIOD", "IF", "NOT", "EXISTS", "FOR"):
		a.ensuredPeriods = append(a.ensuredPeriods, c.next().Name())
	case c.is("SYSTEM", "PERIOD"):
		a.rewrite(unparsedClause)
	}
}

func namesPrimaryKey(t sqltext.Token) bool { return hasName([]string{"PRIMARY"}, t.Name()) }
