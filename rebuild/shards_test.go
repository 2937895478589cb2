package rebuild

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/bloomsync"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

const orderTable = "CREATE TABLE order_# (id INT PRIMARY KEY, buyer INT, note VARCHAR(20), KEY (buyer))"

func orderRule(mode Mode) Rule {
	return Rule{Name: "order", Tables: `@\.\w*order_\d+\w*`, Keys: []string{"order:{id}"}, Rebuild: mode, Type: String, Value: "note"}
}

func buyerRule() Rule {
	return Rule{Name: "buyer", Tables: `@\.order_\d+`, Keys: []string{"buyer:{buyer}"}, Rebuild: Always, Type: Set, Member: "id"}
}

func (s *site) filterSays(rule, key string) bloomsync.Answer {
	filter, _, _ := s.Filter(rule)
	answers, err := filter.Check(s.Context(), key)
	s.ok(err)
	return answers[0]
}

func TestARowIsFoundInWhicheverTableHasIt(t *testing.T) {
	s := newSite(t, forEach(8, orderTable)+"INSERT INTO order_0 VALUES (1, 7, 'a'); INSERT INTO order_6 VALUES (2, 7, 'b')", orderRule(Always), buyerRule()).run()
	require.Equal(t, "buyer:7=1,2 order:1=a order:2=b", s.cache("[bo]*"))

	before := s.queries(0)
	s.commit("UPDATE order_6 SET note = 'c'")
	assert.Equal(t, 1.0, s.queries(0)-before, "only the row's own table is asked")

	s.commit("BEGIN; INSERT INTO order_7 SELECT id, 8, 'moved' FROM order_0; DELETE FROM order_0; COMMIT")
	assert.Equal(t, "buyer:7=2 buyer:8=1 order:1=moved order:2=c", s.cache("[bo]*"))
	s.commit("DELETE FROM order_6")
	assert.Equal(t, "buyer:8=1 order:1=moved", s.cache("[bo]*"))

	e, err := s.Explain(t.Context(), "order:1")
	require.NoError(t, err)
	assert.Equal(t, 8, e.Asked)
	require.Len(t, e.Tables, 1)
	assert.Equal(t, "order_7", e.Tables[0].Table.Name)
	assert.Contains(t, e.SQL, "`order_7`")
	assert.Zero(t, s.sweeps(0)+s.sweeps(1))
}

func TestTablesJoinAndLeave(t *testing.T) {
	order := orderRule(Always)
	order.Bloom = &Bloom{}
	s := newSite(t, forEach(2, orderTable)+"INSERT INTO order_0 VALUES (1, 7, 'a')", order, buyerRule()).run()
	testenv.Eventually(t, "the filter answers", func() bool { return s.filterSays("order", "order:4") == bloomsync.Absent })

	s.commit(`CREATE TABLE order_2 LIKE order_0; INSERT INTO order_2 VALUES (2, 7, 'b');
		CREATE TABLE _order_0_gho LIKE order_0; INSERT INTO _order_0_gho VALUES (3, 7, 'shadow');
		CREATE TABLE archive LIKE order_0; INSERT INTO archive VALUES (4, 7, 'old')`)
	assert.Equal(t, "buyer:7=1,2 order:1=a order:2=b", s.cache("[bo]*"))
	assert.Equal(t, bloomsync.Maybe, s.filterSays("order", "order:2"))
	assert.Zero(t, s.sweeps(0)+s.sweeps(1), "an empty table joins without a sweep")

	s.commit("RENAME TABLE archive TO order_3")
	assert.Equal(t, "buyer:7=1,2,4 order:1=a order:2=b order:4=old", s.cache("[bo]*"))
	assert.NotEqual(t, bloomsync.Absent, s.filterSays("order", "order:4"))
	testenv.Eventually(t, "the filter is built again", func() bool { return s.filterSays("order", "order:4") == bloomsync.Maybe })

	s.commit("DROP TABLE order_2; RENAME TABLE order_0 TO _order_0_del, _order_0_gho TO order_0")
	assert.Equal(t, "buyer:7=3,4 order:3=shadow order:4=old", s.cache("[bo]*"))
}

