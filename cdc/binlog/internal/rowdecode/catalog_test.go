package rowdecode_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog/internal/rowdecode"
	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
	"github.com/rebuilder/rebuilder/cdc/internal/watchlist"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

const (
	twoIntegers = "CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 100)"
	update      = "UPDATE t SET v = v + 1;"
	swap        = "ALTER TABLE t MODIFY v INT FIRST;"
)

func idOf(c cdc.Change) string { return c.After[c.Index("id")].Data }

func TestAReaderThatIsBehindOwnsUpToItsGuess(t *testing.T) {
	t.Parallel()
	f := newFixture(t, shared(t), twoIntegers, "id")
	events := f.log(update + swap + update)

	require.Equal(t, "101", idOf(f.decode(events[0])[0]), "the row is misnamed")
	f.decoder.Forget(f.table)
	assert.True(t, f.decoder.Guessed(f.table, events[1].origin))
	assert.True(t, f.decoder.Guessed(cdc.Table{}, events[1].origin))
	assert.False(t, f.decoder.Guessed(cdc.Table{Database: f.Name, Name: "other"}, events[1].origin))

	f.restart(true, "id")
	assert.True(t, f.decoder.Guessed(f.table, events[1].origin), "after a restart or a reconnect between the row and the DDL")

	assert.Equal(t, "1", idOf(f.decode(events[2])[0]))
	later := f.log("ALTER TABLE t MODIFY id INT FIRST")[0]
	assert.False(t, f.decoder.Guessed(f.table, later.origin), "once it has caught up")
	assert.False(t, f.decoder.Guessed(cdc.Table{}, later.origin))
}

func TestAReaderThatKnewTheTableBeforeFallingBehindDoesNotGuess(t *testing.T) {
	t.Parallel()
	f := newFixture(t, shared(t), twoIntegers, "id")
	f.change(update)
	events := f.log(update + swap + update)

	assert.Equal(t, "1", idOf(f.decode(events[0])[0]))
	assert.False(t, f.decoder.Guessed(f.table, events[1].origin))
	assert.Equal(t, "1", idOf(f.decode(events[1:]...)[0]))
}

// The reader takes each event either before or after the server has run each later step.
func TestNoInterleavingOfRowsDDLAndRestartsIsSilentlyWrong(t *testing.T) {
	t.Parallel()
	steps := []string{update, swap, update, "ALTER TABLE t MODIFY id INT FIRST;", update}
	for _, schedule := range []string{"wrwrwrwrwr", "wwwwwrrrrr", "wwrwrwrwrr", "wwwwwr!rr!rr", "wwr!rwwr!rwr", "wrwwwrrr!wr", "w!wrwwrrwrr"} {
		f := newFixture(t, shared(t), twoIntegers, "id")
		var backlog []logged
		var written, sweeps int
		var wrong bool
		for _, action := range schedule {
			switch {
			case action == 'w':
				backlog, written = append(backlog, f.log(steps[written])...), written+1
				continue
			case action == '!':
				f.restart(true, "id")
				continue
			case backlog[0].rows == nil && f.decoder.Guessed(f.table, backlog[0].origin):
				wrong, sweeps = false, sweeps+1
			}
			wrong = slices.ContainsFunc(f.decode(backlog[0]), func(c cdc.Change) bool { return idOf(c) != "1" }) || wrong
			backlog = backlog[1:]
		}
		assert.False(t, wrong, schedule)
		assert.Equal(t, strings.HasPrefix(schedule, "wrwr"), sweeps == 0, "%s swept %d times", schedule, sweeps)
	}
}

func TestRowsThatDoNotFitTheCatalogAreUnknown(t *testing.T) {
	t.Parallel()
	for _, ddl := range []string{"ADD c TEXT FIRST", "DROP v", "MODIFY v SMALLINT", "MODIFY v VARCHAR(9)"} {
		f := newFixture(t, shared(t), twoIntegers, "id")

		changes := f.changes(update + "ALTER TABLE t " + ddl + "; UPDATE t SET id = 2")
		require.Len(t, changes, 2)
		assert.Equal(t, cdc.OpUnknown, changes[0].Op, ddl)
		assert.Equal(t, f.table, changes[0].Table)
		assert.Contains(t, changes[0].Reason, "binlog_row_metadata=FULL")
		assert.Equal(t, "2", idOf(changes[1]), ddl)
	}
}

