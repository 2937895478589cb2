//go:build !byaddress

package chaos_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// catalog adds tables to a shop that have nothing to do with its entries. So their trouble must stay their own.
// They are on the first server. Nothing writes to links.offers, so a lock on it holds up only rebuilder.
type catalog struct {
	shop
	server *mysql
}

const (
	products, brands, partsOfAProduct = 40, 8, 3

	// slowLock, while a session has it, makes each row of a lookup take three seconds.
	slowLock = "'slow'"
	// isFast names a column, or MySQL would look at the lock only once for each query.
	isFast = "IS_FREE_LOCK(CONCAT(" + slowLock + ", LEFT(product_id, 0)))"
	// SOURCE stands for the first server.
	catalogRules = `
- {name: part, SOURCE table: parts, key: "part:{id}", rebuild: always, type: string, value: v, ttl: none, recheck: 0s}
- {name: kit, SOURCE table: parts, key: "kit:{product_id}", rebuild: always, type: hash, member: id, value: v, ttl: none, recheck: 0s}
- {name: sku, SOURCE table: products, key: "sku:{sku|lower}", rebuild: always, columns: [v], bloom: true, ttl: none, recheck: 0s}
- {name: product, SOURCE table: products, key: "product:{id}", rebuild: always, type: string, value: v, ttl: none, recheck: 0s,
   query: "SELECT p.id, CONCAT_WS(' ', p.v, b.v, c.v) AS v FROM ` + productJoin + `",
   depends_on: [
     {table: brands, keys: "SELECT product_id AS id FROM links.offers WHERE brand_id = {id} AND (` + isFast + ` OR SLEEP(3) >= 0)"},
     {table: prices, map: {id: product_id}}, {table: links.offers, map: {id: product_id}}]}`
	productJoin = "products p JOIN prices c ON c.product_id = p.id JOIN links.offers o ON o.product_id = p.id JOIN brands b ON b.id = o.brand_id"
)

func catalogRuleNames() []string { return []string{"part", "kit", "sku", "product"} }

func (w *world) hasCatalog() bool { return len(w.layout.mysqls) > 0 }

// withCatalog makes the tables. It needs a server that no other test uses.
func (w *world) withCatalog(s shop) catalog {
	w.MySQL.Exec(w.t, fmt.Sprintf(`
		CREATE TABLE brands (id INT PRIMARY KEY, v INT NOT NULL); INSERT INTO brands SELECT n, 0 FROM %[1]s numbers;
		CREATE TABLE products (id INT PRIMARY KEY, sku VARCHAR(20) NOT NULL, v INT NOT NULL, KEY (sku));
		INSERT INTO products SELECT n, CONCAT('AB-', n), 0 FROM %[2]s numbers;
		CREATE TABLE prices (product_id INT PRIMARY KEY, v INT NOT NULL); INSERT INTO prices SELECT id, 0 FROM products;
		CREATE TABLE parts (id INT PRIMARY KEY, product_id INT NOT NULL, v INT NOT NULL, FOREIGN KEY (product_id) REFERENCES products (id) ON DELETE CASCADE);
		%[3]s;
		CREATE DATABASE links; CREATE TABLE links.offers (product_id INT PRIMARY KEY, brand_id INT NOT NULL, KEY (brand_id));
		GRANT SELECT ON links.offers TO %[4]s; INSERT INTO links.offers SELECT id, id %% %[5]d FROM products`,
		testenv.Numbers(brands), testenv.Numbers(products), addParts("TRUE", 0), w.Name, brands))
	return catalog{s, w.mysqls[0]}
}

func addParts(ofProducts string, value int) string {
	return fmt.Sprintf("INSERT IGNORE INTO parts SELECT id * %d + n, id, %d FROM products, %s numbers WHERE %s",
		partsOfAProduct, value, testenv.Numbers(partsOfAProduct), ofProducts)
}

func (c catalog) rules() string {
	return c.shop.rules() + c.server.asSourceOf(catalogRules)
}

func (c catalog) truths() []rig.Truth {
	return append(c.shop.truths(),
		rig.Truth{Pattern: "part:*", Query: "SELECT CONCAT('part:', id), v FROM parts", Complete: true},
		rig.Truth{Pattern: "kit:*", Type: "hash", Query: "SELECT CONCAT('kit:', product_id), id, v FROM parts", Complete: true},
		rig.Truth{Pattern: "sku:*", Query: `SELECT CONCAT('sku:', LOWER(sku)), CONCAT('{"v":', v, '}') FROM products`, Complete: true},
		rig.Truth{Pattern: "product:*", Query: "SELECT CONCAT('product:', p.id), CONCAT_WS(' ', p.v, b.v, c.v) FROM " + productJoin, Complete: true})
}

// changeCatalog writes to the catalog whenever the application is not on hold. Like that, it shrugs off errors.
func (w *world) changeCatalog(seed uint64) {
	random, value := rand.New(rand.NewPCG(seed, 2)), 0
	w.every(250*time.Millisecond, func(ctx context.Context) {
		if w.app.working.TryRLock() {
			defer w.app.working.RUnlock()
			value += 1000 // Faults add less.
			_ = w.mysqls[0].exec(ctx, catalogWrite(random, value))
		}
	})
}

func catalogWrite(random *rand.Rand, value int) string {
	id := random.IntN(products)
	restock := fmt.Sprintf("INSERT IGNORE INTO products VALUES (%d, 'AB-%[1]d', %d); %s", id, value, addParts(fmt.Sprint("id = ", id), value))
	writes := []string{
		restock, restock, restock,
		fmt.Sprintf("DELETE FROM products WHERE id = %d", id),
		fmt.Sprintf("UPDATE products SET v = %d WHERE id = %d", value, id),
		fmt.Sprintf("UPDATE products SET sku = 'Cd-%d' WHERE id = %d", value, id),
		fmt.Sprintf("UPDATE brands SET v = %d WHERE id = %d", value, id%brands),
		fmt.Sprintf("UPDATE prices SET v = %d WHERE product_id = %d", value, id),
		fmt.Sprintf("UPDATE parts SET v = %d WHERE id = %d", value, random.IntN(products*partsOfAProduct)),
	}
	return writes[random.IntN(len(writes))]
}

// every repeats a step until the test ends.
func (w *world) every(pause time.Duration, step func(context.Context)) {
	var running sync.WaitGroup
	running.Go(func() {
		for ctx := w.t.Context(); ctx.Err() == nil; time.Sleep(pause) {
			step(ctx)
		}
	})
	w.t.Cleanup(running.Wait)
}
