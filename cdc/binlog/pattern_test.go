package binlog_test

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// outline writes each change as its op and table, and then its columns, or those that DDL changed.
func outline(r *recorder) (lines []string) {
	for _, c := range r.changes(cdc.OpInsert, cdc.OpUpdate, cdc.OpDelete, cdc.OpUnknown, cdc.OpSchema) {
		line := fmt.Sprintf("%s %s.%s", c.Op, cmp.Or(c.Table.Database, "*"), cmp.Or(c.Table.Name, "*"))
		switch {
		case c.Empty:
			line += " empty"
		case c.Op == cdc.OpSchema && c.Changed != nil:
			line += fmt.Sprint(" ", c.Changed)
		case c.Columns != nil:
			line += fmt.Sprint(" ", c.Columns)
		}
		lines = append(lines, line)
	}
	return lines
}

// shards starts a server of its own, on which the reader may see the databases p1 to p9.
func shards(t *testing.T, watch cdc.Watch, args ...string) *shop {
	t.Parallel()
	s := newShop(t, testenv.StartMySQL(t, testenv.MySQLOptions{Args: args}).Database(t))
	s.Exec(t, "GRANT SELECT ON `p_`.* TO "+s.Name+`; CREATE DATABASE p1; CREATE TABLE p1.o_1 (id INT PRIMARY KEY, a INT, b INT)`)
	s.options.Watch = func(context.Context) (cdc.Watch, error) { return watch, nil }
	return s
}

// step runs statements, waits for so many changes to come of them, and checks those.
func (s *shop) step(t *testing.T, r *run, statements string, want ...string) {
	t.Helper()
	from := len(outline(r.recorder))
	s.Exec(t, statements)
	testenv.Eventually(t, statements, func() bool { return len(outline(r.recorder)) >= from+len(want) })
	require.Equal(t, want, outline(r.recorder)[from:], statements)
}

func TestTablesJoinAndLeaveAPattern(t *testing.T) {
	watch := cdc.Watch{cdc.Matching(`\w+\.\w*o_\d+\w*`): {"a"}, cdc.Matching(`p2\.o_1`): {"b", "lacking"}, {Database: "p1", Name: "o_2"}: {"b"}}
	s := shards(t, watch)
	s.Exec(t, "CREATE DATABASE p2; CREATE TABLE p2.o_1 LIKE p1.o_1; CREATE DATABASE hidden; CREATE TABLE hidden.o_1 LIKE p1.o_1")
	var told sync.Map
	s.options.Rewatch = func(_ context.Context, changed []cdc.Table) (cdc.Watch, error) {
		for _, table := range changed {
			told.Store(table.String(), true)
		}
		return watch, nil
	}
	r := s.start(t)
	const row = " (id) VALUES (1);"

	s.step(t, r, "INSERT p1.o_1"+row+"INSERT other"+row+"INSERT p2.o_1"+row+"INSERT hidden.o_1"+row, "c p1.o_1 [id a]", "c p2.o_1 [id a b]", "t hidden.o_1")
	s.step(t, r, "CREATE TABLE p1.o_2 LIKE p1.o_1; INSERT p1.o_2"+row, "s p1.o_2 empty", "c p1.o_2 [id a b]")
	s.step(t, r, "CREATE TABLE p1.o_3 SELECT * FROM p1.o_1", "s p1.o_3 empty", "c p1.o_3 [a]")
	s.step(t, r, "ALTER TABLE p2.o_1 MODIFY a BIGINT", "s p2.o_1 []")
	s.step(t, r, "ALTER TABLE p1.o_1 MODIFY a SMALLINT", "s p1.o_1 [a]")
	s.step(t, r, "CREATE TABLE p1._o_1_gho LIKE p1.o_1; INSERT p1._o_1_gho"+row+
		"RENAME TABLE p1.o_1 TO p1._o_1_del, p1._o_1_gho TO p1.o_1; DROP TABLE p1._o_1_del", "s p1.o_1")
	s.step(t, r, "ALTER TABLE p1.o_1 MODIFY a INT", "s p1.o_1 []")
	s.step(t, r, "RENAME TABLE other TO p1.o_4, p1.o_3 TO p1.archive; DELETE FROM p1.archive; DELETE FROM p1.o_4", "s p1.o_4", "s p1.o_3", "d p1.o_4 [id]")
	s.step(t, r, "XA START 'x'; INSERT p1.o_4"+row+"XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x'", "c p1.o_4 [id]")
	s.step(t, r, "TRUNCATE p1.o_4; DROP TABLE p1.o_2", "t p1.o_4", "s p1.o_2")
	s.step(t, r, "CREATE TABLE p1.o_5 (id INT, FOREIGN KEY (id) REFERENCES p2.o_1 (id) ON DELETE CASCADE)", "s p1.o_5 empty")
	s.step(t, r, "SET binlog_format = STATEMENT; DELETE FROM p1.o_1; DELETE FROM p2.o_1; SET binlog_format = ROW", "t p1.o_1", "t p2.o_1", "t p1.o_5")
	s.step(t, r, "DROP DATABASE p1; DROP DATABASE hidden", "s p1.o_1", "s p1.o_2", "s p1.o_4", "s p1.o_5", "s p1.* []", "s hidden.o_1", "s hidden.* []")

	_, ok := told.Load("p1.o_4")
	assert.True(t, ok)
	assert.Equal(t, watch, r.marks()[0].Watch)
}