func tenant(name string) string {
	return strings.ReplaceAll(`CREATE DATABASE @_#; CREATE TABLE @_#.plans (id INT PRIMARY KEY, title VARCHAR(9));
		CREATE TABLE @_#.users (id INT PRIMARY KEY, plan INT, name VARCHAR(9), FOREIGN KEY (plan) REFERENCES plans (id) ON DELETE CASCADE);
		INSERT INTO @_#.plans VALUES (1, 'free'); INSERT INTO @_#.users VALUES (1, 1, '#');`, "#", name)
}

func TestATenantsTroubleSweepsOnlyItsKeys(t *testing.T) {
	const users = `@_(?P<tenant>\w+)\.users`
	s := newSite(t, tenant("acme")+tenant("globex")+tenant("initech"),
		Rule{Name: "user", Tables: users, Keys: []string{"t:{tenant}:user:{id}"}, Rebuild: Always, Type: String, Value: "name"},
		Rule{Name: "page", Tables: users, Keys: []string{"page:{id}:{tenant|upper}:*"}},
	).run()
	require.Equal(t, "t:acme:user:1=acme t:globex:user:1=globex t:initech:user:1=initech", s.cache("t:*"))
	s.plant("t:globex:user:1", "t:not a tenant:user:1", "page:1:ACME:a", "page:1:GLOBEX:a", "page:1:INITECH:a")

	s.commit("TRUNCATE @_acme.users; DROP DATABASE @_initech;" + tenant("hooli"))
	assert.Equal(t, "t:globex:user:1=old t:hooli:user:1=hooli t:not a tenant:user:1=old", s.cache("t:*"))
	assert.Equal(t, "page:1:GLOBEX:a=old", s.cache("page:*"))
}

func TestSQLNamesTheTableThatMatched(t *testing.T) {
	const odd = "it's `odd`"
	quoted := "`@_" + strings.ReplaceAll(odd, "`", "``") + "`"
	s := newSite(t, tenant("acme")+strings.ReplaceAll(strings.ReplaceAll(tenant("X"), "@_X", quoted), "'X'", "'x'")+
		"CREATE TABLE motto (user INT PRIMARY KEY, text VARCHAR(9)); INSERT INTO motto VALUES (1, 'hi')",
		Rule{
			Name: "user", Tables: `@_(?P<tenant>.+)\.users`, Keys: []string{"t:{tenant}:{id}"}, Rebuild: Always, Type: String, Value: "card",
			Query: "SELECT u.id, CONCAT_WS('/', {tenant}, p.title, m.text) AS card FROM {table} u JOIN {database}.plans p ON p.id = u.plan LEFT JOIN motto m ON m.user = u.id",
			DependsOn: []Dependency{
				{Tables: `@_(?P<tenant>.+)\.plans`, Keys: "SELECT id FROM {table} WHERE plan = {id}"},
				{Table: "motto", Map: map[string]string{"id": "user"}},
			},
		}).run()
	require.Equal(t, "t:acme:1=acme/free/hi t:"+odd+":1="+odd+"/free/hi", s.cache("t:*"))

	s.plant("t:acme:1")
	s.commit("UPDATE " + quoted + ".plans SET title = 'paid'")
	assert.Equal(t, "t:acme:1=old t:"+odd+":1="+odd+"/paid/hi", s.cache("t:*"), "a tenant's dependency concerns only that tenant")
	s.commit("UPDATE motto SET text = 'bye'")
	assert.Equal(t, "t:acme:1=acme/free/bye t:"+odd+":1="+odd+"/paid/bye", s.cache("t:*"), "a shared one concerns all")
	assert.Zero(t, s.sweeps(0))
}

