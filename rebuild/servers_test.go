package rebuild

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/bloomsync"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// command returns a worker as a command has it: bound now, and not running.
func (s *site) command() *Worker {
	p, err := BindServers(s.Context(), s.servers, s.rules)
	s.ok(err)
	w, err := NewWorker(Options{Plan: p, Name: "shop", Servers: s.servers, Redis: s.rdb})
	s.ok(err)
	s.Cleanup(func() { _ = w.Close() })
	return w
}

func westOnly(t *testing.T) (*site, *testenv.Proxy) {
	s, west := twoServers(t)
	s.rules = s.rules[:1]
	s.rules[0].Sources, s.rules[0].Bloom = []string{"west"}, &Bloom{}
	s.exec("INSERT INTO @_west.orders VALUES (2, 7, 'b')")
	return s, west
}

func TestNothingIsReportedDoneForARuleWhoseServerIsDown(t *testing.T) {
	s, west := westOnly(t)
	west.Cut()
	w := s.command()
	assert.ErrorContains(t, w.Prepare(t.Context()), "it is new, so its keys must be checked")
	west.Restore()
	s.run()
	west.Cut()
	w = s.command()
	_, err := w.Backfill(t.Context(), "order", BackfillOptions{})
	assert.ErrorContains(t, err, "on west cannot be read")
	_, err = w.Verify(t.Context(), "order", VerifyOptions{})
	assert.ErrorContains(t, err, "on west cannot be read")
	filter, keys, _ := w.Filter("order")
	assert.ErrorContains(t, filter.Build(t.Context(), keys), "on west cannot be read")
	west.Restore()
}

func TestAnotherDatabaseOnAnyServerSweeps(t *testing.T) {
	s, _ := twoServers(t)
	s.exec("INSERT INTO @_west.orders VALUES (2, 7, 'b'); CREATE DATABASE @_west2; CREATE TABLE @_west2.orders LIKE orders; INSERT INTO @_west2.orders VALUES (2, 7, 'new')")
	s.run()
	s.stop()
	s.servers[1] = s.server("west", s.fixture.db.Config.Addr, s.fixture.db.Name+"_west2")
	s.run()
	assert.Equal(t, "new", s.get("order:2"))

	s.servers = s.servers[:1]
	_, err := s.command().Sweep(t.Context(), "buyer", nil)
	assert.ErrorContains(t, err, "a server that this config lacks")
}

// asLimitedUser returns a server whose user may read only one database.
func (s *site) asLimitedUser(name, database string) Server {
	s.exec("CREATE USER `@` IDENTIFIED BY 'x'; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO `@`; GRANT SELECT ON performance_schema.* TO `@`; GRANT SELECT ON " + database + ".* TO `@`")
	s.Cleanup(func() { s.exec("DROP USER `@`") })
	root := s.fixture.db.Config
	defer func() { s.fixture.db.Config = root }()
	s.fixture.db.Config = root.Clone()
	s.fixture.db.Config.User, s.fixture.db.Config.Passwd = s.fixture.db.Name, "x"
	return s.server(name, root.Addr, database)
}

func TestAServerThatDeniesATableIsNamedWithTheFix(t *testing.T) {
	s, _ := twoServers(t)
	s.rules[0].Table = s.fixture.db.Name + ".orders"
	s.servers[1] = s.asLimitedUser("west", s.fixture.db.Name+"_west")
	assert.ErrorContains(t, s.command().CheckRules(t.Context()), "if the table is not on west, leave that server out of source")
}

