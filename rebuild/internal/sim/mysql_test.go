package sim

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/repair"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// The table has rows with ids from 1 to rows, on shelves from 1 to shelves.
const rows, shelves = 4, 2

var items = &schema.Table{
	Table:      cdc.Table{Database: "shop", Name: "items"},
	Columns:    []schema.Column{{Name: "id", DataType: "int"}, {Name: "shelf", DataType: "int"}, {Name: "version", DataType: "int"}},
	PrimaryKey: []string{"id"}, Unique: [][]string{{"id"}}, Indexes: [][]string{{"id"}, {"shelf"}},
}

// row is one state of a row. No two have the same version, and a row that is not there has the shelf 0.
type row struct {
	id, shelf, version int
	// by is the commit that made it, and nil for the first.
	by *commit
}

func number(n int) cdc.Value { return cdc.Value{Kind: cdc.Number, Data: strconv.Itoa(n)} }

func (r row) values(columns ...string) (values []cdc.Value) {
	for _, column := range columns {
		values = append(values, number(map[string]int{"id": r.id, "shelf": r.shelf, "version": r.version}[column]))
	}
	return values
}

// commit is a transaction. As in MySQL, it is in the log for a while before a SELECT sees it.
type commit struct {
	change  cdc.Change
	visible bool
	// ackedAt is when a worker first acknowledged it.
	ackedAt time.Time
}

// table holds every state that each row has had, the latest last.
type table struct {
	history [rows + 1][]row
	version int
}

func (t *table) latest(id int) row { return t.history[id][len(t.history[id])-1] }

// selected returns the rows that a SELECT sees.
func (t *table) selected() (found []row) {
	for _, history := range t.history[1:] {
		r := history[len(history)-1]
		if r.by != nil && !r.by.visible {
			r = history[len(history)-2]
		}
		if r.shelf != 0 {
			found = append(found, r)
		}
	}
	return found
}

// write commits a change to one row, or to several that it does not list, as a statement logged as text does.
func (w *world) write(unlisted bool) {
	origin := cdc.Origin{Server: "mysql", File: "binlog", Offset: uint64(w.table.version), Time: time.Now()}
	c := &commit{change: cdc.Change{Op: cdc.OpUnknown, Table: items.Table, Reason: "a statement", Origin: origin}}
	ids := w.Perm(rows)
	if !unlisted {
		ids = ids[:1]
	}
	for _, id := range ids {
		old := w.table.latest(id + 1)
		if old.by != nil && !old.by.visible {
			return // The row is locked.
		}
	}
	for _, id := range ids {
		old := w.table.latest(id + 1)
		w.table.version++
		next := row{id: old.id, shelf: old.shelf, version: w.table.version, by: c}
		if old.shelf == 0 || w.chance(0.25) {
			next.shelf = (old.shelf + 1 + w.IntN(shelves)) % (shelves + 1)
		}
		if !unlisted {
			c.change = changeOf(old, next, c.change.Origin)
		}
		w.table.history[next.id] = append(w.table.history[next.id], next)
		w.log("mysql", "logs row %d: shelf %d, version %d (%s)", next.id, next.shelf, next.version, c.change.Op)
	}
	log := &w.stream.binlog
	if w.stream.doubts != nil {
		log = &w.stream.withheld
	}
	*log = append(*log, entry{commit: c, partition: ids[0] % partitions})
	w.publish()
	w.after(w.upTo(40*time.Millisecond), func() {
		c.visible = true
		w.log("mysql", "makes the commit of row %d visible", ids[0]+1)
		w.publish()
	})
}

func changeOf(old, next row, origin cdc.Origin) cdc.Change {
	columns := plan.ColumnNames(items.Columns)
	c := cdc.Change{Op: cdc.OpUpdate, Table: items.Table, Columns: columns, Before: old.values(columns...), After: next.values(columns...), Origin: origin}
	switch {
	case old.shelf == 0:
		c.Op, c.Before = cdc.OpInsert, nil
	case next.shelf == 0:
		c.Op, c.After = cdc.OpDelete, nil
	}
	return c
}

type queries = write.Database

// database is one process's connection to the table. A method that it leaves to the embedded interfaces panics.
type database struct {
	repair.Database
	queries
	w    *world
	from *process
}

