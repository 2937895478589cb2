package sim

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/scope"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/plantest"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

const west = "west"

// layout is where a run keeps its rows.
type layout struct {
	servers []plan.Server
	// places lists the tables. The last of several is created only during the run.
	places []plan.Place
	// rules has those that a run draws from, before and after that.
	rules [2][]*plan.Rule
}

var (
	oneTable   = sync.OnceValue(func() *layout { return newLayout([]plan.Server{{Database: "shop"}}, "/items") })
	twoServers = sync.OnceValue(func() *layout {
		return newLayout([]plan.Server{{Name: "east"}, {Name: west, ID: west}}, "east/items_0", "east/items_1", "west/items_0", "west/items_1")
	})
)

func newLayout(servers []plan.Server, places ...string) *layout {
	l := &layout{servers: servers}
	for _, text := range places {
		server, name, _ := strings.Cut(text, "/")
		l.places = append(l.places, plan.Place{Server: server, Table: cdc.Table{Database: items.Database, Name: name}})
	}
	for _, spec := range specs() {
		if len(servers) > 1 {
			spec.Table, spec.Tables = "", `shop\.items_\d+`
		}
		unbound := plan.NewRule(0, spec.WithDefaults(), servers)
		for version, places := range [][]plan.Place{l.first(), l.places} {
			tables := plantest.Tables{}
			for _, p := range places {
				table := new(*items)
				table.Table, tables[p.Server] = p.Table, append(tables[p.Server], table)
			}
			rule := plantest.Bind(unbound, tables)
			if !rule.Fits() {
				panic(fmt.Sprint(rule.Name, rule.Mistakes))
			}
			l.rules[version] = append(l.rules[version], rule)
		}
	}
	return l
}

// first returns the tables that a run begins with.
func (l *layout) first() []plan.Place { return l.places[:max(1, len(l.places)-1)] }

func (w *world) isSharded() bool { return len(w.layout.servers) > 1 }

// anyPlace draws a table for a new row. One that has just been created gets most.
func (w *world) anyPlace() plan.Place {
	switch {
	case !w.isSharded():
		return w.layout.places[0]
	case w.created && w.chance(0.6):
		return w.layout.places[len(w.layout.places)-1]
	}
	return w.layout.first()[w.IntN(len(w.layout.first()))]
}

// grow has the last table join while the workers are loading keys, and so have just listed the tables.
func (w *world) grow() {
	w.move()
	w.write(false)
	w.after(w.upTo(200*time.Millisecond), w.createTable)
}

// createTable has rows go into it at once.
func (w *world) createTable() {
	place := w.layout.places[len(w.layout.places)-1]
	if w.created || w.isDown(place.Server) {
		return
	}
	w.created = true
	w.log("mysql", "creates %s", place)
	origin := w.origin(place)
	w.append(place, entry{commit: &commit{visible: true, change: cdc.Change{Op: cdc.OpSchema, Table: place.Table, Empty: true, Origin: origin}}, partition: everyPartition})
	for range 3 {
		w.after(w.upTo(60*time.Millisecond), w.move)
		w.after(w.upTo(300*time.Millisecond), func() { w.write(false) })
	}
}

// move takes a row to another table: on one server in a transaction, and otherwise in two commits. Its two changes may arrive in either order.
func (w *world) move() {
	old, to := w.table.latest(1+w.IntN(rows)), w.anyPlace()
	if old.shelf == 0 || old.place == to || w.isLocked(old) || w.isDown(to.Server) {
		return
	}
	gone := w.change(old, row{place: old.place}, w.IntN(partitions), nil)
	arrive := func(with *commit) {
		if w.table.latest(old.id).by == gone && !w.isDown(to.Server) {
			w.change(w.table.latest(old.id), row{shelf: old.shelf, place: to}, w.IntN(partitions), with)
		}
	}
	if to.Server == old.place.Server {
		arrive(gone)
	} else {
		gone.then = func() { arrive(nil) }
	}
}

func callTo(name string) server {
	if name == west {
		return toWest
	}
	return toMySQL
}

// isDown reports whether a server takes no commit and gives no mark. Only west goes down like that.
func (w *world) isDown(name string) bool {
	return name == west && time.Now().Before(w.downUntil[toWest])
}

// view is what one process knows of the tables.
type view struct {
	mu sync.Mutex
	// joinedAt is zero until it has heard of the last table.
	joinedAt time.Time
	listedAt map[string]time.Time
}

func (db database) Plan() *plan.Plan {
	if db.JoinedAt(nil).IsZero() {
		return db.w.plan
	}
	return db.w.grown
}

func (db database) JoinedAt(*plan.Rule) time.Time {
	db.view.mu.Lock()
	defer db.view.mu.Unlock()
	if db.w.without.joinWait && !db.view.joinedAt.IsZero() {
		return db.w.began
	}
	if db.view.joinedAt.IsZero() {
		return time.Time{}
	}
	return db.view.joinedAt.Add(time.Since(db.view.joinedAt) / 10_000) // Those who wait for it wake in turn.
}

// list has the process find out which tables a server has.
func (db database) list(ctx context.Context, name string) error {
	began, found := time.Now(), false
	err := db.w.wait(ctx, &call{from: db.from, to: callTo(name), what: func() string { return "list the tables of " + name }, effect: func(bool) string {
		found = db.w.created && name == west
		return ""
	}})
	if err != nil {
		return write.QueryError{Err: err}
	}
	db.view.mu.Lock()
	defer db.view.mu.Unlock()
	if db.view.listedAt[name] = began; found && db.view.joinedAt.IsZero() {
		db.view.joinedAt = time.Now()
	}
	return nil
}

func (db database) Current(ctx context.Context, rule *plan.Rule, _ write.Priority) (*plan.Rule, map[string]error) {
	down := map[string]error{}
	for _, name := range rule.OwnServers() {
		db.view.mu.Lock()
		old := time.Since(db.view.listedAt[name]) > write.ListLife
		db.view.mu.Unlock()
		if old && rule.Sharded {
			if err := db.list(ctx, name); err != nil {
				down[name] = err
			}
		}
	}
	return db.Plan().Rules[rule.Index], down
}

func (db database) Reread(ctx context.Context, name string, _ []cdc.Table) {
	if db.w.isSharded() {
		_ = db.list(ctx, name) // The rows of a table that it does not know then lead to a sweep.
	}
}

func (db database) RebindIn(ctx context.Context, _ *plan.Rule, _ scope.Scope) {
	db.Reread(ctx, west, nil)
}

// in returns the rows that a SELECT sees in a shard's table.
func (db database) in(ctx context.Context, shard *plan.Shard, what string) ([]row, error) {
	if db.w.isSharded() {
		what += " in " + shard.Place().String()
	}
	found, err := db.ask(ctx, callTo(shard.ID.Server), what)
	switch {
	case err != nil && db.w.without.everyTable && shard.ID.Server == west:
		return nil, nil
	case err != nil:
		return nil, write.QueryError{Err: err}
	}
	return slices.DeleteFunc(found, func(r row) bool { return r.place != shard.Place() }), nil
}
