//go:build !byaddress

package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

const (
	// A copy of a row that is not live does not count.
	shardColumns = "(" + entryColumns + ", live BOOL NOT NULL DEFAULT TRUE)"
	// Each server begins with partsEach databases of tablesEach tables. The first lastingTables of each have labels, and never leave.
	partsEach, tablesEach, lastingTables = 2, 3, 2
	// Each tenant has users with ids below usersEach. That with the id 0 never changes.
	usersEach = 30
	userRows  = "SELECT CONCAT('t:', tenant, ':user:', id) AS k, v FROM users"
	// firstServersRule has only the first server for its source.
	firstServersRule = "team"
)

// tenants are dealt out to the servers in turn.
func tenants() []string { return []string{"acme", "globex", "initech", "hooli"} }

// shardedShop spreads its entries over the tables part_P.entries_N of several servers, and has a database for each tenant.
type shardedShop struct {
	servers []*mysql
	// writing is held by each write and each change of the tables, which keeps a live row in one table only.
	writing sync.Mutex
	// made numbers the tables that are added.
	made    int
	commits *record

	mu sync.Mutex
	// listed has each server's tables, as its last scan found them.
	listed map[*mysql][]shard
}

// shard is one table of entries.
type shard struct {
	*mysql
	part, number int
}

func (s shard) database() string { return fmt.Sprint("part_", s.part) }
func (s shard) table() string    { return fmt.Sprint(s.database(), ".entries_", s.number) }
func (s shard) lasts() bool      { return s.number < lastingTables }

func (s shard) place() place {
	if !s.lasts() {
		return place{server: s.mysql, entries: s.table()}
	}
	return place{s.mysql, s.table(), s.labels()}
}

// labels names its table of labels. One that does not last has none, and names another's.
func (s shard) labels() string {
	if !s.lasts() {
		return "part_0.labels_0"
	}
	return fmt.Sprint(s.database(), ".labels_", s.number)
}

// newShardedShop gives both servers tables of the same names. The tables in the rig's database are for gather.
func newShardedShop(t *testing.T, account string, servers []*mysql) *shardedShop {
	shop := &shardedShop{servers: servers, made: tablesEach, listed: map[*mysql][]shard{}}
	const each = partsEach * tablesEach
	for i, server := range servers {
		setUp := fmt.Sprintf("GRANT SELECT ON `part\\_%%`.* TO %s; GRANT SELECT ON `tenant\\_%%`.* TO %[1]s;", account)
		for n := range each {
			s := shard{server, n / tablesEach, n % tablesEach}
			setUp += fmt.Sprintf("CREATE DATABASE IF NOT EXISTS %s; CREATE TABLE %s %s; INSERT INTO %[2]s (id, grp, who, points) %[4]s WHERE id %% %d = %d;",
				s.database(), s.table(), shardColumns, firstEntries, each*len(servers), n*len(servers)+i)
			if s.lasts() {
				setUp += fmt.Sprintf("CREATE TABLE %s (%s); INSERT INTO %[1]s SELECT n, -%[3]d FROM %s numbers;",
					s.labels(), labelColumns, n*len(servers)+i, testenv.Numbers(window/groupSize))
			}
		}
		for _, tenant := range shop.tenantsOn(server) {
			setUp += fmt.Sprintf("CREATE DATABASE tenant_%s; CREATE TABLE tenant_%[1]s.users (id INT PRIMARY KEY, v INT NOT NULL); INSERT INTO tenant_%[1]s.users VALUES (0, 0);", tenant)
		}
		server.source().Exec(t, setUp)
	}
	servers[0].source().Exec(t, "CREATE TABLE entries ("+entryColumns+", label INT); CREATE TABLE users (server TEXT, tenant TEXT, id INT, v INT)")
	shop.commits = newRecord(t, servers, shop.scan)
	return shop
}

