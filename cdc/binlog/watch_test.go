package binlog_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestAMarkClaimsATableOnlyIfItsWholeRangeWasReadWithIt(t *testing.T) {
	s := sharedShop(t)
	other := cdc.Table{Database: s.Name, Name: "other"}
	var joined, told atomic.Bool
	s.options.Rewatch = func(_ context.Context, changed []cdc.Table) (cdc.Watch, error) {
		watch := cdc.Watch{s.items(): {"id", "v"}}
		if joined.Load() {
			watch.Add(other)
		}
		told.CompareAndSwap(false, slices.Equal(changed, []cdc.Table{other}))
		return watch, nil
	}
	r := s.start(t)
	s.Exec(t, "INSERT INTO other VALUES (1); INSERT INTO items (id) VALUES (2)")
	r.awaitID(t, 2)
	missed := s.now(t)
	joined.Store(true)

	claims := func(m cdc.Mark) bool { return m.Watch.Covers(cdc.Watch{other: nil}) }
	testenv.Eventually(t, "a mark claims the table", func() bool { return slices.ContainsFunc(r.marks(), claims) })
	for _, m := range r.marks() {
		assert.False(t, claims(m) && m.Since.Before(missed))
		assert.True(t, m.Watch.Covers(cdc.Watch{s.items(): {"id", "v"}}))
	}
	s.Exec(t, "ALTER TABLE other MODIFY id BIGINT; INSERT INTO other VALUES (3)")
	r.awaitID(t, 3)
	assert.Equal(t, []int{2, 3}, r.ids())
	assert.True(t, told.Load())
	assert.Equal(t, []string{}, r.changes(cdc.OpSchema)[0].Changed, "its definition was read when it joined")
}

func TestAReaderThatHasStoodByClaimsWhatTheOtherReadMeanwhile(t *testing.T) {
	s := sharedShop(t)
	narrow, wide := cdc.Watch{s.items(): {"id"}}, cdc.Watch{s.items(): {"id", "v"}}
	var watch atomic.Pointer[cdc.Watch]
	watch.Store(&narrow)
	s.options.Watch = func(context.Context) (cdc.Watch, error) { return *watch.Load(), nil }
	s.options.Rewatch = func(context.Context, []cdc.Table) (cdc.Watch, error) { return *watch.Load(), nil }
	user, link := s.options.MySQL, testenv.NewProxy(t, s.Server.Addr)
	s.options.MySQL = via(user, link.Addr)
	first := s.start(t)
	s.catchUp(t, first)
	link.Cut()
	testenv.Eventually(t, "the first has stopped reading", func() bool { return !first.Status().Reading })

	watch.Store(&wide)
	s.options.MySQL = user
	second := s.start(t)
	link.Restore()
	testenv.Eventually(t, "the first stands by", func() bool { return first.Status().Standby })
	standing, earlier := s.now(t), len(first.marks())
	testenv.Eventually(t, "a save", func() bool { return s.savedMark(t).After(standing) })
	require.NoError(t, second.stop())
	s.catchUp(t, first)
	for _, m := range first.marks()[earlier:] {
		assert.Equal(t, wide, m.Watch)
	}
}

func TestALockedTableDoesNotStopTheReader(t *testing.T) {
	s := privateShop(t)
	s.Exec(t, "CREATE TABLE held (id INT PRIMARY KEY, e ENUM('a', '😀')) CHARSET utf8mb4")
	held := cdc.Table{Database: s.Name, Name: "held"}
	s.options.Watch = func(context.Context) (cdc.Watch, error) {
		return cdc.Watch{s.items(): {"id"}, held: {"id"}, {Database: s.Name, Name: "missing"}: nil, {Database: "mysql", Name: "user"}: nil}, nil
	}
	s.savePosition(t)
	for id, lock := range [][2]string{
		{"LOCK TABLES held WRITE", "DO 0"},
		{"BEGIN; SELECT * FROM held", "ALTER TABLE held ADD c INT"},
		{"BEGIN; SELECT * FROM other", "RENAME TABLE held TO away, other TO another"},
	} {
		s.Exec(t, "INSERT INTO held (id, e) VALUES (?, 'a')", 100+id)
		holder, err := s.DB.Conn(t.Context())
		require.NoError(t, err)
		_, err = holder.ExecContext(t.Context(), lock[0])
		require.NoError(t, err)
		var waiter sync.WaitGroup
		waiter.Go(func() { _, _ = s.DB.Exec(lock[1]) })
		testenv.Eventually(t, "the table is locked", func() bool {
			var waiting bool
			require.NoError(t, s.DB.QueryRow("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE STATE LIKE '%metadata lock'").Scan(&waiting))
			return waiting || id == 0
		})

		r := s.start(t)
		s.insert(t, id)
		r.awaitID(t, id)
		assert.True(t, slices.Contains(r.ids(), 100+id) || id == 2 && len(r.unknowns("locked")) == 1, lock)
		require.NoError(t, r.stop())

		_, err = holder.ExecContext(t.Context(), "UNLOCK TABLES; ROLLBACK")
		require.NoError(t, err)
		require.NoError(t, holder.Close())
		waiter.Wait()
	}
	assert.Equal(t, 4, s.log.count("reading the binlog"), "one connection for each start")
}
