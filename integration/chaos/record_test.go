//go:build !byaddress

package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// remembered is how long the record keeps a version that has been replaced.
const remembered = 5 * time.Minute

var errUnsettled = errors.New("another write to one of the rows is under way, or its outcome is unknown")

// rowID names a row. An entry keeps its name when it moves to another table.
type rowID struct {
	table string
	id    int
}

func entryID(id int) rowID { return rowID{"entries", id} }

// place is a table of entries, and that of the labels which they are joined with, if there is one.
type place struct {
	server          *mysql
	entries, labels string
}

func (p place) labelID(grp int) rowID { return rowID{p.server.name + ":" + p.labels, grp} }

// row is an entry. A label or a user has only its server, and its value as points. The zero row does not exist.
type row struct {
	place
	grp, who, points int
}

func (r row) exists() bool { return r.server != nil }

func (r row) String() string {
	return fmt.Sprintf("{exists %t in %q, grp %d, who %d, value %d}", r.exists(), r.entries, r.grp, r.who, r.points)
}

func valueOn(server *mysql, value int) row { return row{place: place{server: server}, points: value} }

// version is what a row has been, or may have been.
type version struct {
	row
	// until is a time by which a commit had surely replaced it. It is zero while the row may still be so.
	until time.Time
}

// record is the test's own account of its commits. A version is in it before its statement is sent.
// Rows with negative ids are the faults' own, and are left out.
type record struct {
	servers []*mysql
	// scan reads all rows of a server.
	scan    func(context.Context, *mysql) (map[rowID]row, error)
	commits atomic.Int64

	// altering is locked while the rows change in ways that the record learns of only afterwards.
	altering sync.RWMutex

	mu sync.Mutex
	// versions has each row's, oldest first.
	versions map[rowID][]version
	// unknown has the rows of the statements that failed. Each may or may not have been committed.
	unknown map[*mysql][]rowID
}

func newRecord(t *testing.T, servers []*mysql, scan func(context.Context, *mysql) (map[rowID]row, error)) *record {
	r := &record{servers: servers, scan: scan, versions: map[rowID][]version{}, unknown: map[*mysql][]rowID{}}
	r.reread(t)
	return r
}

// change is what a statement makes of a row.
type change struct {
	id  rowID
	row row
}

// draft is some statements for one server, each of them a commit.
type draft struct {
	record     *record
	statements []string
	changes    []change
	commits    int64
	unsettled  bool
}

// row returns a row as the statements so far leave it.
func (d *draft) row(id rowID) row {
	for _, c := range slices.Backward(d.changes) {
		if c.id == id {
			return c.row
		}
	}
	open := d.record.current(id)
	d.unsettled = d.unsettled || len(open) > 1
	return open[0].row
}

// run adds a statement, with what it makes of each row that it names. One that changes no row is not counted.
// Its rows are kept from other writers all the same, since it would change what one of those wrote first.
func (d *draft) run(statement string, changes ...change) {
	changed := false
	for _, c := range changes {
		changed = d.row(c.id) != c.row || changed
		d.changes = append(d.changes, c)
	}
	if d.statements = append(d.statements, statement); changed {
		d.commits++
	}
}

// commit sends the statements that plan drafts, in one call.
func (r *record) commit(ctx context.Context, server *mysql, plan func(*draft)) error {
	r.altering.RLock()
	defer r.altering.RUnlock()
	if err := r.learnOutcomes(ctx, server); err != nil {
		return err
	}
	d := r.begin(plan)
	if d.unsettled {
		return errUnsettled
	} else if len(d.statements) == 0 {
		return nil
	}
	err := server.exec(ctx, strings.Join(d.statements, ";"))
	r.end(server, d, err == nil)
	return err
}

func (r *record) begin(plan func(*draft)) *draft {
	r.mu.Lock()
	defer r.mu.Unlock()
	d := &draft{record: r}
	if plan(d); !d.unsettled {
		for _, c := range d.changes {
			r.add(c.id, c.row)
		}
	}
	return d
}

