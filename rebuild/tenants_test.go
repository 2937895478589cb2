package rebuild

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/bloomsync"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestATenantsSweepFindsKeysThatHaveNoColumn(t *testing.T) {
	s := newSite(t, tenant("acme")+tenant("globex"), Rule{Name: "home", Tables: `@_(?P<tenant>\w+)\.users`, Keys: []string{"home:{tenant}", "homes"}}).run()
	s.plant("home:acme", "home:globex", "homes")
	s.commit("TRUNCATE @_acme.users")
	assert.Equal(t, "home:globex=old", s.cache("home*"))
}

func TestAnEmptyTableThatGivesKeysJoinsWithASweep(t *testing.T) {
	const users = `@\.users_(?P<tenant>\w+)`
	s := newSite(t, "CREATE TABLE plans (id INT PRIMARY KEY); INSERT INTO plans VALUES (1); CREATE TABLE users_a (id INT PRIMARY KEY, plan INT)",
		Rule{
			Name: "plan", Tables: users, Keys: []string{"t:{tenant}:plan:{plan}"}, Rebuild: Cached, Type: String, Value: "n", Bloom: &Bloom{},
			Query:     "SELECT p.id AS plan, COUNT(u.id) AS n FROM plans p LEFT JOIN {table} u ON u.plan = p.id GROUP BY p.id",
			DependsOn: []Dependency{{Table: "plans", Map: map[string]string{"plan": "id"}}},
		},
		Rule{Name: "count", Tables: users, Keys: []string{"count:{tenant}"}, Rebuild: Always, Type: String, Value: "total", Query: "SELECT COUNT(*) AS total FROM {table}"},
	).run()
	testenv.Eventually(t, "the filter answers", func() bool { return s.filterSays("plan", "t:a:plan:1") == bloomsync.Maybe })
	s.commit("CREATE TABLE users_b LIKE users_a")
	assert.NotEqual(t, bloomsync.Absent, s.filterSays("plan", "t:b:plan:1"))
	assert.Equal(t, "count:a=0 count:b=0", s.cache("count:*"))
}

func TestAGroupThatADependencyHasCannotBeMapped(t *testing.T) {
	s := newSite(t, "CREATE TABLE users_0 (id INT PRIMARY KEY); CREATE TABLE follows_0 (user INT, home VARCHAR(3))", Rule{
		Name: "user", Tables: `@\.users_(?P<n>\d)`, Keys: []string{"u:{n}:{id}"},
		DependsOn: []Dependency{{Tables: `@\.follows_(?P<n>\d)`, Map: map[string]string{"id": "user", "n": "home"}}},
	})
	_, err := s.compile()
	assert.ErrorContains(t, err, "give that group another name")
}

func TestAMistakeWithAPatternNamesItsCause(t *testing.T) {
	for want, rule := range map[string]Rule{
		"write tables in place of table": {Table: `order_\d+`, Keys: []string{"o:{id}"}},
		"name a group: (?P<shard>...)":   {Tables: `@\.order_(\d+)`, Keys: []string{"o:{shard}:{id}"}},
		"only {table}, {database}, {n}":  {Tables: `@\.order_(?P<n>\d+)`, Keys: []string{"o:{id}"}, Rebuild: Cached, Query: "SELECT id FROM {tabel}"},
	} {
		t.Run(want, func(t *testing.T) {
			rule.Name = "order"
			_, err := newSite(t, forEach(1, orderTable), rule).compile()
			assert.ErrorContains(t, err, want)
		})
	}
}
