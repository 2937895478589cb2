// Package operate_test runs what an operator uses: status, explain, tail, the dry run, the status page and the monitoring files.
package operate_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/localserver"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	shop = `
		CREATE TABLE brands (id INT PRIMARY KEY, name VARCHAR(40));
		CREATE TABLE products (id INT PRIMARY KEY, brand_id INT, name VARCHAR(40), price DECIMAL(8, 2), views INT DEFAULT 0, KEY (brand_id));
		CREATE TABLE reviews (id INT PRIMARY KEY, product_id INT, stars INT, KEY (product_id));
		CREATE TABLE users (id INT PRIMARY KEY, email VARCHAR(40));
		INSERT INTO brands VALUES (1, 'Acme');
		INSERT INTO products (id, brand_id, name, price) VALUES (1, 1, 'kettle', 12.5), (2, 1, 'teapot', 30), (3, 1, 'mug', 4);
		INSERT INTO reviews VALUES (1, 1, 5), (2, 1, 3);
		INSERT INTO users VALUES (1, 'ann@example.com');`

	shopRules = `
- {name: user, table: users, key: "users::{id}", recheck: 0s}
- {name: product, table: products, key: "shop:product:{id}", columns: [id, name, price], rebuild: hot, hot_within: 1h, bloom: true, recheck: 0s}
- {name: reviews, table: reviews, key: "shop:reviews:{product_id}", rebuild: always, type: zset, member: id, score: stars, recheck: 0s}
- name: page
  table: products
  key: shop:page:{id}
  rebuild: cached
  recheck: 0s
  query: SELECT p.id, p.name, b.name AS brand FROM products p JOIN brands b ON b.id = p.brand_id
  depends_on: [{table: brands, keys: "SELECT id FROM products WHERE brand_id = {id}"}]`
)

// object is a JSON object. The tests name its fields themselves, since those names are a promise.
type object map[string]any

func parse(t *testing.T, text string) (o object) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &o), text)
	return o
}

// row returns the element of a list whose field has this value, or nil.
func (o object) row(list, field, value string) object {
	elements, _ := o[list].([]any)
	for _, element := range elements {
		if row := element.(map[string]any); row[field] == value {
			return row
		}
	}
	return nil
}

// jsonLines picks the reports out of a process's output, which also has its log.
func jsonLines(t *testing.T, p *rig.Process) (all []object) {
	t.Helper()
	for line := range strings.Lines(p.Log(t)) {
		if strings.HasPrefix(line, "{") && strings.HasSuffix(line, "\n") {
			all = append(all, parse(t, line))
		}
	}
	return all
}

func locate(t *testing.T, program string) string {
	t.Helper()
	path, err := localserver.Locate(program)
	require.NoError(t, err)
	return path
}
