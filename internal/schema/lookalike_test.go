package schema_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

func TestLookalikesShareOnlyWhatIsAlike(t *testing.T) {
	d, db := setUp(t, `
		CREATE TABLE a (id INT AUTO_INCREMENT PRIMARY KEY, up INT, CHECK (id2 > 0), id2 INT, FOREIGN KEY (up) REFERENCES a (id));
		CREATE TABLE b (id INT AUTO_INCREMENT PRIMARY KEY, up INT, CHECK (id2 > 0), id2 INT, FOREIGN KEY (up) REFERENCES b (id)) AUTO_INCREMENT = 7;
		CREATE TABLE c (id INT AUTO_INCREMENT PRIMARY KEY, up INT, CHECK (id2 > 0), id2 INT UNSIGNED, FOREIGN KEY (up) REFERENCES c (id));
		CREATE TABLE e (mood ENUM('😀')); CREATE TABLE f (mood ENUM('😁'));
		CREATE TABLE g (n INT); CREATE TABLE h (n INT); CREATE VIEW v AS SELECT 1 AS n; CREATE VIEW w AS SELECT 'x' AS m`)
	var alike schema.Lookalikes
	read := func(name, between string) *schema.Table {
		table := cdc.Table{Database: d.Name, Name: name}
		statement, err := schema.ShowCreate(t.Context(), db, table)
		require.Equal(t, name == "v" || name == "w", schema.IsDenied(err)) // a view takes SHOW VIEW
		d.Exec(t, between)
		got, err := alike.Load(t.Context(), db, table, statement)
		require.NoError(t, err)
		assert.Equal(t, load(t, d, db, name), got)
		return got
	}
	assert.Same(t, &read("a", "DO 0").Columns[0], &read("b", "DO 0").Columns[0])
	assert.NotSame(t, &read("e", "DO 0").Columns[0], &read("f", "DO 0").Columns[0])
	read("g", "ALTER TABLE g MODIFY n BIGINT")
	for _, name := range []string{"c", "h", "v", "w"} {
		read(name, "DO 0")
	}

	all, err := schema.AllTables(t.Context(), db)
	require.NoError(t, err)
	var names string
	for _, table := range all {
		assert.NotContains(t, []string{"mysql", "sys", "performance_schema"}, table.Database)
		if table.Database == d.Name {
			names += table.Name
		}
	}
	assert.Equal(t, "abcefgh", names)
}