func (r *record) end(server *mysql, d *draft, committed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range d.changes {
		if committed {
			r.settle(c.id)
		} else {
			r.unknown[server] = append(r.unknown[server], c.id)
		}
	}
	if committed {
		r.commits.Add(d.commits)
	}
}

// learnOutcomes reads the rows that failed statements were for. Nothing else writes those until then.
func (r *record) learnOutcomes(ctx context.Context, server *mysql) error {
	r.mu.Lock()
	ids := r.unknown[server]
	delete(r.unknown, server)
	r.mu.Unlock()
	if len(ids) == 0 {
		return nil
	}
	rows, err := r.scan(ctx, server)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.unknown[server] = append(r.unknown[server], ids...)
		return err
	}
	for _, id := range ids {
		r.add(id, rows[id])
		r.settle(id)
	}
	return nil
}

func (r *record) add(id rowID, next row) {
	if len(r.versions[id]) == 0 {
		r.versions[id] = []version{{}}
	}
	r.versions[id] = append(r.versions[id], version{row: next})
}

// settle notes that by now a row's last version has replaced all others.
func (r *record) settle(id rowID) {
	open, now := r.current(id), time.Now().Round(0)
	for i := range len(open) - 1 {
		open[i].until = now
	}
}

// peek returns a row, unless it may be one of several versions.
func (r *record) peek(id rowID) (now row, known bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	open := r.current(id)
	return open[0].row, len(open) == 1
}

// current returns the versions that a row may have now.
func (r *record) current(id rowID) []version { return r.since(id, time.Unix(math.MaxUint32, 0)) }

// since returns the versions that a row may have had at a time or later.
func (r *record) since(id rowID, at time.Time) []version {
	all := r.versions[id]
	if len(all) == 0 {
		return []version{{}}
	}
	return all[sort.Search(len(all), func(i int) bool { return all[i].until.IsZero() || !all[i].until.Before(at) }):]
}

// past returns the versions of a row that may show under some watermark.
type past func(rowID) []version

// consult calls judge while the record stands still.
func (r *record) consult(judge func(since func(watermark time.Time) past)) {
	r.altering.RLock()
	defer r.altering.RUnlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	judge(func(watermark time.Time) past { return func(id rowID) []version { return r.since(id, watermark) } })
}

// alter is for what changes rows by other means than commit, each row at most once. Every server must answer.
func (r *record) alter(t *testing.T, do func()) {
	r.altering.Lock()
	defer r.altering.Unlock()
	do()
	r.reread(t)
}

// check fails unless the record has the rows that MySQL has. It also forgets what is no longer remembered.
func (r *record) check(t *testing.T) {
	r.altering.Lock()
	defer r.altering.Unlock()
	require.Empty(t, r.reread(t), "the test's record of these rows differs from MySQL")
	r.forget(time.Now().Add(-remembered))
}

// reread settles every row, and describes those that were not as the record had them.
func (r *record) reread(t *testing.T) (unexpected []string) {
	rows := map[rowID]row{}
	for _, server := range r.servers {
		found, err := r.scan(t.Context(), server)
		require.NoError(t, err)
		maps.Copy(rows, found)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for id := range r.versions {
		if _, found := rows[id]; !found {
			rows[id] = row{}
		}
	}
	for id, now := range rows {
		open := r.current(id)
		expected := slices.Contains(open, version{row: now})
		if !expected {
			unexpected = append(unexpected, fmt.Sprintf("%v is %v, not %v", id, now, open[len(open)-1].row))
		}
		if !expected || len(open) > 1 {
			r.add(id, now)
			r.settle(id)
		}
	}
	clear(r.unknown)
	return unexpected
}

func (r *record) forget(before time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, all := range r.versions {
		if kept := r.since(id, before); len(kept) == 1 && !kept[0].exists() {
			delete(r.versions, id)
		} else if len(kept) < len(all) {
			r.versions[id] = slices.Clone(kept)
		}
	}
}
