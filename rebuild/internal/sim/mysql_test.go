package sim

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/repair"
	"github.com/rebuilder/rebuilder/rebuild/internal/search"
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
	place              plan.Place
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
	// ackedAt is when a worker first acknowledged it, in any partition.
	ackedAt atomic.Pointer[time.Time]
	// then, if set, happens once it is visible.
	then func()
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
		for back := 2; r.by != nil && !r.by.visible; back++ {
			r = history[len(history)-back]
		}
		if r.shelf != 0 {
			found = append(found, r)
		}
	}
	return found
}

func (w *world) origin(in plan.Place) cdc.Origin {
	return cdc.Origin{Server: "mysql" + in.Server, File: "binlog", Offset: uint64(w.table.version), Time: time.Now(), Exact: w.table.version%8 > 0}
}

func (w *world) isLocked(r row) bool { return r.by != nil && !r.by.visible || w.isDown(r.place.Server) }

// write commits a change to one row, or to all in a table without listing them, as a statement logged as text does.
func (w *world) write(unlisted bool) {
	ids := w.Perm(rows)
	first := w.table.latest(ids[0] + 1)
	if first.shelf == 0 && !w.isLocked(first) {
		first.place = w.anyPlace()
	}
	olds := []row{first}
	for _, id := range ids[1:] {
		if old := w.table.latest(id + 1); unlisted && old.place == first.place {
			olds = append(olds, old)
		}
	}
	if slices.ContainsFunc(olds, w.isLocked) {
		return
	}
	nexts := plan.Map(olds, func(old row) row {
		next := row{shelf: old.shelf, place: old.place}
		if old.shelf == 0 || w.chance(0.25) {
			next.shelf = (old.shelf + 1 + w.IntN(shelves)) % (shelves + 1)
		}
		return next
	})
	if !unlisted {
		w.change(first, nexts[0], ids[0]%partitions, nil)
		return
	}
	c := &commit{change: cdc.Change{Op: cdc.OpUnknown, Table: first.place.Table, Reason: "a statement", Origin: w.origin(first.place)}}
	for i, old := range olds {
		w.record(old, nexts[i], c)
	}
	w.append(first.place, entry{commit: c, partition: ids[0] % partitions})
	w.showLater(c, first.id)
}

// change commits a row's next shelf and place, alone or with another change.
func (w *world) change(old, next row, partition int, with *commit) *commit {
	c, origin := &commit{}, w.origin(next.place)
	c.change = changeOf(old, w.record(old, next, c), origin)
	if w.append(next.place, entry{commit: c, partition: partition}); with == nil {
		w.showLater(c, old.id)
	} else {
		with.then = func() { c.visible = true }
	}
	return c
}

func (w *world) record(old, next row, by *commit) row {
	w.table.version++
	next.id, next.version, next.by = old.id, w.table.version, by
	w.table.history[next.id] = append(w.table.history[next.id], next)
	w.log("mysql", "logs row %d in %s: shelf %d, version %d", next.id, next.place, next.shelf, next.version)
	return next
}

// append adds to the binlog of a table's server.
func (w *world) append(in plan.Place, e entry) {
	s := w.streamOf(in.Server)
	if s.doubts != nil {
		s.withheld = append(s.withheld, e)
	} else {
		s.binlog = append(s.binlog, e)
	}
	w.publish()
}

func (w *world) showLater(c *commit, id int) {
	w.after(w.upTo(40*time.Millisecond), func() {
		c.visible = true
		if w.log("mysql", "makes the commit of row %d visible", id); c.then != nil {
			c.then()
		}
		w.publish()
	})
}