func TestADatabaseThatWasDroppedBeforeTheListingIsReportedWhole(t *testing.T) {
	s := shards(t, cdc.Watch{cdc.Matching(`p\d\.o_\d+`): {"a"}}, "--binlog-ignore-db=p9")
	s.savePosition(t)
	before, err := binlog.Inspect(t.Context(), s.options)
	require.NoError(t, err, "no table matches in the database that is left out")
	s.Exec(t, "CREATE DATABASE p2; CREATE TABLE p2.o_1 (id INT PRIMARY KEY, a INT); INSERT p2.o_1 (id) VALUES (1); DROP DATABASE p1; CREATE DATABASE q; DROP DATABASE q")
	want := []string{"s p2.o_1", "c p2.o_1 [id a]", "s p1.*"}

	r := s.start(t)
	s.catchUp(t, r)
	assert.Equal(t, want, outline(r.recorder), "the new table is not called empty, as an earlier reader may have misnamed rows")
	s.step(t, r, "DROP DATABASE p2", "s p2.o_1", "s p2.* []")

	replayed := &recorder{}
	require.NoError(t, binlog.Replay(t.Context(), s.options, cdc.Point{Position: before.End}, cdc.Point{}, replayed))
	assert.Equal(t, []string{"s p2.o_1 empty", "t p2.o_1", "s p1.o_1", "s p1.*", "s p2.o_1", "s p2.*"}, outline(replayed),
		"it knows p1.o_1 from its CREATE, earlier in the file")

	require.NoError(t, r.stop())
	s.Exec(t, "CREATE DATABASE p9; CREATE TABLE p9.o_1 (id INT)")
	_, err = binlog.Inspect(t.Context(), s.options)
	require.ErrorContains(t, err, "--binlog-ignore-db keeps the database p9 out")
}

func TestAPatternThatDoesNotCompileEndsTheRun(t *testing.T) {
	s := sharedShop(t)
	broken := func(context.Context) (cdc.Watch, error) { return cdc.Watch{cdc.Matching(`shop\.(`): nil}, nil }
	s.options.Rewatch = func(ctx context.Context, _ []cdc.Table) (cdc.Watch, error) { return broken(ctx) }
	errs := []error{binlog.Follow(t.Context(), s.options, &recorder{})}
	s.options.Watch = broken
	_, err := binlog.Inspect(t.Context(), s.options)
	for _, err := range append(errs, err, binlog.Replay(t.Context(), s.options, cdc.Point{Time: s.now(t)}, cdc.Point{}, &recorder{})) {
		require.Error(t, err)
		assert.True(t, strings.Contains(err.Error(), "`shop\\.(` is not a regular expression"), err)
	}
}
