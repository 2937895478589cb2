package statement

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/sqltext"
)

// write handles DML logged as text. Triggers, functions and views can carry a
// write to tables that the text does not name, and a user without the TRIGGER
// privilege sees no triggers. The doubt is settled by the target:
//
//   - A watched one is reported, so the write is not silent. Other tables are
//     spared unless a trigger or function is seen: otherwise every such
//     statement would empty every cache.
//   - For any other, sparing would be silence. It takes proof, or the ignore list.
func (s *statement) write(ctx context.Context) error {
	d := readDML(s.cursor)
	if len(d.targets) == 0 {
		s.unknowable("a statement logged as text could not be parsed")
		return nil
	}
	d.targets = slices.DeleteFunc(d.targets, s.ignored)
	if len(d.targets) == 0 {
		return nil
	}
	for _, target := range d.targets {
		s.rowsChanged(target, "a statement that writes the table was logged as text")
	}
	needProof := len(s.effect.Changes) == 0
	if err := s.cascades(ctx, d); err != nil || s.elsewhere() {
		return err
	}
	reason, err := s.hiddenWrites(ctx, d, needProof)
	if reason != "" {
		s.effect.Changes = []cdc.Change{{Op: cdc.OpUnknown, Reason: reason}}
	}
	return err
}

func (s *statement) ignored(table cdc.Table) bool {
	_, watched := s.watched(table)
	return !watched && s.ignore.has(table, s.foldCase)
}

// unknowable reports DML that may have written any table.
func (s *statement) unknowable(reason string) {
	if !s.elsewhere() {
		s.rowsChanged(cdc.Table{}, reason)
	}
}

// elsewhere reports whether the server says that the statement opened no table of a watched database.
func (s *statement) elsewhere() bool {
	return len(s.session.databases) > 0 && !slices.ContainsFunc(s.session.databases, s.list.MayWatchIn)
}

// cascades reports the watched tables that foreign keys may have changed. No
// server logs those rows for a statement that it logs as text.
func (s *statement) cascades(ctx context.Context, d dml) error {
	if d.verbs == 0 || len(s.session.databases) > 0 { // The server lists none if a foreign key refers to a table that was opened.
		return nil
	}
	children, err := s.catalog.descendants(ctx, s.list)
	if err != nil {
		return err
	}
	for _, parent := range append([]cdc.Table{{}}, d.targets...) {
		for _, child := range children[s.list.Key(parent)] {
			if child.passed&d.verbs != 0 {
				s.rowsChanged(child.table, "a statement logged as text may have cascaded to the table")
			}
		}
	}
	return nil
}

// hiddenWrites says why a statement may have written more than its targets, if it may.
func (s *statement) hiddenWrites(ctx context.Context, d dml, needProof bool) (reason string, err error) {
	if d.body.callsFunction() {
		return "a statement logged as text calls a stored function", nil
	}
	for _, target := range d.targets {
		if reason, err = s.throughTarget(ctx, target, needProof); reason != "" || err != nil {
			return reason, err
		}
	}
	if ahead := d.body; needProof && (d.joins || ahead.seek("SELECT", "TABLE")) {
		return s.throughViews(ctx)
	}
	return "", nil
}

func (s *statement) throughTarget(ctx context.Context, target cdc.Table, needProof bool) (string, error) {
	if s.temporary.has(s.session.thread, target) {
		return "", nil // cannot have triggers
	}
	const advice = "; if it changes no watched table, list it in mysql.ignore_statements"
	facts, err := s.catalog.table(ctx, target)
	because := func(why string) (string, error) {
		return fmt.Sprintf("a statement logged as text writes %s, %s", target, why), nil
	}
	switch {
	case err != nil:
		return "", err
	case facts.locked:
		return because("whose definition is locked")
	case facts.indirect:
		return because("which stands for other tables")
	case facts.triggers == someTriggers:
		return because("which has triggers")
	case !needProof:
		return "", nil
	case !facts.found:
		return because("which is gone or hidden from this user" + advice)
	case facts.triggers == hiddenTriggers:
		return because("whose triggers cannot be seen without the TRIGGER privilege" + advice)
	}
	s.trusted[strings.ToLower(target.Database)] = true
	return "", nil
}

// throughViews distrusts the views that a statement reads, since they can call functions.
func (s *statement) throughViews(ctx context.Context) (string, error) {
	node := parse(s.cursor)
	if node == nil {
		return "a statement logged as text could not be parsed", nil
	}
	for _, table := range sqltext.Tables(node, s.database) {
		if s.temporary.has(s.session.thread, table) {
			continue
		}
		facts, err := s.catalog.table(ctx, table)
		if err != nil {
			return "", err
		}
		if !facts.found || facts.indirect {
			return fmt.Sprintf("a statement logged as text reads %s, which may be a view that calls a stored function", table), nil
		}
	}
	return "", nil
}