func (s *shardedShop) rules() string {
	const entries = `tables: 'part_\d+\.entries_\d+', where: live`
	return strings.NewReplacer("ENTRIES_WHERE", entries+" AND", "ENTRIES", entries).Replace(shopRules) + `
- name: join
  tables: 'part_(?P<part>\d+)\.entries_(?P<n>[01])'
  key: "join:{id}"
  rebuild: always
  ttl: none
  recheck: 0s
  type: string
  value: label
  query: "SELECT e.id, l.label FROM {table} e JOIN {database}.labels_{n} l ON l.grp = e.grp WHERE e.live"
  depends_on: [{tables: 'part_(?P<part>\d+)\.labels_(?P<n>[01])', keys: "SELECT id FROM {database}.entries_{n} WHERE grp = {grp}"}]
- {name: user, tables: 'tenant_(?P<tenant>\w+)\.users', key: "t:{tenant}:user:{id}", recheck: 0s}
- name: team
  tables: 'tenant_(?P<tenant>\w+)\.users'
  source: ` + s.servers[0].name + `
  key: "t:{tenant}:team"
  rebuild: always
  ttl: none
  recheck: 0s
  type: hash
  member: id
  value: v`
}

func (s *shardedShop) truths() []rig.Truth {
	return []rig.Truth{
		{Pattern: "join:*", Query: "SELECT CONCAT('join:', id), label FROM entries", Complete: true},
		{Pattern: "t:*:user:*", Query: userRows},
		{Pattern: "t:*:team", Type: "hash", Query: "SELECT CONCAT('t:', tenant, ':team'), id, v FROM users WHERE server = '" + s.servers[0].name + "'", Complete: true},
	}
}

func userKey(tenant string, id int) string { return fmt.Sprint("t:", tenant, ":user:", id) }

// someUser leaves out the users that are witnesses, lest a read hide that one was deleted.
func someUser(n int) (tenant string, id int) {
	all := tenants()
	return all[n%len(all)], 1 + n/len(all)%(usersEach-1)
}

func someUserKey(n int) string { return userKey(someUser(n)) }

func (*shardedShop) kinds() []keyKind  { return []keyKind{{userRows, someUserKey}} }
func (s *shardedShop) record() *record { return s.commits }

func (s *shardedShop) probes() []probe {
	value := func(r row) string { return strconv.Itoa(r.points) }
	teams := s.tenantsOn(s.servers[0])
	return []probe{
		{rule: "user", kind: "string", key: someUserKey, ids: 1, fits: func(p past, n int, got []item) bool { return hasValue(p(userID(someUser(n))), got, value) }},
		{
			rule: firstServersRule, kind: "hash", key: func(n int) string { return "t:" + teams[n%len(teams)] + ":team" }, ids: idsAtOnce,
			fits: func(p past, n int, got []item) bool {
				var ids []rowID
				for id := range usersEach {
					ids = append(ids, userID(teams[n%len(teams)], id))
				}
				return hasItems(p, ids, got, func(id rowID, r row) (item, bool) { return item{strconv.Itoa(id.id), value(r)}, true })
			},
		},
	}
}

func (*shardedShop) tableOn(server *mysql) string { return shard{mysql: server}.table() }

func (s *shardedShop) serverOf(tenant string) *mysql {
	return s.servers[slices.Index(tenants(), tenant)%len(s.servers)]
}

func (s *shardedShop) tenantsOn(server *mysql) []string {
	return slices.DeleteFunc(tenants(), func(tenant string) bool { return s.serverOf(tenant) != server })
}

func shardsOn(ctx context.Context, server *mysql) (shards []shard, err error) {
	names, err := server.pairs(ctx, `SELECT CONCAT(TABLE_SCHEMA, ' ', TABLE_NAME), '' FROM information_schema.TABLES
		WHERE TABLE_SCHEMA LIKE 'part%' AND TABLE_NAME REGEXP '^entries_[0-9]+$'`)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		s := shard{mysql: server}
		if _, err := fmt.Sscanf(name, "part_%d entries_%d", &s.part, &s.number); err != nil {
			return nil, err
		}
		shards = append(shards, s)
	}
	return shards, err
}

