package scaffold_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/scaffold"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// site is some databases whose names begin with that of the test's own. In its tests, X stands for that beginning.
type site struct {
	*testenv.Database
	stem string
}

// newSite makes the databases and tables that are listed as "X_a.users 1 2", with a row for each number. Its URL names home.
func newSite(t *testing.T, home string, tables ...string) site {
	t.Helper()
	own := testenv.MySQL(t)
	s := site{own, own.Name}
	statements, made := "DO 0;", map[string]bool{"X": true}
	for _, table := range tables {
		fields := strings.Fields(table)
		database, name, _ := strings.Cut(fields[0], ".")
		quoted := schema.Quote(s.real(database))
		if !made[database] {
			statements, made[database] = statements+"CREATE DATABASE "+quoted+";", true
			t.Cleanup(func() { own.Exec(t, "DROP DATABASE IF EXISTS "+quoted) })
		}
		whole := quoted + "." + schema.Quote(name)
		statements += "CREATE TABLE " + whole + " (id INT PRIMARY KEY, shop_id INT, total INT, KEY (shop_id));"
		for _, id := range fields[1:] {
			statements += fmt.Sprintf("INSERT INTO %s VALUES (%s, %[2]s %% 10, 0);", whole, id)
		}
	}
	own.Exec(t, statements)
	s.Database = own.Server.Open(t, s.real(home))
	return s
}

func (s site) real(text string) string { return strings.ReplaceAll(text, "X", s.stem) }

// rules returns each rule's table or expression by its key, with ", off" for one that is commented out, and the file.
func (s site) rules(t *testing.T, keys ...string) (map[string]string, string) {
	t.Helper()
	draft, text := guess(t, s.Database, cached(keys...)...)
	got := map[string]string{}
	for _, r := range append(draft.Rules, draft.Examples...) {
		require.NotContains(t, got, r.Key, text)
		got[r.Key] = strings.ReplaceAll(r.Table+r.Tables, s.stem, "X") + map[bool]string{true: ", off"}[len(r.Doubts) > 0]
	}
	return got, strings.ReplaceAll(text, s.stem, "X")
}

func TestNumberedTables(t *testing.T) {
	t.Parallel()
	s := newSite(t, "X_0",
		"X_0.order_00 11", "X_0.order_01 12", "X_1.order_02 13", "X_1.order_03 21", "X_1._order_03_gho 11", "X_1.order_20260101 11",
		"X_0.log_2026_01 1 2 3", "X_0.log_2026_02 1 2 3", "X_1.log_2026_01",
		"X_0.oauth2_$'a+_1 1", "X_0.oauth2_$'a+_2 2 3",
		"X_0.item_1 1", "X_0.item_2 2", "X_1.item_1 3", "X_1.item_2",
		"X_test_0.order_00 11", "X_test_1.order_01 11")
	s.Exec(t, s.real(`ALTER TABLE X_0.order_01 ADD note CHAR(9), MODIFY id BIGINT;
		ALTER TABLE X_1.item_2 DROP PRIMARY KEY, ADD PRIMARY KEY (shop_id, id)`))

	got, text := s.rules(t, "order:1#", "orders:shop:#", "log:#", "oauth_a:#", "item:#",
		"a:00:order:11", "a:01:order:12", "a:03:order:21", "b:0:order:11", "b:2:order:13", "c:0:log:01:#", "c:0:log:02:#")
	assert.Equal(t, map[string]string{
		"order:{id}":            `X_\d+\.order_\d{2}`,
		"orders:shop:{shop_id}": `X_\d+\.order_\d{2}`,
		"a:{shard}:order:{id}":  `X_\d+\.order_(?P<shard>\d{2})`,
		"b:{shard}:order:{id}":  `X_\d+\.order_0*(?P<shard>0|1|2|3)`,
		"log:{id}":              `X_\d+\.log_\d+_\d+, off`,
		"c:0:log:{shard}:{id}":  `X_\d+\.log_\d+_(?P<shard>\d+)`,
		"oauth_a:{id}":          `X_0\.oauth2_\$'a\+_\d+`,
		"item:{id}":             `X_(?:0\.item_(?:1|2)|1\.item_1)`,
	}, got, text)
	assert.Contains(t, text, "3 of 3 tried have a row in X_*.order_*(id); 4 tables are alike.\n  - name: order")
	assert.Contains(t, text, "    tables: 'X_\\d+\\.order_\\d{2}'\n")
	assert.Regexp(t, `# OFF: ids collide: log:\d has a row in both X_0.log_2026_01 and X_0.log_2026_02`, text)
	assert.Contains(t, text, "# NOTE: X_1.item_2 is unlike the others or seems to be a copy.")
}