func TestAHiddenTableWithRowsIsRememberedAndKeepsTheFilterFromAnswering(t *testing.T) {
	const change = "UPDATE @_globex.users SET name = CONCAT(name, '!')"
	for mend, rowCounts := range map[string]bool{
		"GRANT SELECT ON @_globex.* TO `@`": true,
		"DROP TABLE @_globex.users":         false,
		"DROP DATABASE @_globex":            false,
		"sweep":                             false,
	} {
		t.Run(mend, func(t *testing.T) {
			s := newSite(t, tenant("acme"), Rule{Name: "user", Tables: `@_(?P<tenant>\w+)\.users`, Keys: []string{"t:{tenant}:user:{id}"}, Bloom: &Bloom{}})
			s.servers[0] = s.asLimitedUser("", s.fixture.db.Name+"_acme")
			s.run().commit(tenant("globex") + change + "; ALTER TABLE @_globex.users MODIFY name VARCHAR(20)")
			s.servers[0].Name, s.servers[0].Original = "east", true
			s.run()
			assert.Equal(t, []state.HiddenTable{{Database: s.fixture.db.Name + "_globex", Name: "users"}}, s.status(s.Worker, 0).Hidden)
			filter, keys, _ := s.Filter("user")
			require.ErrorContains(t, filter.Build(t.Context(), keys), "_globex.users on east matches the rule, and this user may not read it")
			assert.Equal(t, bloomsync.Unknown, s.filterSays("user", "t:globex:user:1"))

			if mend == "sweep" {
				_, err := s.command().Sweep(t.Context(), "user", nil)
				require.NoError(t, err)
			} else if s.exec(mend); rowCounts {
				s.run() // A start looks for a grant at once.
			}
			testenv.Eventually(t, "the filter answers", func() bool { return s.filterSays("user", "t:acme:user:1") == bloomsync.Maybe })
			assert.Empty(t, s.status(s.Worker, 0).Hidden)
			assert.Equal(t, rowCounts, s.filterSays("user", "t:globex:user:1") == bloomsync.Maybe)
		})
	}
}

func TestAHiddenTableCountsOnlyOnceItMayHaveRows(t *testing.T) {
	s := newSite(t, tenant("acme"), Rule{Name: "user", Tables: `@_\w+\.users`, Keys: []string{"user:{id}"}})
	s.servers[0] = s.asLimitedUser("", s.fixture.db.Name+"_acme")
	s.run().commit("CREATE DATABASE @_new; CREATE TABLE @_new.users (id INT PRIMARY KEY) ENGINE=InnoDB")
	assert.Empty(t, s.status(s.Worker, 0).Hidden)
	s.commit("CREATE DATABASE @_late; CREATE TABLE @_late.users (id INT PRIMARY KEY) ENGINE=InnoDB")
	s.commit("GRANT SELECT ON @_late.* TO `@`")
	s.commit("INSERT INTO @_late.users VALUES (5)")
	assert.NotContains(t, s.log.String(), "rows changed in", "it was granted before it had rows")
	s.commit("CREATE TABLE @_new.loaded AS SELECT 7 AS id; RENAME TABLE @_new.users TO @_new.old, @_new.loaded TO @_new.users")
	assert.Len(t, s.status(s.Worker, 0).Hidden, 1)
}

func TestATableThatIsHiddenIsNamedAndJoinsOnceItIsGranted(t *testing.T) {
	s := newSite(t, tenant("acme"), Rule{Name: "plan", Tables: `@_\w+\.users`, Keys: []string{"plan:{plan}"}, Rebuild: Always, Type: Set, Member: "name"})
	s.servers[0] = s.asLimitedUser("", s.fixture.db.Name+"_acme")
	s.run().commit(tenant("globex"))
	testenv.Eventually(t, "the log names it", func() bool {
		return strings.Contains(s.log.String(), "may not read it\" rule=plan table="+s.fixture.db.Name+"_globex.users")
	})
	s.exec("GRANT SELECT ON @_globex.* TO `@`; INSERT INTO @_acme.plans VALUES (2, 'paid'); INSERT INTO @_acme.users VALUES (2, 2, 'new')")
	testenv.Eventually(t, "its rows count", func() bool {
		s.exec("UPDATE @_acme.users SET name = IF(name = 'new', 'newer', 'new') WHERE id = 2") // A load lists the tables.
		return s.cache("plan:1") == "plan:1=acme,globex"
	})
}