// scan is called after every change of the tables, so it also keeps their list.
func (s *shardedShop) scan(ctx context.Context, server *mysql) (map[rowID]row, error) {
	shards, err := shardsOn(ctx, server)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	s.listed[server] = shards
	s.mu.Unlock()
	rows := map[rowID]row{}
	for _, shard := range shards {
		err = errors.Join(err, scanPlace(ctx, rows, shard.place(), "live"))
	}
	for _, tenant := range s.tenantsOn(server) {
		err = errors.Join(err, scanInto(ctx, rows, place{server: server}, userID(tenant, 0).table, "SELECT id, 0, 0, v FROM tenant_"+tenant+".users"))
	}
	return rows, err
}

func (s *shardedShop) shards() (all []shard) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, server := range s.servers {
		all = append(all, s.listed[server]...)
	}
	return all
}

// with returns a query in which FROM entries and FROM users read all that a server has of them.
func (s *shardedShop) with(server *mysql, shards []shard, query string) string {
	var entries, users []string
	for _, shard := range shards {
		entries = append(entries, fmt.Sprintf("SELECT id, grp, who, points, (SELECT label FROM %s l WHERE l.grp = e.grp AND %t) AS label FROM %s e WHERE live",
			shard.labels(), shard.lasts(), shard.table()))
	}
	for _, tenant := range s.tenantsOn(server) {
		users = append(users, fmt.Sprintf("SELECT '%s' AS tenant, id, v FROM tenant_%[1]s.users", tenant))
	}
	return strings.NewReplacer(
		"FROM entries", "FROM ("+strings.Join(entries, " UNION ALL ")+") entries",
		"FROM users", "FROM ("+strings.Join(users, " UNION ALL ")+") users",
	).Replace(query)
}

// ask keeps the tables from changing meanwhile, so that a load never goes by a list that is older than its lease.
func (s *shardedShop) ask(ctx context.Context, server *mysql, query string) (map[string]string, error) {
	s.commits.altering.RLock()
	defer s.commits.altering.RUnlock()
	return server.pairs(ctx, s.with(server, slices.DeleteFunc(s.shards(), func(other shard) bool { return other.mysql != server }), query))
}

// values adds up what the servers say of a sum. Both have a key of one row only if that has just moved.
func (s *shardedShop) values(ctx context.Context, query string) (map[string]string, error) {
	all := map[string]string{}
	for _, server := range s.servers {
		values, err := s.ask(ctx, server, query)
		if err != nil {
			return nil, err
		}
		for key, value := range values {
			if sum, err := strconv.Atoi(all[key]); err == nil && strings.Contains(query, "SUM(") {
				more, _ := strconv.Atoi(value) // A key's values are of one type.
				value = strconv.Itoa(sum + more)
			}
			all[key] = value
		}
	}
	return all, nil
}

// gather copies the rows that count into two tables that no rule has. It fails if a row is live twice.
func (s *shardedShop) gather(t *testing.T) {
	statements := "SET sql_log_bin = 0; DELETE FROM entries; DELETE FROM users;"
	for _, server := range s.servers {
		rows, err := s.ask(t.Context(), server, `
			SELECT CONCAT_WS(',', id, grp, who, points, IFNULL(label, 'NULL')), 'entries' FROM entries UNION ALL
			SELECT CONCAT_WS(',', QUOTE('`+server.name+`'), QUOTE(tenant), id, v), 'users' FROM users`)
		require.NoError(t, err)
		byTable := map[string][]string{}
		for row, table := range rows {
			byTable[table] = append(byTable[table], row)
		}
		for table, rows := range byTable {
			statements += "INSERT INTO " + table + " VALUES (" + strings.Join(rows, "), (") + ");"
		}
	}
	s.servers[0].source().Exec(t, statements)
}
