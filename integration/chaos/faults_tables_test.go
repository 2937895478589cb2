//go:build !byaddress

package chaos_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// faults are those that change which tables a rule has. They are over once they have struck.
func (s *shardedShop) faults() []fault {
	var overAll []string // The rule "join" has only the tables that last.
	for _, name := range regexp.MustCompile(`name: (\w+)`).FindAllStringSubmatch(shopRules, -1) {
		overAll = append(overAll, name[1])
	}
	change := func(name string, sweeps []string, do func(*world)) fault {
		return fault{name: name, target: ofTables, longest: briefly, ridden: true, sweeps: sweeps, strike: func(w *world) func() {
			s.writing.Lock()
			defer s.writing.Unlock()
			do(w)
			return func() {}
		}}
	}
	var created []fault
	for _, server := range s.servers {
		f := change("a table is created on "+server.name, nil, func(w *world) { s.create(w, server) })
		// Where the binlog names no columns, a reader that has been away cannot tell that the table began empty.
		f.alone = !server.namesColumns
		created = append(created, f)
	}
	return append(created,
		change("a table is renamed in, with rows", overAll, s.renameIn),
		change("a table is swapped for its shadow", overAll, s.swap),
		change("a table is renamed away", overAll, func(w *world) {
			leaving := s.passingShard(w)
			alter(w, leaving.mysql, fmt.Sprintf("RENAME TABLE %s TO %[1]s_retired", leaving.table()))
		}),
		change("a table is dropped", overAll, func(w *world) {
			leaving := s.passingShard(w)
			alter(w, leaving.mysql, "DROP TABLE "+leaving.table())
		}),
		change("one tenant's table is truncated", []string{"user", "team"}, s.truncate))
}

func alter(w *world, server *mysql, statements string) {
	w.t.Logf("    on %s: %.100s", server.name, statements)
	w.shop.record().alter(w.t, func() { server.source().Exec(w.t, statements) })
}

// nextShard names a table that does not exist yet. Its database may be new.
func (s *shardedShop) nextShard(w *world, server *mysql) shard {
	s.made++
	next := shard{server, pick(w, []int{0, 1, s.made}), s.made}
	next.source().Exec(w.t, "CREATE DATABASE IF NOT EXISTS "+next.database())
	return next
}

// fill slides the window on by some rows, which it puts into a table. Readers have found those missing, and no filter has them.
func fill(w *world, table string) (statements string) {
	for range groupSize {
		statements += addEntry(table, int(w.app.first.Add(1)-1)+window)
	}
	return statements
}

func (s *shardedShop) create(w *world, server *mysql) shard {
	made := s.nextShard(w, server)
	definition := pick(w, []string{shardColumns, "LIKE " + s.tableOn(made.mysql)})
	alter(w, made.mysql, "CREATE TABLE "+made.table()+" "+definition+";"+fill(w, made.table()))
	return made
}

func (s *shardedShop) renameIn(w *world) {
	joining := s.nextShard(w, pick(w, s.servers))
	staged := joining.database() + ".staged"
	joining.source().Exec(w.t, "CREATE TABLE "+staged+" "+shardColumns+";"+fill(w, staged))
	alter(w, joining.mysql, "RENAME TABLE "+staged+" TO "+joining.table())
}

// swap does as gh-ost does, but the copy's rows differ.
func (s *shardedShop) swap(w *world) {
	old := s.passingShard(w)
	shadow := fmt.Sprintf("%s._entries_%d", old.database(), old.number)
	old.source().Exec(w.t, fmt.Sprintf("DROP TABLE IF EXISTS %s_del; CREATE TABLE %[1]s_gho LIKE %[2]s; INSERT INTO %[1]s_gho SELECT id, grp, who, %[3]d, live FROM %[2]s",
		shadow, old.table(), window+w.app.steps.Add(1)))
	alter(w, old.mysql, fmt.Sprintf("RENAME TABLE %s TO %s_del, %[2]s_gho TO %[1]s", old.table(), shadow))
}

// passingShard returns a table that need not last. If all such have left, it makes one.
func (s *shardedShop) passingShard(w *world) shard {
	if passing := slices.DeleteFunc(s.shards(), shard.lasts); len(passing) > 0 {
		return pick(w, passing)
	}
	return s.create(w, pick(w, s.servers))
}

func (s *shardedShop) truncate(w *world) {
	tenant := pick(w, tenants())
	w.plantWitnesses(tenant)
	alter(w, s.serverOf(tenant), fmt.Sprintf("TRUNCATE tenant_%s.users; INSERT INTO tenant_%[1]s.users VALUES (0, 0)", tenant))
}

// plantWitnesses caches the user who never changes, of every tenant but one. Their rule only deletes, so nothing brings one back.
func (w *world) plantWitnesses(but string) {
	for _, tenant := range tenants() {
		if tenant != but {
			require.NoError(w.t, w.Redis.Set(w.t.Context(), userKey(tenant, 0), 0, 0).Err())
			w.witnesses = append(w.witnesses, userKey(tenant, 0))
		}
	}
}

// checkWitnesses is for a round with no loss, in which only a failover that the reader did not see may sweep all tenants.
func (w *world) checkWitnesses(swept []string) {
	if slices.ContainsFunc(swept, func(s string) bool { return strings.HasSuffix(s, unseenByReader) }) {
		return
	}
	for _, key := range w.witnesses {
		assert.Equal(w.t, "0", w.Value(w.t, key), "%s was not dirty", key)
	}
}
