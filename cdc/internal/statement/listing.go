package statement

import (
	"context"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// End finds where the binlog ends.
type End func(context.Context) (logpos.Coordinate, error)

// listing says from where on the known tables are all that match.
//
// The catalog lists today's, so it may lack a table that was there before its horizon: the
// binlog's end just after it was read. From there on, each statement adds and removes its own.
type listing struct {
	horizon logpos.Coordinate
	// due says that tables may have appeared without a statement that could be followed.
	due bool
}

func (l listing) isWholeAt(at logpos.Coordinate) bool { return !l.due && at.Reached(l.horizon) }

// WatchChanged says that the list has been given another watch.
func (c *Classifier) WatchChanged(otherPatterns bool) {
	c.listing.due, c.reviewAll = c.listing.due || otherPatterns, true
}

// List asks the catalog for the tables that match, if that is due. An error means that MySQL did not answer.
func (c *Classifier) List(ctx context.Context, end End) error {
	if !c.listing.due || !c.list.HasPatterns() {
		return nil
	}
	tables, err := schema.AllTables(ctx, c.catalog.db)
	if err != nil {
		return err
	}
	horizon, err := end(ctx)
	if err != nil {
		return err
	}
	c.list.Listed(tables)
	c.listing, c.reviewAll = listing{horizon: horizon}, true
	return nil
}

// gone reports that a name no longer has its table.
func (s *statement) gone(table cdc.Table, reason string) {
	s.replaced(table, reason)
	s.setGone(table, true)
	if spelt, ok := s.watched(table); ok {
		s.list.Remove(table)
		s.Forget(spelt)
		s.listing.due = s.listing.due || s.temporary.has(s.session.thread, table) // It may have hidden one that stays.
	}
}

func (s *statement) dropDatabase() {
	const reason = "the table's database was dropped"
	name, ok := s.name()
	if !ok {
		s.unreadable()
	}
	for _, table := range s.list.Tables(func(t cdc.Table) bool { return s.same(t.Database, name) }) {
		s.gone(table, reason)
	}
	database, may := s.list.MayMatchIn(name)
	if !ok || !may {
		return
	}
	all := cdc.Table{Database: database}
	if s.listing.isWholeAt(s.at) { // It lacks only the tables that the user may not read.
		s.redefined(all, reason)
	} else {
		s.replaced(all, reason)
	}
	s.setGone(all, true)
}
