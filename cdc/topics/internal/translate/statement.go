package translate

import (
	"context"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/gate"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/sqltext"
)

// statement adds what SQL text did. It is judged as in the binlog, but with no earlier definition to compare.
func (t *Translator) statement(ctx context.Context, m *envelope.Message, run *Run) error {
	text := skim(m.SQL, string(m.Database))
	switch {
	case m.Snapshot: // Debezium lists every table when it starts with no position.
		return t.Gap(ctx, "the producer has started over from a snapshot", run)
	case m.Kind == envelope.Query && text.isWrite && t.remarks:
		return nil
	}
	database := m.Database
	if text.namesDatabase { // The message has the database of one of its tables, which then need not be the session's.
		database = nil
	}
	effect, err := t.classifier.Classify(ctx, &replication.QueryEvent{Schema: database, Query: m.SQL})
	if err != nil || len(effect.Changes) == 0 {
		return err
	}
	t.gate.Add(&run.Target, m)
	first := len(run.Changes)
	for _, c := range effect.Changes {
		c.Origin, c.UnloggedCascades = t.originOf(m), c.Op == cdc.OpUnknown
		if c.Table == (cdc.Table{}) && c.Origin.File == "" { // Its time alone places it, and so must not be early.
			if c.Origin.Time, err = schema.Now(ctx, t.server.DB); err != nil {
				return err
			}
		}
		if text.altersDefault && t.catalog.defaultsMatter { // Earlier rows may have been read by the wrong default.
			c.Changed = nil
		}
		run.Changes = append(run.Changes, c)
	}
	return t.alter(ctx, run.Changes[first:], run.Target)
}

// skimmed is what must be known of a statement before it is classified.
type skimmed struct{ isWrite, namesDatabase, altersDefault bool }

func skim(sql []byte, database string) (s skimmed) {
	lexer := sqltext.NewLexer(sql, sqltext.Dialect{ANSIQuotes: true})
	last := lexer.Next()
	s.isWrite = last.Is("INSERT", "REPLACE", "UPDATE", "DELETE", "LOAD", "WITH")
	// A table that CREATE or ALTER names first, and without its database, is in the session's. The message then has that.
	inSession, pastName := last.Is("CREATE", "ALTER"), false
	for token := lexer.Next(); token.Kind != sqltext.End; last, token = token, lexer.Next() {
		inSession = inSession && !token.Is("RENAME") && token.Kind != sqltext.Unclosed && (pastName || !token.Is("."))
		pastName = pastName || token.Is("(", "ADD", "LIKE")
		s.namesDatabase = s.namesDatabase || token.Kind == sqltext.Unclosed || token.Is(".") && last.IsName() && strings.EqualFold(last.Name(), database)
		s.altersDefault = s.altersDefault || token.Is("DEFAULT") && last.Is("SET", "DROP")
	}
	s.namesDatabase = s.namesDatabase && !inSession
	return s
}

// alter brings the definitions and the watch up to date after a statement's changes.
func (t *Translator) alter(ctx context.Context, changes []cdc.Change, target gate.Target) error {
	var altered []cdc.Table
	for i := range changes {
		c := &changes[i]
		if c.Op != cdc.OpSchema || c.Table.IsDatabase() {
			continue
		}
		// The catalog shows the old tables until the statement has committed. If it is later still, Tend sees the change.
		if altered = append(altered, c.Table); len(altered) == 1 {
			if _, _, err := t.gate.Try(ctx, target); err != nil {
				return err
			}
		}
		if err := t.catalog.follow(ctx, c); err != nil {
			return err
		}
	}
	if len(altered) == 0 {
		return nil
	}
	return t.rewatch(ctx, altered)
}