func TestATableThatLacksAColumnIsNamedAndTheOthersGoOn(t *testing.T) {
	notes := Rule{Name: "notes", Tables: `@\.order_\d+`, Keys: []string{"notes:{buyer}"}, Rebuild: Always, Type: Set, Member: "note"}
	s := newSite(t, forEach(2, orderTable)+`CREATE TABLE order_2 (id INT PRIMARY KEY, buyer INT); CREATE TABLE order_3 (other INT);
		INSERT INTO order_0 VALUES (1, 7, 'a'), (2, 8, 'b'); INSERT INTO order_2 VALUES (3, 8)`, orderRule(Always), notes).run()
	assert.Equal(t, "notes:7=a order:1=a order:2=b", s.cache("[no]*"), "no group is stored in part")
	assert.Regexp(t, `rule=order table=\w+\.order_2 cause=.*no column \\"note`, s.log.String())
	assert.Regexp(t, `rule=order table=\w+\.order_3 cause=.*no column \\"id`, s.log.String())

	s.plant("order:3")
	s.commit("DELETE FROM order_2; INSERT INTO order_2 VALUES (3, 9); INSERT INTO order_3 VALUES (1); UPDATE order_0 SET note = 'c' WHERE id = 1")
	assert.Equal(t, "notes:7=c notes:8=b order:1=c order:2=b", s.cache("[no]*"))
	assert.Zero(t, s.sweeps(0)+s.sweeps(1))

	s.commit("ALTER TABLE order_2 ADD note VARCHAR(20) DEFAULT 'new'; DROP TABLE order_3")
	assert.Equal(t, "notes:7=c notes:8=b notes:9=new order:1=c order:2=b order:3=new", s.cache("[no]*"))
	testenv.Eventually(t, "the log says so", func() bool { return strings.Count(s.log.String(), "every table fits the rule again") == 2 })
}

func TestAPatternThatMatchesNothingShowsNearMisses(t *testing.T) {
	s := newSite(t, forEach(2, orderTable), Rule{Name: "order", Tables: `@\.orders_\d+`, Keys: []string{"order:{id}"}})
	_, err := s.compile()
	var problems Problems
	require.ErrorAs(t, err, &problems)
	assert.Equal(t, "tables", problems[0].Field)
	assert.Contains(t, problems[0].Message, fmt.Sprintf("near misses: %[1]s.order_0, %[1]s.order_1", s.fixture.db.Name))
}

func TestAListOverSeveralTablesHasMySQLsOrder(t *testing.T) {
	orders := []string{"name, id", "size DESC, price", "price DESC", "taken, CHAR_LENGTH(name) DESC -- the longest", "day DESC, ratio"}
	var rules []Rule
	for i, order := range orders {
		rules = append(rules, Rule{Name: fmt.Sprint("l", i), Tables: `@\.part_\d`, Keys: []string{fmt.Sprint("l", i)}, Rebuild: Always, Type: List, Member: "id", OrderBy: order})
	}
	s := newSite(t, `CREATE TABLE whole (id INT PRIMARY KEY, name VARCHAR(9), size ENUM('s', 'm', 'l'), price DECIMAL(9, 2), taken TIME, day DATE, ratio DOUBLE);
		INSERT INTO whole SELECT n, ELT(1 + n % 6, 'b', 'A', 'é', 'B', 'Zz', NULL), 1 + n % 3, (n * 37 % 23 - 11) * 9.5, SEC_TO_TIME((n * 7 % 11 - 5) * 99999),
			'2030-01-01' + INTERVAL n % 4 DAY, POW(-10, n % 9 * 4) FROM `+numbers(60)+";"+
		forEach(6, "CREATE TABLE part_# LIKE whole; INSERT INTO part_# SELECT * FROM whole WHERE id * 5 % 7 % 6 = #"), rules...)
	w := s.idle(Options{})
	for i, order := range orders {
		_, err := w.Backfill(t.Context(), rules[i].Name, BackfillOptions{})
		require.NoError(t, err)
		var want string
		require.NoError(t, s.fixture.db.DB.QueryRow("SELECT GROUP_CONCAT(id ORDER BY "+order+"\n, id) FROM whole").Scan(&want))
		assert.Equal(t, rules[i].Name+"="+want, s.cache(rules[i].Name), order)
	}
}

func TestVerifyReportsARowThatIsInTwoTables(t *testing.T) {
	tables := forEach(6, orderTable) + "INSERT INTO order_0 VALUES (6, 0, 'a'), (7, 0, 'leftover'); INSERT INTO order_1 VALUES (7, 0, 'b')"
	filtered := Rule{Name: "filtered", Tables: `@\.order_(?P<n>\d)`, Keys: []string{"f:{id}"}, Rebuild: Always, Type: String, Value: "note", Where: "id % 6 = {n}"}
	s := newSite(t, tables, orderRule(Cached), filtered)
	w := s.idle(Options{})
	s.plant("order:6")
	_, err := w.Backfill(t.Context(), "filtered", BackfillOptions{})
	require.NoError(t, err)
	assert.Equal(t, "f:6=a f:7=b", s.cache("f:*"))
	for rule, want := range map[string][]Finding{"order": {{"order", "order:6", Differs}, {"order", "order:7", Duplicate}}, "filtered": nil} {
		var found []Finding
		verdict, err := w.Verify(t.Context(), rule, VerifyOptions{Repair: true, Found: func(f Finding) { found = append(found, f) }})
		require.NoError(t, err)
		assert.ElementsMatch(t, want, found)
		assert.EqualValues(t, len(want)/2, verdict.Repaired)
	}
}

