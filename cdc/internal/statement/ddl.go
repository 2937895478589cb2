package statement

import (
	"context"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/sqltext"
)

func (s *statement) create(ctx context.Context) error {
	replace := s.acceptAll("OR", "REPLACE")
	temporary := s.accept("TEMPORARY")
	s.skipAny("ONLINE", "OFFLINE", "UNIQUE", "FULLTEXT", "SPATIAL", "VECTOR")
	switch {
	case s.accept("TABLE"):
		return s.createTable(ctx, temporary, replace)
	case s.accept("INDEX"):
		s.index("an index was created")
	case s.accept("DATABASE", "SCHEMA"):
		if replace {
			s.dropDatabase()
		}
	default:
		s.otherObject()
	}
	return nil
}

func (s *statement) drop() {
	temporary := s.accept("TEMPORARY")
	s.skipAny("ONLINE", "OFFLINE")
	switch {
	case s.accept("TABLE", "TABLES"):
		s.acceptAll("IF", "EXISTS")
		s.eachTable(func(table cdc.Table) {
			if !temporary {
				s.gone(table, "the table was dropped")
			}
			s.temporary.remove(s.session.thread, table)
		})
	case s.accept("INDEX"):
		s.index("an index was dropped")
	case s.accept("DATABASE", "SCHEMA"):
		s.acceptAll("IF", "EXISTS")
		s.dropDatabase()
	case s.accept("TRIGGER"):
		s.dropTrigger()
	default:
		s.otherObject()
	}
}

func (s *statement) dropTrigger() {
	s.acceptAll("IF", "EXISTS")
	trigger, _ := s.table()
	if database := strings.ToLower(trigger.Database); s.trusted[database] {
		delete(s.trusted, database)
		s.rowsChanged(cdc.Table{}, "a trigger was dropped that earlier statements, logged as text, may have fired")
	}
}

func (s *statement) index(reason string) {
	s.acceptAll("IF", "EXISTS")
	primary := namesPrimaryKey(s.token)
	s.seek("ON")
	if table, ok := s.table(); ok {
		s.redefined(table, reason)
		if primary {
			s.lose(table)
		}
	} else {
		s.unreadable()
	}
}

func (s *statement) rename() {
	if !s.accept("TABLE", "TABLES") {
		s.otherObject()
		return
	}
	ifExists := s.acceptAll("IF", "EXISTS")
	for more := true; more; more = s.accept(",") {
		from, ok := s.table()
		if s.skipWait(); !ok || !s.accept("TO") {
			s.unreadable()
			return
		}
		s.renameTo(from, ifExists)
	}
}

// renameTo reads a table's new name. No table can take a name that is in use, so then there was none to rename.
func (s *statement) renameTo(from cdc.Table, ifExists bool) {
	to, ok := s.table()
	switch {
	case !ok:
		s.unreadable()
	case ifExists && s.before(to) != nil:
		s.redefined(to, "no table was there to take the table's name")
	default:
		const reason = "the table was renamed, or another took its name"
		s.gone(from, reason)
		s.list.Add(to)
		s.replaced(to, reason)
		s.setGone(to, false)
		s.lose(to)
		s.temporary.remove(s.session.thread, from)
		s.temporary.remove(s.session.thread, to)
	}
}

func (s *statement) truncate() {
	s.accept("TABLE")
	s.eachTable(func(table cdc.Table) { s.rowsChanged(table, "the table was truncated") })
}

// repair distrusts REPAIR TABLE, which drops the rows that it cannot recover.
func (s *statement) repair() {
	s.skipAny("LOCAL", "NO_WRITE_TO_BINLOG")
	if !s.accept("TABLE", "TABLES") {
		s.otherObject()
		return
	}
	s.eachTable(func(table cdc.Table) { s.rowsChanged(table, "the table was repaired") })
}

// eachTable visits a list of tables.
func (s *statement) eachTable(visit func(cdc.Table)) {
	for more := true; more; more = s.accept(",") {
		table, ok := s.table()
		if !ok {
			s.unreadable()
			return
		}
		visit(table)
		s.skipWait()
	}
}

// otherObject handles DDL on anything but a table, an index or a database.
// DEFINER, ALGORITHM and SQL SECURITY open only views and stored programs.
func (s *statement) otherObject() {
	if !s.token.Is("DEFINER", "ALGORITHM", "SQL", "VIEW", "TRIGGER", "PROCEDURE", "FUNCTION", "AGGREGATE", "EVENT",
		"PACKAGE", "LIBRARY", "USER", "ROLE", "SERVER", "SEQUENCE", "TABLESPACE", "UNDO", "LOGFILE", "INSTANCE",
		"REFERENCE", "RESOURCE", "JSON") {
		s.mentioned("a schema change that could not be parsed names the table")
	}
}

// mentioned distrusts every watched table whose name is in the rest of the text, known or not.
func (s *statement) mentioned(reason string) {
	named := map[string][]cdc.Table{}
	key := func(name string) string { return s.list.Key(cdc.Table{Name: name}).Name }
	for _, table := range s.list.Tables(nil) {
		named[key(table.Name)] = append(named[key(table.Name)], table)
	}
	s.listing.due = true
	for ; !s.done(); s.advance() {
		if s.token.Kind == sqltext.Unclosed {
			s.unreadable()
		}
		if !s.token.IsName() {
			continue
		}
		for _, table := range named[key(s.token.Name())] {
			s.replaced(table, reason)
		}
		ahead := s.cursor
		if table, ok := ahead.table(); ok {
			s.replaced(table, reason)
		}
	}
}
