package rowdecode_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func updatesNameChanges(t *testing.T, server *testenv.MySQLServer) {
	f := newFixture(t, server, `CREATE TABLE t (note TEXT, Handle VARCHAR(9), id INT PRIMARY KEY, n INT); CREATE TABLE other (id INT);
		INSERT INTO t VALUES ('a', 'fern', 1, 0), ('b', 'moss', 2, NULL)`, "handle", "missing")

	events := f.log("UPDATE t SET id = id + 10, n = 5; INSERT INTO other VALUES (1)")
	changes := f.decode(events...)
	require.Len(t, changes, 2)
	logsCascades, err := schema.LogsCascades(t.Context(), server.Open(t, "").DB)
	require.NoError(t, err)
	assert.Equal(t, cdc.Change{
		Op: cdc.OpUpdate, Table: f.table, Columns: []string{"Handle", "id"}, PrimaryKey: []string{"id"},
		Before: []cdc.Value{text("moss"), number("2")}, After: []cdc.Value{text("moss"), number("12")},
		Changed: []string{"id", "n"}, UnloggedCascades: !logsCascades, Origin: events[0].origin,
	}, changes[1])
	assert.Same(t, &changes[0].Changed[0], &changes[1].Changed[0])

	assert.Equal(t, []string{"Handle"}, f.change("UPDATE t SET handle = 'FERN' WHERE id = 11").Changed)
	assert.Equal(t, []string{"note"}, f.change("UPDATE t SET note = NULL WHERE id = 11").Changed)

	f.setWatch(cdc.Watch{f.table: {"n"}})
	deleted := f.change("DELETE FROM t WHERE id = 11")
	assert.Equal(t, cdc.OpDelete, deleted.Op)
	assert.Equal(t, []cdc.Value{number("11"), number("5")}, deleted.Before)
	assert.Nil(t, deleted.After)
}

// changedOn picks what to expect: on MariaDB, a column that an image leaves out counts as changed.
func changedOn(server *testenv.MySQLServer, mySQL, mariaDB []string) []string {
	if server.MariaDB {
		return mariaDB
	}
	return mySQL
}

func minimalImages(t *testing.T, server *testenv.MySQLServer) {
	const minimal = "SET binlog_row_image = MINIMAL; "
	f := newFixture(t, server, "CREATE TABLE t (id INT PRIMARY KEY DEFAULT 0, slug VARCHAR(9), n INT DEFAULT 3); INSERT INTO t VALUES (1, 'old', 0)")

	update := f.change(minimal + "UPDATE t SET slug = 'new' WHERE id = 1")
	assert.Equal(t, []cdc.Value{number("1"), {}, {}}, update.Before)
	assert.Equal(t, []cdc.Value{number("1"), text("new"), {}}, update.After)
	assert.Equal(t, changedOn(server, []string{"slug"}, []string{"slug", "n"}), update.Changed)

	assert.Equal(t, []cdc.Value{number("1"), {}, {}}, f.change(minimal+"DELETE FROM t WHERE id = 1").Before)
	assert.Equal(t, []cdc.Value{number("2"), {}, {}}, f.change(minimal+"INSERT INTO t (id) VALUES (2)").After)
	assert.Equal(t, cdc.OpInsert, f.change(minimal+"INSERT INTO t () VALUES ()").Op)
}

func noBlobImages(t *testing.T, server *testenv.MySQLServer) {
	const noBlob = "SET binlog_row_image = NOBLOB; "
	f := newFixture(t, server, "CREATE TABLE t (id INT PRIMARY KEY, body TEXT, n INT); INSERT INTO t VALUES (1, 'old', 0)")

	update := f.change(noBlob + "UPDATE t SET n = 1")
	assert.Equal(t, changedOn(server, []string{"n"}, []string{"body", "n"}), update.Changed)
	assert.Equal(t, []cdc.Value{number("1"), {}, number("1")}, update.After)

	update = f.change(noBlob + "UPDATE t SET body = 'new'")
	assert.Equal(t, []string{"body"}, update.Changed)
	assert.Equal(t, []cdc.Value{number("1"), text("new"), number("1")}, update.After)
}

func generatedInSmallImages(t *testing.T, server *testenv.MySQLServer) {
	f := newFixture(t, server, `CREATE TABLE t (id INT PRIMARY KEY, n INT, other INT, virt INT AS (n + 1), kept INT AS (n + 2) STORED,
		words TEXT AS (CONCAT('n', n)), secret INT /*!80023 INVISIBLE */ /*M! INVISIBLE */ DEFAULT 9)`)
	row := func() []cdc.Value { return f.selectAll(t, "SELECT id, n, other, virt, kept, words, secret FROM t")[0] }
	agree := func(image string, selected, logged []cdc.Value) {
		for i, value := range logged {
			if value.Kind != cdc.Absent || image == "FULL" {
				assert.Equal(t, selected[i], value, "column %d in a %s image", i, image)
			}
		}
	}

	for _, image := range []string{"FULL", "NOBLOB", "MINIMAL"} {
		set := "SET binlog_row_image = " + image + "; "
		insert := f.change(set + "INSERT INTO t (id, n) VALUES (1, 10)")
		agree(image, row(), insert.After)
		for _, assignment := range []string{"other = 1", "n = 20"} {
			before := row()
			update := f.change(set + "UPDATE t SET " + assignment)
			agree(image, before, update.Before)
			agree(image, row(), update.After)
			if assignment == "n = 20" {
				assert.Subset(t, update.Changed, []string{"n", "virt", "kept", "words"}, image)
			}
		}
		before := row()
		agree(image, before, f.change(set+"DELETE FROM t WHERE id = 1").Before)
	}
}