func TestRowsFitACatalogThatHasSinceGrown(t *testing.T) {
	t.Parallel()
	f := newFixture(t, shared(t), "CREATE TABLE t (id INT PRIMARY KEY, u INT UNSIGNED, word VARCHAR(9))")
	events := f.log(`INSERT INTO t VALUES (1, 7, 'a'), (2, 4294967295, 'b');
		ALTER TABLE t MODIFY id BIGINT, MODIFY u BIGINT, MODIFY word TEXT, ADD c INT`)

	changes := f.decode(events[0])
	require.Len(t, changes, 2)
	assert.Equal(t, []string{"id", "u", "word"}, changes[0].Columns)
	assert.Equal(t, []cdc.Value{number("1"), number("7"), text("a")}, changes[0].After)
	assert.Equal(t, []cdc.Value{number("2"), {}, text("b")}, changes[1].After, "it could as well be -1")
	assert.True(t, f.decoder.Guessed(f.table, events[1].origin))
}

func TestDDLThatIsKeptOutOfTheBinlogIsNoticed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, shared(t), twoIntegers, "id")
	f.change(update)

	assert.Equal(t, "1", idOf(f.change("SET sql_log_bin = 0;"+swap+"SET sql_log_bin = 1;"+update)))
}

func TestALabelThatTheCatalogLacksIsAbsent(t *testing.T) {
	t.Parallel()
	f := newFixture(t, shared(t), "CREATE TABLE t (e ENUM('a','b'), s SET('a','b'))")

	changes := f.changes("INSERT INTO t VALUES ('b', 'b'); ALTER TABLE t MODIFY e ENUM('a'), MODIFY s SET('a')")
	assert.Equal(t, []cdc.Value{{}, {}}, changes[0].After)
}

func TestALabelThatMySQL8CannotShowIsFoundInARowOrAbsent(t *testing.T) {
	t.Parallel()
	server := testenv.StartMySQL(t, testenv.MySQLOptions{Version: "8.4"})
	f := newFixture(t, server, "CREATE TABLE t (e ENUM('a','😀','😁'), s SET('a','😀','😁')) COLLATE utf8mb4_bin")

	changes := f.changes("INSERT INTO t VALUES ('😀', 'a,😁'), ('😁', '😀'); DELETE FROM t WHERE e = '😁'")
	require.Len(t, changes, 3)
	assert.Equal(t, []cdc.Value{text("😀"), text("a,😁")}, changes[0].After)
	assert.Equal(t, []cdc.Value{{}, {}}, changes[1].After)
	assert.Equal(t, []cdc.Value{text("😀"), text("a,😁")}, f.change("DELETE FROM t").Before, "what was found is kept")

	events := f.log("INSERT INTO t VALUES ('😁', ''), ('😀', ''); ALTER TABLE t MODIFY e ENUM('😁','a','😀')")
	testenv.Eventually(t, "another search", func() bool {
		f.decode(events[0])
		return f.decoder.Guessed(f.table, events[1].origin)
	})
}

func oldRowsKeepTheirNames(t *testing.T, server *testenv.MySQLServer) {
	f := newFixture(t, server, "CREATE TABLE t (id INT UNSIGNED PRIMARY KEY, e ENUM('a','b'), word VARCHAR(9) CHARSET latin1)")
	events := f.log(`INSERT INTO t VALUES (4294967295, 'b', 'é'); ALTER TABLE t DROP PRIMARY KEY, CHANGE id n BIGINT AFTER e,
		MODIFY e ENUM('b','a'), MODIFY word VARCHAR(9) CHARSET utf8mb4 PRIMARY KEY, ADD c INT`)

	change := f.decode(events[0])[0]
	assert.Equal(t, []string{"id", "e", "word"}, change.Columns)
	assert.Equal(t, []string{"id"}, change.PrimaryKey)
	assert.Equal(t, []cdc.Value{number("4294967295"), text("b"), text("é")}, change.After)
	assert.False(t, f.decoder.Guessed(f.table, events[1].origin))
}

func droppedTable(t *testing.T, server *testenv.MySQLServer) {
	f := newFixture(t, server, twoIntegers, "id")
	events := f.log(update + "RENAME TABLE t TO away")

	assert.Equal(t, cdc.OpUnknown, f.decode(events[0])[0].Op)
	back := f.log("RENAME TABLE away TO t;" + update)
	assert.Equal(t, "1", idOf(f.decode(back[1])[0]), "even if nobody calls Forget")
}

