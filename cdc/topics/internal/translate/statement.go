package translate

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
	"github.com/rebuilder/rebuilder/internal/schema"
)

var writeText = regexp.MustCompile(`(?is)^(\s|/\*.*?\*/)*(insert|replace|update|delete|load|with)\b`)

// statement adds what SQL text did. It is judged as in the binlog, but with no earlier definition to compare.
func (t *Translator) statement(ctx context.Context, m *envelope.Message, run *Run) error {
	isWrite := writeText.Match(m.SQL)
	switch {
	case m.Snapshot: // Debezium lists every table when it starts with no position.
		return t.Gap(ctx, "the producer has started over from a snapshot", run)
	case m.Kind == envelope.Query && isWrite && t.remarks:
		return nil
	}
	// The message has the database of one of its tables. If the text names that, it may not be the session's.
	database := m.Database
	if !isWrite && (bytes.Contains(m.SQL, []byte(string(database)+".")) || bytes.Contains(m.SQL, []byte(string(database)+"`."))) {
		database = nil
	}
	effect, err := t.classifier.Classify(ctx, &replication.QueryEvent{Schema: database, Query: m.SQL})
	if err != nil || len(effect.Changes) == 0 {
		return err
	}
	t.gate.Add(&run.Target, m)
	var altered []cdc.Table
	for _, c := range effect.Changes {
		c.Origin = t.originOf(m)
		if c.Table == (cdc.Table{}) && c.Origin.File == "" { // Its time alone places it, and so must not be early.
			if c.Origin.Time, err = schema.Now(ctx, t.server.DB); err != nil {
				return err
			}
		}
		if c.UnloggedCascades = c.Op == cdc.OpUnknown; c.Op == cdc.OpSchema && !c.Table.IsDatabase() {
			altered = append(altered, c.Table)
		}
		run.Changes = append(run.Changes, c)
	}
	return t.alter(ctx, altered, run)
}

// alter brings the definitions and the watch up to date after DDL on some tables.
func (t *Translator) alter(ctx context.Context, altered []cdc.Table, run *Run) error {
	if len(altered) == 0 {
		return nil
	}
	// The catalog shows the old tables until the statement has committed. If it is later still, Tend sees the change.
	if _, _, err := t.gate.Try(ctx, run.Target); err != nil {
		return err
	}
	for _, name := range altered {
		if name == (cdc.Table{}) {
			t.catalog.suspect()
		} else if _, err := t.catalog.load(ctx, name); err != nil {
			return err
		}
	}
	return t.rewatch(ctx, altered)
}

// Tend is called about twice a second. It takes up a changed watch, and reports tables that have changed with no message to say so.
func (t *Translator) Tend(ctx context.Context, run *Run) error {
	if former := t.watch; t.options.Rewatch != nil {
		if err := t.rewatch(ctx, nil); err != nil {
			return err
		}
		if !former.Covers(t.watch) && t.options.Widened != nil {
			now, err := schema.Now(ctx, t.server.DB)
			if err != nil {
				return err
			}
			t.options.Widened(former, now)
		}
	}
	changes, err := t.catalog.review(ctx)
	if err != nil || len(changes) == 0 {
		return err
	}
	now, err := schema.Now(ctx, t.server.DB)
	if err != nil {
		return err
	}
	altered := make([]cdc.Table, len(changes))
	for i, c := range changes {
		c.Origin, altered[i] = cdc.Origin{Server: t.server.ID, Time: now}, c.Table
		run.Changes = append(run.Changes, c)
	}
	run.Target.AddUnread()
	run.Target.Received = time.Now()
	return t.rewatch(ctx, altered)
}

func (t *Translator) rewatch(ctx context.Context, changed []cdc.Table) (err error) {
	var watch cdc.Watch
	if t.options.Rewatch != nil {
		watch, err = t.options.Rewatch(ctx, changed)
	} else {
		watch, err = t.options.Watch(ctx)
	}
	if err != nil {
		return fmt.Errorf("finding the tables to watch: %w", err)
	}
	if watch.Covers(t.watch) && t.watch.Covers(watch) {
		return t.classifier.List(ctx, neverReached)
	}
	return t.setWatch(ctx, watch)
}

func (t *Translator) setWatch(ctx context.Context, watch cdc.Watch) error {
	otherPatterns, err := t.list.Set(watch)
	if err != nil {
		return err
	}
	t.watch = watch
	t.classifier.WatchChanged(otherPatterns)
	for name := range watch {
		if !name.IsPattern() && t.catalog.tables[name] == nil {
			if _, err := t.catalog.load(ctx, name); err != nil {
				return err
			}
		}
	}
	return t.classifier.List(ctx, neverReached)
}

// neverReached stands for the binlog's end, which cannot be asked for. So no listing of tables counts as whole.
func neverReached(context.Context) (logpos.Coordinate, error) {
	return logpos.Coordinate{File: "end.1"}, nil
}
