//go:build !byaddress

package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

func userID(tenant string, id int) rowID { return rowID{"users of " + tenant, id} }

// write goes on with the servers that answer. Each step leaves a row live in one table at most, so any may be the last.
func (s *shardedShop) write(ctx context.Context, w writer) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	shards := s.shards()
	kind, id, other := w.IntN(10), w.someID(), shards[w.IntN(len(shards))].place()
	switch {
	case kind == 0:
		return s.writeUser(ctx, w)
	case kind <= 2:
		return s.slide(ctx, w, shards, other)
	}
	now, known := s.commits.peek(entryID(id))
	switch {
	case !known: // It may be on the server that is down.
		return errUnsettled
	case !now.exists():
		now.place = other
	case kind <= 5 && other != now.place:
		return s.move(ctx, w, id, now, other)
	}
	return s.commits.commit(ctx, now.server, func(d *draft) {
		w.changeEntry(d, now.place, id)
		w.keepBusy(d, now.server)
	})
}

func (s *shardedShop) writeUser(ctx context.Context, w writer) error {
	tenant, id, value := tenants()[w.IntN(len(tenants()))], 1+w.IntN(usersEach-1), w.value()
	server := s.serverOf(tenant)
	return s.commits.commit(ctx, server, func(d *draft) {
		if w.IntN(5) == 0 {
			d.run(fmt.Sprintf("DELETE FROM tenant_%s.users WHERE id = %d", tenant, id), change{userID(tenant, id), row{}})
		} else {
			d.run(fmt.Sprintf("REPLACE INTO tenant_%s.users VALUES (%d, %d)", tenant, id, value), change{userID(tenant, id), valueOn(server, value)})
		}
		w.keepBusy(d, server)
	})
}

// slide adds the next row to one of the tables, and deletes from all what the window has left.
func (s *shardedShop) slide(ctx context.Context, w writer, shards []shard, into place) (failures error) {
	for _, server := range s.servers {
		failures = errors.Join(failures, s.commits.commit(ctx, server, func(d *draft) {
			if server == into.server {
				w.slide(d, into)
				d.run(fmt.Sprintf("DELETE FROM %s WHERE NOT live AND id BETWEEN 0 AND %d", into.entries, w.first.Load()-1))
				w.keepBusy(d, server)
			}
			var places []place
			for _, shard := range shards {
				places = append(places, shard.place())
			}
			w.tidy(d, slices.DeleteFunc(places, func(p place) bool { return p.server != server })...)
		}))
	}
	return failures
}

// move takes a row to another table: by deleting first, or by inserting first a copy that does not count yet.
// The old copy of the second way is sometimes left behind. On one server, a move is sometimes one transaction.
// Even then the row can seem to be gone, since its tables are read one by one.
func (s *shardedShop) move(ctx context.Context, w writer, id int, from row, to place) error {
	type step struct {
		server    *mysql
		statement string
		changes   []change
	}
	moved := from
	if moved.place = to; w.IntN(2) == 0 {
		moved.points = w.value()
	}
	gone, arrived := []change{{entryID(id), row{}}}, []change{{entryID(id), moved}}
	insert := func(live bool) string {
		return fmt.Sprintf("REPLACE INTO %s VALUES (%d, %d, %d, %d, %t)", to.entries, id, moved.grp, moved.who, moved.points, live)
	}
	mark := func(at place, live bool) string {
		return fmt.Sprintf("UPDATE %s SET live = %t WHERE id = %d", at.entries, live, id)
	}
	remove := fmt.Sprintf("DELETE FROM %s WHERE id = %d", from.entries, id)
	steps := []step{{from.server, remove, gone}, {to.server, insert(true), arrived}}
	if w.IntN(2) == 0 {
		steps = []step{
			{to.server, insert(false), nil}, {from.server, mark(from.place, false), gone}, {to.server, mark(to, true), arrived}, {from.server, remove, nil},
		}[:3+w.IntN(2)]
	}
	if from.server == to.server && w.IntN(3) == 0 {
		statements := []string{"BEGIN"}
		for _, step := range steps {
			statements = append(statements, step.statement)
		}
		steps = []step{{to.server, strings.Join(append(statements, "COMMIT"), ";"), slices.Concat(gone, arrived)}}
	}
	for _, step := range steps {
		if err := s.commits.commit(ctx, step.server, func(d *draft) { d.run(step.statement, step.changes...) }); err != nil {
			return err
		}
		time.Sleep(time.Duration(w.IntN(3)*w.IntN(15)) * time.Millisecond) // A load may now come between two steps.
	}
	return nil
}
