//go:build !byaddress

// Package isolation_test has the cases in which the trouble of one rule, table or Redis master could stop the others,
// and those in which a small event could cause much work.
package isolation_test

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	shop = `
		CREATE TABLE users (id INT PRIMARY KEY, v INT NOT NULL);
		CREATE TABLE brands (id INT PRIMARY KEY, v INT NOT NULL);
		INSERT INTO users VALUES (1, 0); INSERT INTO brands VALUES (1, 0), (2, 0);
		CREATE TABLE offers (brand_id INT, product_id INT, KEY (brand_id));
		INSERT INTO offers VALUES (1, 1), (2, 2);` + products
	products = `
		CREATE TABLE products (id INT PRIMARY KEY, v INT NOT NULL);
		INSERT INTO products VALUES (1, 0), (2, 0), (3, 0);`

	// other has nothing to do with any trouble.
	other = `
- {name: user, table: users, key: "user:{id}", recheck: 0s}`
	filtered = `
- {name: product, table: products, key: "product:{id}", where: "v >= 0", recheck: 0s}`
	lookingUp = `
- name: product
  table: products
  key: "product:{id}"
  recheck: 0s
  depends_on: [{table: brands, keys: "SELECT product_id AS id FROM offers WHERE brand_id = {id}"}]`
)

// othersGoOn checks that the other rule's key goes, and that its watermark moves.
func othersGoOn(t *testing.T, r *rig.Rig) {
	t.Helper()
	r.Plant(t, "user:1")
	r.MySQL.Exec(t, "UPDATE users SET v = v + 1")
	r.CatchUp(t, "user")
	r.Gone(t, "user:1")
	r.NeverSwept(t, "user")
}

// isSetAside checks that the rule "product" is, that its watermark stays, and that all say why.
func isSetAside(t *testing.T, r *rig.Rig, worker *rig.Process, cause, fix string) {
	t.Helper()
	testenv.Eventually(t, "the rule to be set aside because "+cause, func() bool {
		trouble, aside := r.State(t, "product").Aside()
		return aside && strings.Contains(trouble.Problem, cause)
	})
	before := r.Now(t)
	othersGoOn(t, r)
	assert.False(t, r.State(t, "product").Watermark.After(before), "the watermark has moved")
	status := r.Run(t, "status", "--json")
	assert.Equal(t, 1, status.Code)
	assert.Contains(t, status.Stdout, cause)
	assert.Contains(t, strings.ToLower(status.Stdout), strings.ToLower(fix))
	worker.AwaitMetric(t, 1, "rebuilder_rule_aside", `rule="product"`)
}

// rejoins checks that all rules are up to date again, with no operator.
func rejoins(t *testing.T, r *rig.Rig, worker *rig.Process) {
	t.Helper()
	r.CatchUp(t)
	worker.AwaitMetric(t, 0, "rebuilder_rule_aside")
}

// session runs statements on a connection that keeps its locks until end is called.
func session(t *testing.T, r *rig.Rig, statements string) (end func()) {
	t.Helper()
	conn, err := r.MySQL.DB.Conn(t.Context())
	require.NoError(t, err)
	end = sync.OnceFunc(func() {
		_, err := conn.ExecContext(context.WithoutCancel(t.Context()), "COMMIT; UNLOCK TABLES")
		assert.NoError(t, err)
		assert.NoError(t, conn.Close())
	})
	t.Cleanup(end)
	_, err = conn.ExecContext(t.Context(), statements)
	require.NoError(t, err)
	return end
}

func numbered(prefix string, count int) (keys []string) {
	for i := range count {
		keys = append(keys, prefix+strconv.Itoa(i+1))
	}
	return keys
}

// counting is a table expression whose column n runs from 1 to count.
func counting(count int) string {
	const digits = "(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"
	sum, from := "1", "(SELECT 1) one"
	for scale := 1; scale < count; scale *= 10 {
		name := "t" + strconv.Itoa(scale)
		sum, from = sum+" + "+name[1:]+" * "+name+".d", from+", "+digits+" "+name
	}
	return "(SELECT " + sum + " AS n FROM " + from + " HAVING n <= " + strconv.Itoa(count) + ") numbers"
}