func TestDecodeCanBeRepeatedWhenMySQLDoesNotAnswer(t *testing.T) {
	t.Parallel()
	f := newFixture(t, shared(t), "CREATE TABLE t (word VARCHAR(9) CHARSET gbk)")
	ended, cancel := context.WithCancel(t.Context())
	cancel()

	// The first event needs the catalog, and the second a new character.
	for _, e := range f.log("INSERT INTO t VALUES ('缓'), ('缓'); INSERT INTO t VALUES ('缓'), ('存')") {
		changes, err := f.decoder.Decode(ended, e.rows, e.images, e.origin, nil)
		require.ErrorIs(t, err, context.Canceled)
		assert.Empty(t, changes)
		changes = f.decode(e)
		require.Len(t, changes, 2)
		assert.Equal(t, text("缓"), changes[0].After[0])
	}
}

func TestABacklogOfLookalikesTakesNoQueryAfterTheFirst(t *testing.T) {
	t.Parallel()
	f := newFixture(t, shared(t), twoIntegers+"; CREATE TABLE t2 LIKE t; CREATE TABLE t3 LIKE t; CREATE TABLE t4 (v INT, id INT PRIMARY KEY)")
	f.setWatch(cdc.Watch{cdc.Matching(f.Name + `\.t\d?`): nil})
	events := f.log(update + "INSERT INTO t2 VALUES (2, 0); INSERT INTO t4 VALUES (0, 4)")
	likenesses := map[cdc.Table]string{}
	for _, name := range []string{"t2", "t3", "t4"} {
		table := cdc.Table{Database: f.Name, Name: name}
		statement, err := schema.ShowCreate(t.Context(), f.db, table)
		require.NoError(t, err)
		likenesses[table] = schema.Likeness(statement)
	}
	now := logpos.Coordinate{File: f.at.File, Offset: f.at.Offset}
	f.decoder.Offer(likenesses, now, now)
	events = append(events, f.log("INSERT INTO t3 VALUES (3, 0)")...)
	f.decode(events[0])

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	changes, err := f.decoder.Decode(ended, events[1].rows, events[1].images, events[1].origin, nil)
	require.NoError(t, err)
	assert.Equal(t, "2", idOf(changes[0]))
	assert.True(t, f.decoder.Guessed(changes[0].Table, events[2].origin))
	for i, why := range []string{"it looks different", "the row is newer than the offer"} {
		_, err = f.decoder.Decode(ended, events[2+i].rows, events[2+i].images, events[2+i].origin, nil)
		require.ErrorIs(t, err, context.Canceled, why)
	}
}

func foldedNames(t *testing.T, server *testenv.MySQLServer) {
	f := newFixture(t, server, twoIntegers)
	spelt := cdc.Table{Database: f.Name, Name: "T"}
	f.setWatch(cdc.Watch{spelt: nil})
	events := f.log(update + swap)

	assert.Equal(t, spelt, f.decode(events[0])[0].Table)
	assert.True(t, f.decoder.Guessed(f.table, events[1].origin))
}

func TestWatchesIgnoresCaseOnlyIfTheServerMay(t *testing.T) {
	t.Parallel()
	f := newFixture(t, shared(t), "DO 0")
	folds := f.selectAll(t, "SELECT @@lower_case_table_names")[0][0].Data != "0"

	assert.True(t, f.decoder.Watches(&replication.TableMapEvent{Schema: []byte(f.Name), Table: []byte("t")}))
	assert.Equal(t, folds, f.decoder.Watches(&replication.TableMapEvent{Schema: []byte(f.Name), Table: []byte("T")}))
	assert.False(t, f.decoder.Watches(&replication.TableMapEvent{Schema: []byte("other"), Table: []byte("t")}))

	f.list = watchlist.New(watchlist.Lowered)
	folding := rowdecode.New(f.db, schema.Server{FoldsCase: true}, f.list, false)
	assert.False(t, folding.Watches(&replication.TableMapEvent{Schema: []byte(f.Name), Table: []byte("t")}))
	f.setWatch(cdc.Watch{f.table: nil})
	assert.True(t, folding.Watches(&replication.TableMapEvent{Schema: []byte(f.Name), Table: []byte("T")}))
}
