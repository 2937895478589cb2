//go:build !byaddress

package isolation_test

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestManyRulesShareTheirWork(t *testing.T) {
	t.Parallel()
	const rules, otherKeys, pages = 60, 20_000, 20
	r := rig.New(t, rig.Options{Schema: shop, Redis: testenv.StartRedis(t)})
	for i := range rules {
		r.Config.Rules += fmt.Sprintf("\n- {name: r%d, table: products, key: 'r%[1]d:{id}', recheck: 0s}", i)
	}
	r.Start(t)
	r.Settle(t)
	count := func(section, pattern string) int {
		n, err := strconv.Atoi(regexp.MustCompile(pattern + `(\d+)`).FindStringSubmatch(r.Redis.Info(t.Context(), section).Val())[1])
		require.NoError(t, err)
		return n
	}

	t.Run("an idle rule costs about two commands for each move of its watermark", func(t *testing.T) {
		const moves = 4
		commands, looks := -count("stats", "total_commands_processed:"), 0
		for range moves {
			watermark := func() string {
				looks++
				return r.Redis.HGet(t.Context(), "rebuilder:"+r.Name+":rule:r0", "watermark").Val()
			}
			last := watermark()
			testenv.Eventually(t, "the watermark to move", func() bool { return watermark() != last })
		}
		assert.Less(t, commands+count("stats", "total_commands_processed:")-looks, 5*rules*moves)
	})

	t.Run("sweeps share their walks", func(t *testing.T) {
		r.Plant(t, numbered("other:", otherKeys)...)
		var cached []string
		for i := range rules {
			cached = append(cached, numbered(fmt.Sprintf("r%d:", i), 3)...)
		}
		r.Plant(t, cached...)
		r.MySQL.Exec(t, "TRUNCATE products")
		r.CatchUp(t)
		r.Gone(t, cached...)
		// By itself, each rule would walk twice.
		assert.Less(t, count("commandstats", "cmdstat_scan:calls="), rules*2*pages/5)
	})
}

func TestAnEditThatLeavesKeysAndValuesTheSameSweepsNothing(t *testing.T) {
	t.Parallel()
	const before = `
- name: product
  table: products
  key: ["product:{id}"]
  where: v >= 0
  columns: [id, v]
  recheck: 0s
  depends_on:
    - {table: brands, keys: "SELECT product_id AS id FROM offers WHERE brand_id = {id}"}
    - {table: users, map: {id: id}}
- {name: copy, table: products, key: "copy:{id}", rebuild: cached, query: "SELECT id, v+1 FROM products", recheck: 0s}`
	r := rig.New(t, rig.Options{Schema: shop, Kafka: true, Rules: before})
	old := r.Start(t)
	r.Settle(t)
	r.Plant(t, "product:2", "copy:2", "page:1", "page:2")

	db := r.MySQL.Name
	r.Config.Rules = strings.NewReplacer(
		"v >= 0", "v  >=0 /* in stock */", "[id, v]", "[v, id]", `= {id}"`, `= {id};\n"`, "FROM offers", "FROM `"+db+"`.offers",
		"table: brands", "table: "+db+".brands", "table: products", "table: "+db+".products", " FROM products", "   FROM "+db+".products",
	).Replace(before)
	edited := r.Start(t)
	r.CatchUp(t) // The two agree.
	assert.NotContains(t, r.Run(t, "status").Stdout, "another version")
	old.Stop(t)

	r.Config.Rules = strings.Replace(r.Config.Rules, `["product:{id}"]`, `["page:{id}", "product:{id}"]`, 1)
	grown := r.Start(t)
	r.MySQL.Exec(t, "UPDATE products SET v = 1 WHERE id = 1")
	r.CatchUp(t, "copy")
	edited.Stop(t)
	r.CatchUp(t)
	r.Gone(t, "page:1") // whichever worker had the change
	r.Kept(t, "product:2", "copy:2", "page:2")
	r.NeverSwept(t)
	grown.Stop(t)

	// The text of an expression is the name of its field.
	r.Config.Rules = strings.NewReplacer("v+1", "v + 1", ">=0", ">=1").Replace(r.Config.Rules)
	r.Start(t)
	r.CatchUp(t)
	r.Gone(t, "product:2")
	r.Holds(t, "copy:2", `{"id":2,"v + 1":1}`)
}
