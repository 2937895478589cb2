package statement

import (
	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
)

// history is what is known of a watched table's definition.
//
// The catalog shows today's, so a snapshot describes the table only from its horizon on: the
// binlog's end just after it was taken. A statement before the horizon may or may not show in
// it, and voids it. Until then there is the last definition, with each statement since applied.
type history struct {
	tracked  *definition // nil if it is not known
	snapshot *definition
	horizon  logpos.Coordinate
}

// MoveTo says where in the binlog the next statement lies.
func (c *Classifier) MoveTo(at logpos.Coordinate) { c.at = at }

// definitionOf returns a watched table's definition before the present statement, or nil.
func (c *Classifier) definitionOf(table cdc.Table) *definition {
	h := c.histories[table]
	if h.snapshot != nil && c.at.Reached(h.horizon) {
		return h.snapshot
	}
	return h.tracked
}

// track records a watched table's definition after the present statement, or that it is not known.
func (c *Classifier) track(table cdc.Table, d *definition) {
	if !c.list.Has(table) {
		delete(c.histories, table)
		delete(c.due, table)
		return
	}
	c.histories[table] = history{tracked: d}
	c.askAgain(table)
}

// Forget drops what is known of a table's definition, or of every table's and of which there are if it is zero.
func (c *Classifier) Forget(table cdc.Table) {
	if table == (cdc.Table{}) {
		clear(c.histories)
		c.listing.due, c.reviewAll = true, true
	} else {
		c.track(table, nil)
	}
}

// before returns the definition that the statement found under a name, or nil if that is not certain.
func (s *statement) before(table cdc.Table) *definition {
	table, watched := s.watched(table)
	if !watched || s.session.inParts || s.temporary.has(s.session.thread, table) {
		return nil
	}
	return s.definitionOf(table)
}

// lose says that the definition under a name is no longer known.
func (s *statement) lose(table cdc.Table) {
	if table, watched := s.watched(table); watched {
		s.Forget(table)
	}
}

func (s *statement) grammar() grammar {
	g := grammar{charsets: s.charsets, session: s.session, mariaDB: s.server.MariaDB}
	if client := s.server.Charsets[uint64(s.session.collation)]; client == s.server.Charsets[uint64(s.session.connectionCollation)] {
		g.literals = unalias(client)
	}
	return g
}