func TestTenants(t *testing.T) {
	t.Parallel()
	s := newSite(t, "X_t_acme",
		"X_t_acme.users 1 2 3", "X_t_big-co.users 1 2 3 4", "X_t_42.users 1 2 3",
		"X_t_acme.carriers 1", "X_t_big-co.carriers 2", "X_t_42.carriers 3",
		"X_t_acme.plans 1 2 3", "X_t_big-co.plans 1", "X_t_test.plans 1", "X_t_acme_v2.plans 1", "X_t_acme_v2.carriers")

	got, text := s.rules(t, "t:acme:user:#", "t:big-co:user:#", "t:42:user:#", "t:acme:user:1:cart", "app:{big-co}:user:4",
		"l:acme:user:en:#", "l:acme:user:de:#", "big-co:user:#", "carrier:#", "user:#", "m:user:#", "m:user:4", "p:acme:plan:#")
	assert.Equal(t, map[string]string{
		"t:{tenant}:user:{id}":       `X_t_(?P<tenant>[\w-]+)\.users`,
		"t:{tenant}:user:{id}:cart":  `X_t_(?P<tenant>[\w-]+)\.users, off`,
		"app:{{{tenant}}}:user:{id}": `X_t_(?P<tenant>[\w-]+)\.users`,
		"l:{tenant}:user:*:{id}":     `X_t_(?P<tenant>[\w-]+)\.users`,
		"big-co:user:{id}":           `X_t_big-co.users`,
		"carrier:{id}":               `X_t_(?:42|acme|big-co)\.carriers`,
		"user:{id}":                  `users`,
		"m:user:{id}":                `X_t_[\w-]+\.users, off`,
		"p:{tenant}:plan:{id}":       `X_t_(?P<tenant>acme|big-co)\.plans`,
	}, got, text)
	assert.Regexp(t, `# NOTE: user:\d has a row in both X_t_42.users and X_t_acme.users, and the keys do not say which is meant`, text)
	assert.Contains(t, text, `# NOTE: only this database is followed; tables: 'X_t_[\w-]+\.users' would follow those like it too.`)

	got, text = s.rules(t)
	assert.Len(t, got, 3, text)
	assert.Equal(t, `X_t_(?P<tenant>[\w-]+)\.users`, got["users:{tenant}:{id}"], text)
}

func TestOtherDatabasesCountOnlyWhereTheRowsSpeakForThem(t *testing.T) {
	t.Parallel()
	s := newSite(t, "X",
		"X.users 1 2", "X_test.users 1 2 3", "X_backup.users 3", "X_test.gifts_1 1", "X_test.gifts_2 2 3",
		"X.carriers 1 2 3", "X_tenant_1.carriers 1", "X_tenant_2.carriers 2 3", "X_tenant_1.orders 1 2", "X_tenant_2.orders 3")
	s.Exec(t, s.real("ALTER TABLE X_tenant_1.orders ADD tenant INT"))

	got, text := s.rules(t, "user:#", "gift:#", "carrier:#", "order:#", "old:order:9#", "t:1:order:2", "t:2:order:3")
	assert.Equal(t, map[string]string{
		"user:{id}":               "users, off",
		"carrier:{id}":            "carriers",
		"order:{id}":              `X_tenant_\d+\.orders`,
		"t:{tenant_2}:order:{id}": `X_tenant_(?P<tenant_2>\d+)\.orders`,
	}, got, text)
}

func TestTheLastOfManyTablesIsSearched(t *testing.T) {
	t.Parallel()
	searchMany(t, 70)
}

// searchMany also checks that the queries are far fewer than the tables.
func searchMany(t *testing.T, count int) {
	var tables []string
	for i := range count {
		tables = append(tables, fmt.Sprintf("X.order_%04d", i))
	}
	tables[0], tables[count-1] = tables[0]+" 1", tables[count-1]+" 2 3"
	s := newSite(t, "X", tables...)
	server, pool := testenv.Redis(t), openAsReader(t, s.Database)
	fill(t, server.Client, cached("order:#")...)
	pool.SetMaxOpenConns(1)
	draft, err := scaffold.Guess(t.Context(), pool, server.Client, scaffold.Options{Database: s.Name, Sample: 100})
	require.NoError(t, err)
	require.Equal(t, 1, draft.Active())
	assert.Contains(t, draft.Rules[0].Evidence, "3 of 3 tried")
	var queries int
	require.NoError(t, pool.QueryRow("SHOW SESSION STATUS LIKE 'Questions'").Scan(new(string), &queries))
	assert.Less(t, queries, 25+count/20)
}
