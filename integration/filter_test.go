package integration_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestAFilterHasEveryKeyThatTheRuleCanGive(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Options{Schema: items + `
		CREATE TABLE archive (id INT PRIMARY KEY, v INT); INSERT INTO archive VALUES (11, 0);
		CREATE TABLE drafts (id INT PRIMARY KEY, v INT); INSERT INTO drafts VALUES (21, 0);
		CREATE TABLE tickets (id INT(4) ZEROFILL PRIMARY KEY); INSERT INTO tickets VALUES (1)`,
		Rules: `
- {name: ticket, table: tickets, key: "ticket:{id}", bloom: true}
- name: item
  table: items
  key: "item:{id}"
  bloom: true
  query: SELECT id, v FROM items UNION ALL SELECT id, v FROM archive UNION ALL SELECT id, v FROM drafts
  depends_on: [{table: archive, map: {id: id}}, {table: drafts, keys: "SELECT id FROM drafts WHERE id = {id}"}]`})
	r.Start(t)
	check := func(rule, keys string) string {
		return r.RunWithInput(t, strings.ReplaceAll(keys, " ", "\n"), "bloom", "check", rule).Stdout
	}
	for _, rule := range []string{"item", "ticket"} {
		testenv.Eventually(t, "the filter to answer", func() bool { return strings.Contains(check(rule, rule+":999"), "absent") })
	}
	r.MySQL.Exec(t, "INSERT INTO archive VALUES (12, 0); INSERT INTO drafts VALUES (22, 0); INSERT INTO tickets VALUES (2)")
	r.CatchUp(t)
	answers := check("item", "item:1 item:11 item:12 item:21 item:22") + check("ticket", "ticket:1 ticket:0001 ticket:2 ticket:0002")
	assert.Equal(t, 9, strings.Count(answers, "maybe"), answers)
}
