//go:build !byaddress

package chaos_test

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"github.com/rebuilder/rebuilder/internal/schema"
)

// strays is how many ids behind the window may still have a row. A fault slides it by a group or two, and an outage further.
const strays = window

// writer makes the changes of one step.
type writer struct {
	*rand.Rand
	// first is where the window begins, and steps numbers the values.
	first, steps *atomic.Int64
	// busy is how many commits keepBusy makes.
	busy int
}

// value never repeats, so an old one never looks right.
func (w writer) value() int { return window + int(w.steps.Add(1)) }

func (w writer) someID() int { return int(w.first.Load()) + w.IntN(window) }

// changeEntry changes a row that is in a table or nowhere, and perhaps another row.
func (w writer) changeEntry(d *draft, at place, id int) {
	value, who := w.value(), w.IntN(7)
	update := func(set string, edit func(r *row, id int), ids ...int) {
		var changes []change
		for _, id := range ids {
			if r := d.row(entryID(id)); r.place == at {
				edit(&r, id)
				changes = append(changes, change{entryID(id), r})
			} else if !r.exists() {
				changes = append(changes, change{entryID(id), r})
			}
		}
		d.run(fmt.Sprintf("UPDATE %s SET %s WHERE id IN (%d, %d)", at.entries, set, id, ids[len(ids)-1]), changes...)
	}
	switch w.IntN(7) {
	case 0:
		update(fmt.Sprint("points = ", value), func(r *row, _ int) { r.points = value }, id)
	case 1:
		update(fmt.Sprint("points = ", value), func(r *row, _ int) { r.points = value }, id, w.someID())
	case 2:
		update(fmt.Sprintf("points = %d, who = %d", value, who), func(r *row, _ int) { r.points, r.who = value, who }, id)
	case 3:
		grp := max(0, id/groupSize-w.IntN(2))
		update(fmt.Sprint("grp = ", grp), func(r *row, _ int) { r.grp = grp }, id)
	case 4:
		d.put(id, row{at, id / groupSize, who, value})
	case 5:
		d.run(fmt.Sprintf("DELETE FROM %s WHERE id = %d", at.entries, id), change{entryID(id), row{}})
	case 6:
		if at.labels != "" && d.row(at.labelID(id/groupSize)).exists() {
			d.run(fmt.Sprintf("UPDATE %s SET label = %d WHERE grp = %d", at.labels, value, id/groupSize), change{at.labelID(id / groupSize), valueOn(at.server, value)})
		}
	}
}

// keepBusy updates those rows of the window's middle group that a server has. These commits race with the loads of
// its keys, and leave the other rows alone for long enough that a lost change shows.
func (w writer) keepBusy(d *draft, server *mysql) {
	var ids []int
	for i := range groupSize {
		// The record is asked directly, since a row that another writer has is just left out.
		id := (int(w.first.Load())+window/2)/groupSize*groupSize + i
		if open := d.record.current(entryID(id)); len(open) == 1 && d.row(entryID(id)).server == server {
			ids = append(ids, id)
		}
	}
	w.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	for i := 0; i < w.busy && len(ids) > 0; i++ {
		id := ids[i%min(2, len(ids))]
		r := d.row(entryID(id))
		r.points = w.value()
		d.run(fmt.Sprintf("UPDATE %s SET points = %d WHERE id = %d", r.entries, r.points, id), change{entryID(id), r})
	}
}

func (d *draft) put(id int, r row) {
	d.run(fmt.Sprintf("REPLACE INTO %s (id, grp, who, points) VALUES (%d, %d, %d, %d)", r.entries, id, r.grp, r.who, r.points), change{entryID(id), r})
}

// slide moves the window on by one id, and puts the new row into a table.
func (w writer) slide(d *draft, into place) {
	id := int(w.first.Add(1)-1) + window
	d.put(id, row{into, id / groupSize, id % 7, 0})
}

// tidy deletes what the window has left in some tables, and gives them the label of its last group.
func (w writer) tidy(d *draft, places ...place) {
	first, left := int(w.first.Load()), map[place][]change{}
	for id := max(0, first-strays); id < first; id++ {
		if open := d.record.current(entryID(id)); len(open) == 1 && open[0].exists() {
			left[open[0].place] = append(left[open[0].place], change{entryID(id), row{}})
		}
	}
	for _, at := range places {
		for _, c := range left[at] {
			d.run(fmt.Sprintf("DELETE FROM %s WHERE id = %d", at.entries, c.id.id), c)
		}
		if last := (first + window - 1) / groupSize; at.labels != "" && !d.row(at.labelID(last)).exists() {
			d.run(fmt.Sprintf("INSERT INTO %s VALUES (%d, 0)", at.labels, last), change{at.labelID(last), valueOn(at.server, 0)})
			if old := last - 2*window/groupSize; old >= 0 {
				d.run(fmt.Sprintf("DELETE FROM %s WHERE grp = %d", at.labels, old), change{at.labelID(old), row{}})
			}
		}
	}
}

// scanInto adds the rows of a query for id, grp, who and points.
func scanInto(ctx context.Context, rows map[rowID]row, at place, table, query string) error {
	return schema.Each(ctx, at.server.source().DB, query, nil, func(found *sql.Rows) error {
		id, r := rowID{table: table}, row{place: at}
		err := found.Scan(&id.id, &r.grp, &r.who, &r.points)
		if id.id >= 0 {
			rows[id] = r
		}
		return err
	})
}

// scanPlace adds the entries of a table that count, and its labels.
func scanPlace(ctx context.Context, rows map[rowID]row, at place, counts string) error {
	err := scanInto(ctx, rows, at, entryID(0).table, "SELECT id, grp, who, points FROM "+at.entries+" WHERE "+counts)
	if err != nil || at.labels == "" {
		return err
	}
	return scanInto(ctx, rows, place{server: at.server}, at.labelID(0).table, "SELECT grp, 0, 0, label FROM "+at.labels)
}
