// Package translate turns another producer's messages into changes, by the definitions that MySQL has of their tables.
package translate

import (
	"context"
	"fmt"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/server"
	"github.com/rebuilder/rebuilder/cdc/internal/statement"
	"github.com/rebuilder/rebuilder/cdc/internal/watchlist"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/gate"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// Options are those of package topics with the same names.
type Options struct {
	Format           envelope.Format
	Watch            func(context.Context) (cdc.Watch, error)
	Rewatch          func(context.Context, []cdc.Table) (cdc.Watch, error)
	AllColumns       bool
	IgnoreStatements []string
	Heartbeat        cdc.Table
	// Widened, if set, is called with the former watch when that has grown without DDL.
	Widened func(former cdc.Watch, now time.Time)
}

// Run gathers the changes of some messages.
type Run struct {
	Changes []cdc.Change
	Target  gate.Target

	// swept has the place in Changes of each table's OpUnknown, which stands for any number of messages.
	swept  map[cdc.Table]int
	values []cdc.Value
}

// Translator reads messages against one server. It is not safe for concurrent use. Its errors mean that MySQL did not answer.
type Translator struct {
	options    Options
	server     *server.Server
	gate       *gate.Gate
	list       *watchlist.List
	watch      cdc.Watch
	classifier *statement.Classifier
	catalog    catalog
	rows       rowReader
	// unlearnt has known tables whose definitions have not been read, as of the version listed of the list.
	unlearnt []cdc.Table
	listed   int
	// remarks says that MySQL logs the text of statements beside their rows.
	remarks bool
	origin  cdc.Origin
	// owners has the topics whose messages have been read, each with the table that it is named after, or the zero Table.
	owners map[string]cdc.Table
}

// New asks for the watch, and reads the definitions of the tables that it names.
func New(ctx context.Context, s *server.Server, g *gate.Gate, o Options) (*Translator, error) {
	facts, err := schema.LoadServer(ctx, s.DB)
	if err != nil {
		return nil, fmt.Errorf("read MySQL's version: %w", err)
	}
	names, err := s.Case(ctx)
	if err != nil {
		return nil, fmt.Errorf("ask MySQL whether it ignores the case of names: %w", err)
	}
	v, err := schema.Variables(ctx, s.DB, `SHOW GLOBAL VARIABLES WHERE Variable_name IN
		('binlog_row_image', 'binlog_rows_query_log_events', 'binlog_annotate_row_events')`)
	if err != nil {
		return nil, fmt.Errorf("ask MySQL what it logs: %w", err)
	}
	t := &Translator{
		options: o, server: s, gate: g, list: watchlist.New(names), owners: map[string]cdc.Table{},
		catalog: catalog{db: s.DB, tables: map[cdc.Table]*table{}, defaultsMatter: o.Format == envelope.Debezium},
		rows:    rowReader{format: o.Format, image: v["binlog_row_image"], hidesNulls: o.Format == envelope.Maxwell},
		remarks: v["binlog_rows_query_log_events"] == "ON" || v["binlog_annotate_row_events"] == "ON",
	}
	if t.classifier, err = statement.NewClassifier(s.DB, facts, t.list, o.IgnoreStatements); err != nil {
		return nil, err
	}
	watch, err := o.Watch(ctx)
	if err != nil {
		return nil, fmt.Errorf("finding the tables to watch: %w", err)
	}
	return t, t.setWatch(ctx, watch)
}

// Watch returns what is being watched.
func (t *Translator) Watch() cdc.Watch { return t.watch }

// Watches reports whether a table is watched.
func (t *Translator) Watches(name cdc.Table) bool { return t.list.Find(name) != nil }

// IsAbout reports whether a message names a table.
func (t *Translator) IsAbout(m *envelope.Message, name cdc.Table) bool {
	return len(m.Table) == len(name.Name) && t.list.Key(m.TableName()) == t.list.Key(name)
}

// AddToTarget has a run wait for a message that makes no change.
func (t *Translator) AddToTarget(m *envelope.Message, run *Run) { t.gate.Add(&run.Target, m) }

// Message adds the changes that a message of a topic makes. If its rows cannot be read, it returns why.
func (t *Translator) Message(ctx context.Context, topic string, m *envelope.Message, run *Run) (unreadable, err error) {
	switch m.Kind {
	case envelope.Nothing:
		return nil, nil
	case envelope.Statement, envelope.Query:
		return nil, t.statement(ctx, m, run)
	}
	t.noteOwner(topic, m)
	entry := t.list.FindBytes(m.Database, m.Table)
	if entry == nil {
		return nil, nil
	}
	t.gate.Add(&run.Target, m)
	if m.Kind == envelope.Truncate {
		run.sweep(entry.Table, "the table was truncated", t.originOf(m))
		return nil, nil
	}
	def, err := t.definition(ctx, entry.Table, m, run)
	switch {
	case err != nil:
		return nil, err
	case def.columns == nil:
		run.sweep(entry.Table, "rows changed in a table whose definition cannot be read", t.originOf(m))
		return nil, nil
	}
	def.carry(entry, t.options.AllColumns)
	return t.rows.read(def, m, t.originOf(m), run), nil
}

// definition has no columns if there is no such table, even once the run's transactions show.
func (t *Translator) definition(ctx context.Context, name cdc.Table, m *envelope.Message, run *Run) (*table, error) {
	def := t.catalog.tables[name]
	if def != nil && (def.columns != nil || time.Since(def.readAt) < time.Second) {
		return def, nil
	}
	known := def != nil
	def, err := t.catalog.load(ctx, name)
	if err == nil && def.columns == nil && !known {
		if _, _, err = t.gate.Try(ctx, run.Target); err == nil {
			def, err = t.catalog.load(ctx, name)
		}
	}
	if err == nil && def.columns != nil && (known || !t.list.Has(name)) { // It is new, and no DDL has said so.
		t.list.Add(name)
		run.Changes = append(run.Changes, cdc.Change{Op: cdc.OpSchema, Table: name, Reason: "the table has appeared, and no message has said how", Origin: t.originOf(m)})
		err = t.rewatch(ctx, []cdc.Table{name})
	}
	return def, err
}

func (t *Translator) originOf(m *envelope.Message) cdc.Origin {
	o := &t.origin
	if o.File != string(m.File) {
		o.File = string(m.File)
	}
	if o.GTID != string(m.GTID) && t.options.Format != envelope.Canal { // Canal's is a whole set.
		o.GTID = string(m.GTID)
	}
	o.Server, o.Offset, o.Time = t.server.ID, m.Offset, m.Time
	if m.Snapshot { // Its position is where the snapshot began.
		return cdc.Origin{Server: o.Server, Time: o.Time}
	}
	return *o
}

func (r *Run) sweep(name cdc.Table, reason string, origin cdc.Origin) {
	if r.swept == nil {
		r.swept = map[cdc.Table]int{}
	}
	if _, ok := r.swept[name]; !ok {
		r.swept[name] = len(r.Changes)
		r.Changes = append(r.Changes, cdc.Change{Op: cdc.OpUnknown, Table: name, UnloggedCascades: true, Reason: reason, Origin: origin})
	}
	if c := &r.Changes[r.swept[name]]; c.Origin != origin { // No one place is then later than all that it stands for.
		c.Origin.File, c.Origin.Offset = "", 0
	}
}

// Gap reports that any change may have been missed, DDL included.
func (t *Translator) Gap(ctx context.Context, reason string, run *Run) error {
	run.Target.AddUnread()
	if _, ok := run.swept[cdc.Table{}]; ok {
		return nil
	}
	now, err := schema.Now(ctx, t.server.DB)
	run.sweep(cdc.Table{}, reason, cdc.Origin{Server: t.server.ID, Time: now})
	t.catalog.suspect()
	return err
}
