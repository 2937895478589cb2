//go:build long && !byaddress

package isolation_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
)

// The rechecks are not due within the test, so a stream that waited for their room would never go on.
func TestRechecksThatFillTheMemoryHoldUpNoOtherRule(t *testing.T) {
	t.Parallel()
	const rows = 800_000
	r := rig.New(t, rig.Options{Schema: shop + "INSERT INTO products SELECT n + 3, 0 FROM " + counting(rows), Rules: other + `
- {name: product, table: products, key: "product:{id}", rebuild: cached, recheck: 1h}`})
	service := r.Start(t)
	r.Settle(t)
	r.Plant(t, "product:800000")
	r.MySQL.Exec(t, "UPDATE products SET v = 1")
	othersGoOn(t, r)
	r.CatchUp(t)
	r.Holds(t, "product:800000", `{"id":800000,"v":1}`)
	assert.Less(t, service.Metric(t, "rebuilder_recheck_keys"), float64(rows/2))
}
