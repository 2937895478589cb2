package rowdecode_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/cdc"
)

func TestATableMapThatComesAgainFollowsTheWatchAndTheCatalog(t *testing.T) {
	t.Parallel()
	f := newFixture(t, shared(t), "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT)", "a")
	e := f.log("INSERT INTO t VALUES (1, 2, 3)")[0]
	assert.Equal(t, []string{"id", "a"}, f.decode(e, e)[1].Columns)

	f.setWatch(cdc.Watch{f.table: {"b"}})
	assert.Equal(t, []string{"id", "b"}, f.decode(e, e)[1].Columns)

	f.Exec(t, "ALTER TABLE t CHANGE id n INT")
	f.decoder.Forget(f.table)
	assert.Equal(t, []string{"n", "b"}, f.decode(e)[0].Columns)

	f.setWatch(cdc.Watch{})
	assert.False(t, f.decoder.Watches(e.rows.Table))
	assert.Empty(t, f.decode(e))
}