func indirectWrites(t *testing.T, server *testenv.MySQLServer) {
	f := newFixture(t, server, `CREATE TABLE t (id INT PRIMARY KEY, n INT, virt INT AS (n + 1), copied INT, other INT DEFAULT 0);
		CREATE TRIGGER copies BEFORE UPDATE ON t FOR EACH ROW SET NEW.copied = NEW.n;
		CREATE TABLE source (id INT); INSERT INTO source VALUES (1); INSERT INTO t (id, n) VALUES (1, 0)`)
	statements := []string{
		"UPDATE t SET n = n + 1",
		"INSERT INTO t (id) VALUES (1) ON DUPLICATE KEY UPDATE n = n + 1",
		"UPDATE t JOIN source USING (id) SET n = n + 1, other = other + 1",
		"REPLACE INTO t (id, n) VALUES (1, 100)",
	}
	for _, image := range []string{"FULL", "MINIMAL"} {
		for _, statement := range statements {
			before := f.selectAll(t, "SELECT * FROM t")[0]
			changes := f.changes("SET binlog_row_image = " + image + "; " + statement)
			after, first, last := f.selectAll(t, "SELECT * FROM t")[0], changes[0], changes[len(changes)-1]
			for i, name := range first.Columns {
				assert.Contains(t, []cdc.Value{before[i], {}}, first.Before[i], "%s before %s, %s", name, statement, image)
				assert.Contains(t, []cdc.Value{after[i], {}}, last.After[i], "%s after %s, %s", name, statement, image)
				if first.Op == cdc.OpUpdate && before[i] != after[i] {
					assert.Contains(t, first.Changed, name, "%s, %s", statement, image)
				}
			}
		}
	}
}

func TestAnEventThatIsCutShortIsUnknown(t *testing.T) {
	t.Parallel()
	f := newFixture(t, shared(t), "CREATE TABLE t (id INT PRIMARY KEY, word VARCHAR(300), body BLOB); INSERT INTO t VALUES (1, 'a', 'b')")
	e := f.log("UPDATE t SET word = 'c'")[0]
	images := e.images
	require.Len(t, images, 2*(1+4+3+3))

	for lost := range images {
		e.images = images[:len(images)-lost]
		changes := f.decode(e)
		require.Len(t, changes, 1)
		assert.Equal(t, lost > 0, changes[0].Op == cdc.OpUnknown, "%d bytes lost", lost)
	}
}

func hiddenColumns(t *testing.T, server *testenv.MySQLServer) {
	create := `CREATE TABLE t (id INT PRIMARY KEY, word VARCHAR(9), UNIQUE ((LOWER(word))), tags JSON,
		KEY ((CAST(tags AS CHAR(9) ARRAY))), KEY ((id + 1), (id + 2)))`
	if server.MariaDB {
		create = "CREATE TABLE t (id INT PRIMARY KEY, word TEXT UNIQUE, tags BLOB, UNIQUE (tags, id))"
	}
	if server.MySQL57 { // whose only hidden column is InnoDB's own
		create = "CREATE TABLE t (id INT PRIMARY KEY, word VARCHAR(9), tags JSON, FULLTEXT (word))"
	}
	f := newFixture(t, server, create+"; ALTER TABLE t ADD later INT; INSERT INTO t VALUES (1, 'a', '[\"x\"]', 2)")

	update := f.change("UPDATE t SET word = 'b'")
	require.Equal(t, cdc.OpUpdate, update.Op, update.Reason)
	assert.Equal(t, []string{"id", "word", "tags", "later"}, update.Columns)
	assert.Equal(t, []string{"word"}, update.Changed)
	assert.Equal(t, number("2"), update.After[3])
}

func noPrimaryKey(t *testing.T, server *testenv.MySQLServer) {
	f := newFixture(t, server, "CREATE TABLE t (a INT, b INT); INSERT INTO t VALUES (1, 2)", "a")

	update := f.change("SET binlog_row_image = MINIMAL; UPDATE t SET b = 3")
	assert.Empty(t, update.PrimaryKey)
	assert.Equal(t, []cdc.Value{number("1")}, update.Before)
	assert.Equal(t, []cdc.Value{number("1")}, update.After)

	f.setWatch(cdc.Watch{f.table: nil})
	assert.Empty(t, f.change("INSERT INTO t VALUES (4, 5)").Columns)
	if server.MariaDB || server.MySQL57 {
		return
	}
	insert := f.change("DROP TABLE t; SET sql_generate_invisible_primary_key = ON; CREATE TABLE t (a INT); INSERT INTO t VALUES (7)")
	assert.Equal(t, []string{"my_row_id"}, insert.PrimaryKey)
	assert.Equal(t, []cdc.Value{number("1")}, insert.After)
}

func versionedTables(t *testing.T, server *testenv.MySQLServer) {
	f := newFixture(t, server, "CREATE TABLE t (id INT PRIMARY KEY, word TEXT UNIQUE) WITH SYSTEM VERSIONING; INSERT INTO t VALUES (1, 'a')")

	change := f.change("DELETE FROM t")
	assert.Equal(t, []string{"id"}, change.PrimaryKey)
	assert.Equal(t, []cdc.Value{number("1"), text("a")}, change.Before)
	assert.Nil(t, change.Changed)
}