func changeOf(old, next row, origin cdc.Origin) cdc.Change {
	columns := plan.ColumnNames(items.Columns)
	c := cdc.Change{Op: cdc.OpUpdate, Table: next.place.Table, Columns: columns, Before: old.values(columns...), After: next.values(columns...), Origin: origin}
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
	search.Tables
	w    *world
	from *process
	view *view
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

func (db database) Servers() []plan.Server                          { return db.w.layout.servers }
func (database) Rebind(context.Context, ...*plan.Rule) bool         { return true }
func (database) Unsettled(*plan.Rule) bool                          { return false }
func (database) Follow(string, string) error                        { return nil }
func (database) Settled(*plan.Rule) time.Time                       { return time.Time{} }
func (database) Reconnect() error                                   { return nil }
func (database) Down(*plan.Rule) bool                               { return false }
func (database) Answers(context.Context) bool                       { return true }
func (database) Busy(context.Context, *plan.Rule) string            { return "" }
func (database) EstimateKeys(context.Context, plan.TableScan) int64 { return 0 }

func (database) Identify(context.Context) (schema.Identity, error) {
	return schema.Identity{Address: "mysql"}, nil
}

func (db database) Now(ctx context.Context, _ *plan.Rule) (time.Time, error) { return db.Earliest(ctx) }

func (db database) Earliest(ctx context.Context) (time.Time, error) {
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
	if len(rule.Servers) > 1 { // Such a rule takes a slot for each query.
		return func() {}, nil
	}
	what := func() string { return fmt.Sprint("a query slot for ", rule.Name, ", live: ", priority) }
	return func() {}, db.w.wait(ctx, &call{from: db.from, to: toNothing, what: what, effect: func(bool) string { return "" }})
}

func (db database) Load(ctx context.Context, rule *plan.Rule, keys []plan.Key, r write.Reading, visit func(int, []string) error) error {
	return search.Load(ctx, db, rule, keys, r, visit)
}

func (db database) Select(ctx context.Context, rule *plan.Rule, ask plan.Ask, how plan.Selection, _ write.Priority, visit func(int, []string, plan.Rank) error) error {
	names := plan.Names(ask.Keys)
	found, err := db.in(ctx, ask.Shard, "SELECT for "+strings.Join(names, " "))
	t, encoder := rule.Templates[0], plan.Encoder{Rule: rule}
	for _, r := range found {
		name, _ := t.Render(r.values(t.Text.Columns()...))
		at := slices.Index(names, name)
		if err != nil || at < 0 || how.Patch && !slices.Contains(ask.Keys[at].Rows.Members, number(r.id)) {
			continue
		}
		payload := slices.DeleteFunc([]string{rule.Member, rule.Value}, func(column string) bool { return column == "" })
		err = visit(at, encoder.Append(nil, r.values(payload...)), nil)
	}
	return err
}

// Two ranges divide the scan of each table: up to the value 1, and after it.

func (db database) NextRange(ctx context.Context, s plan.TableScan, from []cdc.Value) ([]cdc.Value, error) {
	var down map[string]error
	s.Rule, down = db.Current(ctx, s.Rule, write.Background)
	for _, server := range s.Rule.OwnServers() {
		if down[server] != nil {
			return nil, down[server]
		}
	}
	shard, after := s.Locate(from)
	if shard == nil {
		return s.After(from), nil
	}
	_, err := db.in(ctx, shard, fmt.Sprint("SELECT the end of ", s.Rule.Name, "'s range after ", after))
	if after != nil {
		return s.After(from), err
	}
	return s.Cursor(shard, []cdc.Value{number(1)}), err
}

func (db database) RangeKeys(ctx context.Context, s plan.TableScan, from, _ []cdc.Value) ([]plan.Key, error) {
	s.Rule = db.Plan().Rules[s.Rule.Index]
	shard, after := s.Locate(from)
	if shard == nil {
		return nil, nil
	}
	found, err := db.in(ctx, shard, fmt.Sprint("SELECT ", s.Rule.Name, "'s keys after ", after))
	var set plan.KeySet
	t := s.Rule.Templates[0]
	for _, r := range found {
		if values := r.values(t.Text.Columns()...); (values[0] == number(1)) == (after == nil) {
			name, _ := t.Render(values)
			set.AddRow(s.Rule, name, values, shard)
		}
	}
	return set.Keys, err
}
