// Package statement decides what SQL text in the binlog did to watched tables.
//
// The server has already run the text, so it is valid, though perhaps not to
// the TiDB parser. Leading keywords say what kind of statement it is and which
// table it is about; the clauses of ALTER TABLE are read token by token, and
// compared with the table's definition at that place in the log; the parser reads
// the table expressions of DML. What cannot be read is assumed to have changed
// everything that it might have.
package statement

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
	"github.com/rebuilder/rebuilder/cdc/internal/watchlist"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/sqltext"
)

// Effect is what a statement did.
type Effect struct {
	Control Control
	// XID is set for the XA controls, in the form that [XID] returns.
	XID string
	// Changes holds OpUnknown and OpSchema changes, without an Origin, for
	// watched tables, the zero Table, or a database in which some may have been.
	Changes []cdc.Change
	// Relayout says that today's columns may not describe rows logged before the statement.
	Relayout bool
}

const unknownKind = "a statement of an unknown kind was logged as text"

// Classifier classifies the statements of one binlog, in order. It is not safe for concurrent use.
type Classifier struct {
	server    schema.Server
	catalog   *catalog
	ignore    ignoreList
	temporary temporaryTables
	// trusted holds the databases where a write was let pass because its table
	// has no trigger today. It may have had one then, if we are behind.
	trusted map[string]bool

	list    *watchlist.List
	listing listing

	at        logpos.Coordinate
	histories map[cdc.Table]history
	// due has the tables that lack a snapshot, each with the time from which to take it. With reviewAll, it may miss some.
	due       map[cdc.Table]time.Time
	reviewAll bool
	parsed    map[string]*definition // by likeness
	charsets  characterSets
}

// NewClassifier returns a classifier that asks db about tables, and keeps up
// the known tables of a list. It does not connect. Ignore lists tables whose text
// statements touch nothing watched, as "table" or "database.table" with * as a wildcard.
func NewClassifier(db *sql.DB, server schema.Server, list *watchlist.List, ignore []string) (*Classifier, error) {
	ignored, err := parseIgnoreList(ignore)
	if err != nil {
		return nil, err
	}
	return &Classifier{
		server: server, catalog: newCatalog(db), ignore: ignored, list: list, listing: listing{due: true},
		temporary: temporaryTables{}, trusted: map[string]bool{},
		histories: map[cdc.Table]history{}, due: map[cdc.Table]time.Time{}, reviewAll: true, parsed: map[string]*definition{},
	}, nil
}

// Classify says what an event did. An error means that MySQL did not answer: call again.
func (c *Classifier) Classify(ctx context.Context, e *replication.QueryEvent) (Effect, error) {
	switch string(e.Query) {
	case "BEGIN":
		return Effect{Control: Begin}, nil
	case "COMMIT":
		return Effect{Control: Commit}, nil
	}
	if effect, ok := transactionControl(e.Query); ok {
		return effect, nil
	}
	effect, err := c.classify(ctx, e)
	if err != nil {
		return Effect{}, fmt.Errorf("look up what a logged statement changed: %w", schema.Redact(err))
	}
	for _, change := range effect.Changes {
		if change.Op == cdc.OpSchema && change.Changed == nil || change.Table == (cdc.Table{}) && change.Reason == unknownKind {
			c.Forget(change.Table)
		}
	}
	return effect, nil
}

// statement is the work of classifying one event.
type statement struct {
	*Classifier
	cursor
	report
	session session
}

func (c *Classifier) classify(ctx context.Context, e *replication.QueryEvent) (Effect, error) {
	s := statement{Classifier: c, session: readSession(e), report: report{watch: c.list, foldCase: c.server.FoldsCase}}
	charset := c.server.Charsets[uint64(s.session.collation)]
	s.cursor = newCursor(e, s.session.dialect(c.server.MariaDB), charset)
	generated := s.token.Is("CREATE", "DROP") && s.decode != nil && !isASCII(e.Query)
	if err := s.dispatch(ctx); err != nil || !generated {
		return s.effect, err
	}
	// The server writes some of these itself, in UTF-8, yet labels them with the
	// client's character set. Nothing tells them apart, so both readings count.
	s.cursor = newCursor(e, s.session.dialect(c.server.MariaDB), "utf8mb4")
	err := s.dispatch(ctx)
	return s.effect, err
}

func (s *statement) dispatch(ctx context.Context) error {
	s.skipWrappers()
	if s.token.Is("INSERT", "REPLACE", "UPDATE", "DELETE", "LOAD", "WITH") {
		return s.write(ctx)
	}
	if s.token.Is("SELECT", "DO") {
		s.unknowable("a stored function was logged as text")
		return nil
	}
	if s.token.Is("CREATE", "ALTER", "DROP", "RENAME", "GRANT", "REVOKE", "FLUSH") {
		s.catalog.forget()
	}
	switch {
	case s.accept("CREATE"):
		return s.create(ctx)
	case s.accept("ALTER"):
		return s.alter(ctx)
	case s.accept("DROP"):
		s.drop()
	case s.accept("RENAME"):
		s.rename()
	case s.accept("TRUNCATE"):
		s.truncate()
	case s.accept("REPAIR"):
		s.repair()
	case s.token.Kind == sqltext.End: // only a comment, such as MariaDB's dummy event
	case s.accept("GRANT", "FLUSH"):
		s.listing.due = true // more tables may be visible
	case s.accept("REVOKE", "ANALYZE", "OPTIMIZE", "INSTALL", "UNINSTALL"):
	case s.accept("SET") && s.accept("PASSWORD", "DEFAULT"):
	default:
		s.rowsChanged(cdc.Table{}, unknownKind)
	}
	return nil
}

// skipWrappers passes over MariaDB's SET STATEMENT ... FOR and ANALYZE, which
// both run the statement that follows.
func (s *statement) skipWrappers() {
	for s.acceptAll("SET", "STATEMENT") {
		s.seek("FOR")
	}
	ahead := s.cursor
	if !ahead.accept("ANALYZE") {
		return
	}
	if ahead.acceptAll("FORMAT", "=") {
		ahead.advance()
	}
	if !ahead.token.Is("TABLE", "TABLES", "LOCAL", "NO_WRITE_TO_BINLOG") {
		s.cursor = ahead
	}
}
