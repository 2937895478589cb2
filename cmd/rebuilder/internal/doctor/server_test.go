package doctor_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/testenv"
)

// list returns the YAML for two servers, and the name that a list needs.
func list(east, west string) string {
	return fmt.Sprintf("[{name: east, url: %q}, {name: west, url: %q}]\nname: shop", east, west)
}

func TestEachServerIsCheckedAndNamed(t *testing.T) {
	t.Parallel()
	db := testenv.MySQL(t)
	db.Exec(t, items)
	r := setup{mysql: list(db.URL, "mysql://u@"+testenv.FreeAddr(t)+"/db"), redis: url(testenv.Redis(t).URL)}.examine(t)
	found := r.shows("mysql", "ok|server east: MySQL at "+db.Server.Addr, "problem|server west: |mysql[west].url")
	assert.Equal(t, "west", found[1].Server)
	r.shows("config", "ok|checked on the servers that answer")
	r.shows("fence", "ok|server east: ", "skipped|server west: needs MySQL")
	r.shows("tables", "skipped|its tables on west are not known")
	r.shows("cascades", "ok")
	r.shows("servers", "skipped|server west")
}

func TestTwoAddressesOfOneServerAreAProblem(t *testing.T) {
	t.Parallel()
	db := testenv.MySQL(t)
	db.Exec(t, items)
	again := strings.Replace(db.URL, db.Server.Addr, testenv.NewProxy(t, db.Server.Addr).Addr, 1)
	setup{mysql: list(db.URL, again)}.examine(t).shows("servers", "problem|server west: it is the same server as east")
}

func TestMisfitsAndMissingIndexesAreNamedInFewLines(t *testing.T) {
	t.Parallel()
	db, redis := testenv.MySQL(t), testenv.Redis(t)
	for i := range 10 {
		db.Exec(t, fmt.Sprintf("CREATE TABLE fits_%d (id INT PRIMARY KEY, code INT); CREATE TABLE lacks_%[1]d (id INT PRIMARY KEY)", i))
	}
	require.NoError(t, redis.Client.Set(t.Context(), "t:3:item:7", "{}", 0).Err())
	r := setup{mysql: url(db.URL), redis: url(redis.URL), rules: `
- {name: item, tables: '` + db.Name + `\.fits_(?P<tenant>\d+)', key: 't:{tenant}:item:{code}', rebuild: hot}
- {name: mixed, tables: '` + db.Name + `\.\w+', key: 'mixed:{code}'}
- {name: shared, tables: '` + db.Name + `\.fits_(?P<shop>\d+)', key: 'shared:{id}'}`}.examine(t)
	r.shows("tables", "ok|10 tables", "problem|10 tables do not fit: "+db.Name+`.lacks_0, |and 5 more|"code"`, "advice|its key has no {shop}")
	r.shows("indexes", "advice|`.`fits_0` ADD INDEX (`code`); and the same for the rule's other tables")
	r.shows("templates", "ok|matches 1 key", "advice|mixed:{code}", "advice|shared:{id}")
	r.shows("table_cache", "ok|20 tables")
}