func (db database) query(ctx context.Context, what string) ([]row, error) {
	found, err := db.ask(ctx, toMySQL, what)
	if err != nil {
		return nil, write.QueryError{Err: err}
	}
	return found, nil
}

// ask returns the rows as they are when the scheduler lets it go.
func (db database) ask(ctx context.Context, to server, what string) ([]row, error) {
	var found []row
	err := db.w.wait(ctx, &call{from: db.from, to: to, what: func() string { return what }, effect: func(bool) string {
		found = db.w.table.selected()
		if db.w.trace == nil {
			return ""
		}
		var text []string
		for _, r := range found {
			text = append(text, fmt.Sprintf("%d:v%d", r.id, r.version))
		}
		return strings.Join(text, " ")
	}})
	if err != nil {
		return nil, err
	}
	return found, nil
}

func (db database) Plan() *plan.Plan                                { return db.w.plan }
func (database) Rebind(context.Context, ...*plan.Rule) bool         { return true }
func (database) Reread(context.Context, ...*plan.Rule)              {}
func (database) Unsettled(*plan.Rule) bool                          { return false }
func (database) Follow(string) error                                { return nil }
func (database) Settled() time.Time                                 { return time.Time{} }
func (database) Reconnect() error                                   { return nil }
func (database) Down() bool                                         { return false }
func (database) Answers(context.Context) bool                       { return true }
func (database) Busy(context.Context) string                        { return "" }
func (database) EstimateKeys(context.Context, plan.TableScan) int64 { return 0 }

func (database) Identify(context.Context) (schema.Identity, error) {
	return schema.Identity{Address: "mysql"}, nil
}

func (db database) Now(ctx context.Context) (time.Time, error) {
	_, err := db.query(ctx, "SELECT NOW()")
	return db.w.now(), err
}

// now has the rules registered a while before the run.
func (w *world) now() time.Time {
	if time.Since(w.began) < firstMark {
		return w.began.Add(-time.Minute)
	}
	return time.Now()
}

func (db database) Enter(ctx context.Context, rule *plan.Rule, priority write.Priority) (func(), error) {
	what := func() string { return fmt.Sprint("a query slot for ", rule.Name, ", live: ", priority) }
	return func() {}, db.w.wait(ctx, &call{from: db.from, to: toNothing, what: what, effect: func(bool) string { return "" }})
}

func (db database) Load(ctx context.Context, rule *plan.Rule, keys []plan.Key, patch bool, visit func(int, []string) error) error {
	found, err := db.query(ctx, "SELECT for "+strings.Join(plan.Names(keys), " "))
	t, encoder := rule.Templates[0], plan.Encoder{Rule: rule}
	for _, r := range found {
		name, _ := t.Render(r.values(t.Text.Columns()...))
		at := slices.Index(plan.Names(keys), name)
		if err != nil || at < 0 || patch && !slices.Contains(keys[at].Rows.Members, number(r.id)) {
			continue
		}
		payload := slices.DeleteFunc([]string{rule.Member, rule.Value}, func(column string) bool { return column == "" })
		err = visit(at, encoder.Append(nil, r.values(payload...)))
	}
	return err
}

// Two ranges divide each scan: up to the value 1, and after it.

func (db database) NextRange(ctx context.Context, s plan.TableScan, from []cdc.Value) ([]cdc.Value, error) {
	_, err := db.query(ctx, fmt.Sprint("SELECT the end of ", s.Rule.Name, "'s range after ", from))
	if from != nil {
		return nil, err
	}
	return []cdc.Value{number(1)}, err
}

func (db database) RangeKeys(ctx context.Context, s plan.TableScan, from, _ []cdc.Value) ([]plan.Key, error) {
	found, err := db.query(ctx, fmt.Sprint("SELECT ", s.Rule.Name, "'s keys after ", from))
	var set plan.KeySet
	t := s.Rule.Templates[0]
	for _, r := range found {
		if values := r.values(t.Text.Columns()...); (values[0] == number(1)) == (from == nil) {
			name, _ := t.Render(values)
			set.AddRow(s.Rule, name, values, cdc.Value{}, true)
		}
	}
	return set.Keys, err
}
