package translate

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
)

func TestDDLIsJudgedAsInTheBinlog(t *testing.T) {
	t.Parallel()
	f := newFixture(t, envelope.Debezium, pets, "pets name")
	for _, c := range []struct{ sql, want string }{
		{"CREATE TABLE toys (id INT)", ""},
		{"CREATE INDEX by_age ON pets (age)", "s pets []"},
		{"ALTER TABLE ZOO.pets MODIFY name VARBINARY(20)", "s pets [name]"},
		{"ALTER TABLE pets COMMENT 'see ZOO.toys'", "s pets []"},
		{"ALTER TABLE pets ALTER age SET DEFAULT 1", "s pets [*]"},
		{"TRUNCATE pets", "t pets"},
	} {
		f.db.Exec(t, f.named(c.sql))
		f.expect(debeziumDDL("ZOO", c.sql), c.want)
		assert.Empty(t, f.tend(), c.sql)
	}
	f.expect(
		debezium("c", "pets", "null", `{"id":1,"name":"/w=="}`), "c pets >1,xff; c pets >1,x2f773d3d",
		debeziumDDL("ZOO", "RENAME TABLE pets TO old"), "s pets [*]",
		debeziumDDL("ZOO", "DROP DATABASE ZOO"), "s pets [*]",
		debeziumDDL("other", "DROP TABLE pets"), "",
	)
	snapshot := strings.Replace(debeziumDDL("ZOO", "DROP TABLE IF EXISTS toys"), "false", "true", 1)
	assert.Equal(t, "t *", f.read(snapshot, snapshot))
}

func TestAMessagesDatabaseIsNotTheSessionsIfTheTextNamesIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, envelope.Canal, pets, "pets")
	for _, name := range []string{"other.pets", "`other`.`pets`", `"other".pets`, "other . pets", "OTHER.pets", "other.1st"} {
		f.expect(canalText("RENAME", "other", "RENAME TABLE pets TO "+name, true), "s * [*]")
	}
	f.expect(
		canalText("UPDATE", "other", "UPDATE other.toys, pets SET age = 1", false), "t *",
		canalText("UPDATE", "ZOO", "UPDATE pets SET name = 'ZOO.example'", false), "t pets",
		canalText("DELETE", "ZOO", "DELETE FROM ZOO.pets", false), "t pets",
		canalText("QUERY", "", "ALTER TABLE pets ADD hidden INT INVISIBLE", true), "s * [*]",
	)
	gap := f.run(canalText("QUERY", "", "DROP TABLE pets", true)).Changes[0]
	assert.True(t, gap.Origin.Time.After(time.Unix(1700000000, 0)), "with no position it has the server's time")
}

func TestCanalsQueryIsOnlyARemarkIfMySQLLogsThose(t *testing.T) {
	t.Parallel()
	f := newFixture(t, envelope.Canal, pets, "pets")
	write := canalText("QUERY", "ZOO", "-- why\n/* who */ delete FROM pets", false)
	f.remarks = false
	f.expect(write, "t pets")
	f.remarks = true
	f.expect(write, "", canalText("QUERY", "ZOO", "DROP DATABASE ZOO", false), "s pets [*]")
}

func TestDDLThatNoMessageTellsIsFound(t *testing.T) {
	t.Parallel()
	f := newFixture(t, envelope.Maxwell, pets, "pets name")
	for _, c := range []struct{ sql, want string }{
		{"INSERT INTO pets VALUES (1, 'a', 1); TRUNCATE pets", ""},
		{"CREATE INDEX by_age ON pets (age)", "s pets []"},
		{"ALTER TABLE pets ALTER age SET DEFAULT 1", "s pets []"},
		{"ALTER TABLE pets MODIFY age DECIMAL(4, 1), ADD legs INT", "s pets [age legs]"},
		{"ALTER TABLE pets DROP PRIMARY KEY", "s pets [*]"},
		{"RENAME TABLE pets TO away", "s pets [*]"},
		{"DO 1", ""},
		{"RENAME TABLE away TO pets", "s pets [*]"},
	} {
		f.db.Exec(t, c.sql)
		assert.Equal(t, c.want, f.tend(), c.sql)
	}
	f.db.Exec(t, "ALTER TABLE pets MODIFY name INT, DROP INDEX by_age")
	f.expect(`{"type":"table-alter","database":"ZOO","table":"pets","sql":"ALTER TABLE pets DROP INDEX by_age"}`, "s pets [name]")
}

func TestAnotherDefaultCountsAsAChangeOfWhatDebeziumWrites(t *testing.T) {
	t.Parallel()
	f := newFixture(t, envelope.Debezium, pets, "pets")
	f.db.Exec(t, "ALTER TABLE pets ALTER age SET DEFAULT 1, ALTER id SET DEFAULT 1")
	assert.Equal(t, "s pets [age]", f.tend())
}

func TestRowsOfATableThatIsNewOrMissing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, envelope.Maxwell, "CREATE TABLE pets_1 (id INT PRIMARY KEY)", `pets_\d+`, "toys")
	insert := func(table string) string { return maxwell("insert", table, "null", `{"id":1}`) }
	f.db.Exec(t, "CREATE TABLE pets_2 LIKE pets_1")
	f.expect(
		insert("pets_1"), "c pets_1 >1",
		insert("pets_2"), "s pets_2 [*]; c pets_2 >1",
		insert("pets_2"), "c pets_2 >1",
		insert("pets_3"), "t pets_3",
	)
	assert.Equal(t, "t toys", f.read(insert("toys"), insert("toys")))
	f.db.Exec(t, "CREATE TABLE toys LIKE pets_1")
	require.Equal(t, "s toys [*]", f.tend())
	f.expect(insert("toys"), "c toys >1")
}

func TestAnUnreadableMessageSweepsTheTablesThatItMayConcern(t *testing.T) {
	t.Parallel()
	f := newFixture(t, envelope.Debezium, pets+"CREATE TABLE cats LIKE pets", "pets", "cats")
	row := func(op, table string) string { return debezium(op, table, "null", `{"id":1,"name":"secret"}`) }
	for _, c := range []struct{ topic, value, want string }{
		{"all", "secret", "t *"},
		{"all", row("x", "pets"), "t pets"},
		{"all", row("x", "toys"), ""},
		{"all", strings.TrimSuffix(row("c", "cats"), "}"), "t cats"},
		{"all", row("c", "toys") + "\n" + row("c", "pets"), "t *"},
		{"site.ZOO.pets", "secret", "t pets"},
		{"site.ZOO.toys", "secret", "t *"}, // Its name may be any that a router has given it.
		{"site.ZOO.toys", row("c", "toys"), ""},
		{"site.ZOO.toys", "secret", ""},
		{"site.ZOO.pets", row("c", "cats"), "c cats >1"},
		{"site.ZOO.pets", "secret", "t *"},
	} {
		f.topic = f.named(c.topic)
		run := f.run(c.value)
		assert.Equal(t, c.want, describe(run.Changes), "%s: %s", c.topic, c.value)
		assert.Equal(t, c.want == "", run.Target.IsEmpty())
		for _, change := range run.Changes {
			assert.NotContains(t, change.Reason, "secret")
		}
	}
}
