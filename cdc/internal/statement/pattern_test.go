package statement

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
)

// withPattern also watches the tables o_N, which are listed at offset 100.
func withPattern(t *testing.T, tables string, ignore ...string) *fixture {
	t.Parallel()
	f := newFixture(t, tables, ignore...)
	f.watch.Add(cdc.Matching(f.Name + `\.o_\d+`))
	f.classifier.list = listOf(t, f.classifier.server, f.watch)
	f.learnAt(t, 100)
	return f
}

func (f *fixture) learnAt(t *testing.T, offset uint64) {
	at := logpos.Coordinate{File: "binlog.000001", Offset: offset}
	end := func(context.Context) (logpos.Coordinate, error) { return at, nil }
	require.NoError(t, f.classifier.List(t.Context(), end))
	_, err := f.classifier.Learn(t.Context(), end)
	require.NoError(t, err)
	f.classifier.MoveTo(at)
}

func TestOnlyATableThatSurelyHasNoRowsIsEmpty(t *testing.T) {
	f := withPattern(t, "CREATE TABLE plain (a INT) ENGINE = MyISAM; CREATE TABLE merged (a INT) ENGINE = MERGE UNION = (plain)")
	for text, want := range map[string]bool{
		"CREATE TABLE items (a INT)": true, "CREATE TABLE o_1 (engine INT, connection INT) ENGINE 'InnoDB' COMMENT 'union'": true,
		"CREATE TABLE o_1 LIKE plain": true, "CREATE TABLE o_1 (LIKE $db.plain)": true, "CREATE TABLE `o_1` (`a` int) START TRANSACTION": true,
		"CREATE TABLE o_1 (a INT) PARTITION BY LIST (a) (PARTITION p VALUES IN (1) ENGINE = InnoDB)": true,

		"CREATE OR REPLACE TABLE o_1 (a INT)": false, "CREATE TABLE IF NOT EXISTS o_1 (a INT)": false,
		"CREATE TABLE o_1 SELECT 1 AS a": false, "CREATE TABLE o_1 (SELECT 1 AS a)": false, "CREATE TABLE o_1 TABLE plain": false,
		"CREATE TABLE o_1 (a INT) ENGINE = FEDERATED": false, "CREATE TABLE o_1 (a INT) UNION = (plain)": false, "CREATE TABLE o_1 CONNECTION = 'x'": false,
		"CREATE TABLE o_1 LIKE merged": false, "CREATE TABLE o_1 LIKE missing": false, "RENAME TABLE plain TO o_1": false,
	} {
		if changes := f.classify(t, f.event(text)).Changes; assert.Len(t, changes, 1, text) {
			assert.Equal(t, want, changes[0].Empty, text)
		}
	}
}

func TestTextTreatsAMatchingTableAsWatched(t *testing.T) {
	f := withPattern(t, "CREATE TABLE o_1 (a INT)", "o_*")
	f.expect(t, map[string][]string{
		"rows:o_1":      {"DELETE FROM o_1"},
		"rows:o_9":      {"TRUNCATE o_9", "ALTER TABLE logs EXCHANGE PARTITION p WITH TABLE o_9"},
		"schema:o_1(*)": {"ALTER NOVELTY o_1"},
		"schema:o_9(*)": {"ALTER NOVELTY $db.o_9"},
		"":              {"DELETE FROM o_x", "TRUNCATE other.o_1", "DROP DATABASE other"},
	})
	f.classifier.list = listOf(t, f.classifier.server, cdc.Watch{cdc.Matching(`t_\w+\.users`): nil})
	for database, want := range map[string]string{"t_new": "rows:*", "other": ""} {
		e := f.event("SELECT f()")
		e.StatusVars = append([]byte{varDatabases, 1}, database+"\x00"...)
		assert.Equal(t, want, summary(f.classify(t, e).Changes), database)
	}
}

func TestATableIsGoneOnlyIfItsNameEndsUpFree(t *testing.T) {
	f := withPattern(t, "")
	for text, want := range map[string][]string{
		"DROP TABLE o_7, o_8":                               {"o_7", "o_8"},
		"RENAME TABLE o_7 TO o_8":                           {"o_7"},
		"RENAME TABLE o_7 TO old, fresh TO o_7":             nil,
		"RENAME TABLE o_7 TO o_8, o_8 TO o_9":               {"o_7", "o_8"},
		"ALTER TABLE o_7 RENAME TO o_8, MODIFY a TINYINT":   {"o_7"},
		"ALTER TABLE o_7 MODIFY a TINYINT, RENAME TO other": {"o_7"},
		"ALTER TABLE o_7 MODIFY a TINYINT":                  nil,
		"CREATE TABLE o_7 (a INT)":                          nil,
	} {
		var gone []string
		for _, c := range f.classify(t, f.event(text)).Changes {
			if c.Gone {
				gone = append(gone, c.Table.Name)
			}
		}
		assert.ElementsMatch(t, want, gone, text)
	}
}

func TestADroppedDatabaseChangesValuesUnlessTheListIsWhole(t *testing.T) {
	f := withPattern(t, "")
	drop := func() bool {
		changes := f.classify(t, f.event("DROP DATABASE $db")).Changes
		last := changes[len(changes)-1]
		assert.True(t, last.Table.IsDatabase() && last.Gone)
		return last.Changed == nil
	}
	assert.False(t, drop())
	f.classify(t, f.event("GRANT SELECT ON $db.* TO someone"))
	assert.True(t, drop(), "tables may have come into sight")
	f.learnAt(t, 200)
	assert.False(t, drop())
	f.classifier.MoveTo(logpos.Coordinate{File: "binlog.000001", Offset: 199})
	assert.True(t, drop())
}

func TestTablesThatComeAndGoLeaveNothingBehind(t *testing.T) {
	c := withPattern(t, "")
	for i := range 20 {
		for _, text := range []string{"CREATE TABLE o_%d (a INT)", "ALTER TABLE o_%[1]d RENAME TO o_%[1]d00", "DROP TABLE o_%d00", "ALTER TABLE IF EXISTS o_%d00 ADD b INT"} {
			c.classify(t, c.event(fmt.Sprintf(text, i)))
		}
	}
	assert.Len(t, c.classifier.list.Tables(nil), 3, "those that the watch names")
	assert.Empty(t, c.classifier.histories)
	assert.Empty(t, c.classifier.due)
}
