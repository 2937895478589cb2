package statement

import (
	"context"
	"slices"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/sqltext"
)

func (s *statement) alter(ctx context.Context) error {
	s.accept("ONLINE", "OFFLINE")
	ignore := s.accept("IGNORE")
	s.accept("ONLINE")
	if !s.accept("TABLE") {
		if !s.accept("DATABASE", "SCHEMA") {
			s.otherObject()
		}
		return nil
	}
	ifExists := s.acceptAll("IF", "EXISTS")
	table, ok := s.table()
	if !ok {
		s.unreadable()
		return nil
	}
	s.skipWait()
	clauses := s.cursor
	before := s.before(table)
	s.secondTables(table, ifExists)
	if table, ok = s.watched(table); !ok {
		return nil
	}
	a := alteration{grammar: s.grammar(), before: before}
	if ignore {
		a.rewrite("ALTER IGNORE may have dropped rows")
	}
	for !clauses.done() {
		a.read(nextClause(&clauses))
	}
	s.track(table, a.judge())
	return s.altered(ctx, table, a)
}

// secondTables reports the clauses that bring in another table, which may be
// the only watched one. The words that announce them are reserved, so this
// needs no parser, and DDL on other tables is harmless however odd it is.
func (s *statement) secondTables(first cdc.Table, ifExists bool) {
	both := func(report func(cdc.Table, string), reason string) {
		second, ok := s.table()
		if !ok {
			s.unreadable()
			return
		}
		report(first, reason)
		report(second, reason)
	}
	for !s.done() {
		switch {
		case s.acceptAll("WITH", "TABLE"):
			both(s.rowsChanged, "a partition was exchanged with a table")
		case s.accept("TABLE"):
			both(s.replaced, "a partition was converted to or from a table")
			s.listing.due = true
		case s.accept("RENAME"):
			if !s.token.Is("COLUMN", "INDEX", "KEY") {
				s.accept("TO", "AS", "=")
				s.renameTo(first, ifExists)
			}
		case s.token.Kind == sqltext.Unclosed:
			s.unreadable()
			return
		default:
			s.advance()
		}
	}
}

// nextClause returns the tokens up to the next comma, or nil if there are too
// many. ORDER BY and what concerns partitions come last, and hold commas of their own.
func nextClause(c *cursor) []sqltext.Token {
	tokens, ok := c.take(",", ";")
	if ok && sqltext.Find(tokens, "PARTITION", "ORDER") < len(tokens) {
		var rest []sqltext.Token
		rest, ok = c.take(";")
		tokens = append(tokens, rest...)
	}
	if !ok {
		c.seek()
		return nil
	}
	c.advance()
	return tokens
}

func (s *statement) altered(ctx context.Context, table cdc.Table, a alteration) error {
	if a.modified && a.rewritten == "" {
		if err := s.addGenerated(ctx, table, &a); err != nil {
			return err
		}
	}
	if a.rowsLost != "" {
		s.rowsChanged(table, a.rowsLost)
	}
	switch {
	case a.rewritten != "":
		s.replaced(table, a.rewritten)
	case len(a.columns) > 0:
		s.add(cdc.Change{Op: cdc.OpSchema, Table: table, Changed: a.columns, Reason: "columns of the table were altered"})
		s.effect.Relayout = s.effect.Relayout || a.relayout
	case !slices.ContainsFunc(s.effect.Changes, func(c cdc.Change) bool { return c.Table == table }):
		s.redefined(table, "the table was altered without changing a value")
	}
	return nil
}

// addGenerated counts generated columns as changed, since they may be computed from one that did.
func (s *statement) addGenerated(ctx context.Context, table cdc.Table, a *alteration) error {
	if a.before != nil {
		a.change(a.before.generated()...)
		return nil
	}
	facts, err := s.catalog.table(ctx, table)
	if err == nil && !facts.found {
		a.rewrite("columns were modified, and the table's definition cannot be read")
	}
	a.change(facts.generated...)
	return err
}