// twoServers has the table orders in two databases, which stand for servers. West is behind the proxy.
func twoServers(t *testing.T) (*site, *testenv.Proxy) {
	order, buyer := orderRule(Always), buyerRule()
	order.Tables, order.Table, buyer.Tables, buyer.Table = "", "orders", "", "orders"
	s := newSite(t, `CREATE DATABASE @_west; CREATE TABLE orders (id INT PRIMARY KEY, buyer INT, note VARCHAR(20)); CREATE TABLE @_west.orders LIKE orders;
		INSERT INTO orders VALUES (1, 7, 'a'), (3, 8, 'c')`, order, buyer)
	proxy := testenv.NewProxy(t, s.fixture.db.Config.Addr)
	s.servers[0].Name = "east"
	s.servers = append(s.servers, s.server("west", proxy.Addr, s.fixture.db.Name+"_west"))
	return s, proxy
}

func TestTheOtherServersGoOnWhileOneIsSilent(t *testing.T) {
	s, west := twoServers(t)
	s.exec("INSERT INTO @_west.orders VALUES (2, 7, 'b'), (4, 9, 'd')")
	s.run()
	require.Equal(t, "buyer:7=1,2 buyer:8=3 buyer:9=4 order:1=a order:2=b order:3=c order:4=d", s.cache("[bo]*"))

	west.Stall()
	silent, err := schema.Now(t.Context(), s.fixture.db.DB)
	require.NoError(t, err)
	s.exec("DELETE FROM orders WHERE id = 3; INSERT INTO @_west.orders VALUES (3, 8, 'moved'); INSERT INTO orders VALUES (5, 7, 'e')")
	testenv.Eventually(t, "east's changes flow, and no group is stored in part", func() bool {
		return s.cache("[bo]*") == "buyer:9=4 order:1=a order:2=b order:4=d order:5=e" && s.status(s.Worker, 0).StreamOf("east").After(silent)
	})
	assert.False(t, s.status(s.Worker, 0).Watermark.After(silent))

	west.Restore()
	s.catchUp()
	assert.Equal(t, "buyer:7=1,2,5 buyer:8=3 buyer:9=4 order:1=a order:2=b order:3=moved order:4=d order:5=e", s.cache("[bo]*"))
	assert.Zero(t, s.sweeps(0)+s.sweeps(1))
}

func TestAServerIsSweptForOnlyIfItBringsOrTakesRows(t *testing.T) {
	s, _ := twoServers(t)
	s.rules[0].Rebuild = Cached
	east, west := s.servers[0], s.servers[1]
	restart := func(meanwhile string, servers ...Server) {
		if s.stop != nil {
			s.stop()
		}
		s.plant("order:1", "order:3")
		s.exec(meanwhile)
		s.servers = servers
		s.run()
	}
	alone := east
	alone.Name, east.Original = "", true
	restart("DO 0", alone)
	restart("UPDATE orders SET note = 'new' WHERE id = 1", east)
	assert.Equal(t, "order:1=new order:3=old", s.cache("order:*"), "the list keeps the position")
	restart("DO 0", east, west)
	assert.Equal(t, "order:1=old order:3=old", s.cache("order:*"), "an empty server joins without a sweep")
	assert.Zero(t, s.sweeps(0)+s.sweeps(1))
	s.commit("INSERT INTO @_west.orders VALUES (2, 7, 'b')")
	require.Equal(t, "buyer:7=1,2 buyer:8=3", s.cache("buyer:*"))
	restart("DO 0", east)
	assert.Equal(t, "buyer:7=1 buyer:8=3 order:1=new order:3=c", s.cache("[bo]*"), "a server leaves")
	restart("DO 0", east, west)
	assert.Equal(t, "buyer:7=1,2 buyer:8=3 order:1=new order:3=c", s.cache("[bo]*"), "a server joins with rows")
}
