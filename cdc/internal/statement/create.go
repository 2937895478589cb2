package statement

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/sqltext"
)

func (s *statement) createTable(ctx context.Context, temporary, replace bool) (err error) {
	ifMissing := s.acceptAll("IF", "NOT", "EXISTS")
	table, ok := s.table()
	body := s.cursor
	filled := s.seekQuery()
	switch {
	case !ok:
		s.unreadable()
	case temporary:
		s.temporary.add(s.session.thread, table)
	case ifMissing && !filled:
		// Logged even when it did nothing, and run by applications at every start.
		s.list.Add(table)
		s.redefined(table, "the table was created if it was missing")
		if s.before(table) == nil {
			s.lose(table)
		}
	default:
		s.list.Add(table)
		created := cdc.Change{Op: cdc.OpSchema, Table: table, Reason: "the table was created"}
		if _, watched := s.watched(table); watched && !replace && !filled && !s.session.inParts {
			created.Empty, err = s.startsEmpty(ctx, table, body)
		}
		s.relaid(created)
	}
	if filled && s.callsFunction() {
		s.rowsChanged(cdc.Table{}, "a statement logged as text calls a stored function")
	}
	return err
}

// seekQuery moves to the query that fills a new table, if there is one.
func (s *statement) seekQuery() bool {
	for s.seek("SELECT", "TABLE", "VALUES") {
		if !s.token.Is("LESS", "IN") { // as in a partition's VALUES LESS THAN
			return true
		}
	}
	return false
}

var shownEngine = regexp.MustCompile(`(?m)^\) .*?ENGINE=(\w+)`)

// startsEmpty reports whether a table that no query fills surely has no rows from elsewhere. Body follows its name.
func (s *statement) startsEmpty(ctx context.Context, table cdc.Table, body cursor) (bool, error) {
	if !body.accept("LIKE") && !body.acceptAll("(", "LIKE") {
		return holdsOwnRows(body), nil
	}
	model, _ := body.table()
	for _, name := range []cdc.Table{model, table} { // The new one does not show until the statement has committed.
		text, err := schema.ShowCreate(ctx, s.catalog.db, name)
		if err != nil && !refused(err) {
			return false, err
		}
		if engine := shownEngine.FindStringSubmatch(text); engine != nil {
			return keepsRows(strings.ToLower(engine[1])), nil
		}
	}
	return false, nil
}

// holdsOwnRows reads the options that follow a table's columns.
func holdsOwnRows(c cursor) bool {
	if c.accept("(") {
		for depth := 1; depth > 0 && !c.done(); c.advance() {
			depth += c.token.Nesting()
		}
	}
	for !c.done() {
		switch {
		case c.token.Is("UNION", "CONNECTION") || c.token.Kind == sqltext.Unclosed:
			return false
		case c.accept("ENGINE"):
			if c.accept("="); !keepsRows((&clause{c.token}).word()) {
				return false
			}
		default:
			c.advance()
		}
	}
	return true
}

// keepsRows reports whether an engine, in lower case, has just the rows that were written to the table.
func keepsRows(engine string) bool {
	return slices.Contains([]string{"innodb", "myisam", "aria", "rocksdb"}, engine)
}
