//go:build !byaddress

package isolation_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// grantOnly leaves the account with SELECT on some tables, each written as "table" or "(columns) table".
func grantOnly(t *testing.T, r *rig.Rig, tables ...string) {
	r.MySQL.Exec(t, fmt.Sprintf("REVOKE SELECT ON %s.* FROM %s", r.MySQL.Name, r.Name))
	grant(t, r, tables...)
}

func grant(t *testing.T, r *rig.Rig, tables ...string) {
	for _, table := range tables {
		at := strings.LastIndex(table, " ") + 1
		r.MySQL.Exec(t, fmt.Sprintf("GRANT SELECT %s ON %s TO %s", table[:at], table[at:], r.Name))
	}
}

const (
	cascading = "ALTER TABLE products ADD FOREIGN KEY (id) REFERENCES brands (id) ON DELETE CASCADE"
	twoBrands = shop + "DELETE FROM products WHERE id = 3;"
)

func TestOnAServerThatDoesNotLogCascades(t *testing.T) {
	t.Parallel()
	version := testenv.MySQLVersion()
	if version == "9" { // which logs them
		version = "8.4"
	}
	server := testenv.StartMySQL(t, testenv.MySQLOptions{Version: version})
	deploy := func(t *testing.T, schema string, kafka bool) *rig.Rig {
		t.Parallel()
		return rig.New(t, rig.Options{MySQL: server.Database(t), Schema: schema, Kafka: kafka, Rules: other + filtered})
	}

	t.Run("a parent that is missing is no trouble", func(t *testing.T) {
		r := deploy(t, twoBrands+cascading, false)
		service := r.Start(t)
		r.Settle(t)
		r.MySQL.Exec(t, "SET foreign_key_checks = 0; DROP TABLE brands; SET foreign_key_checks = 1")
		othersGoOn(t, r)
		service.Stop(t)
		r.Start(t)
		r.CatchUp(t)
		r.Plant(t, "product:1", "product:2")
		r.MySQL.Exec(t, "CREATE TABLE brands (id INT PRIMARY KEY); INSERT INTO brands VALUES (1), (2); DELETE FROM brands WHERE id = 1")
		r.CatchUp(t)
		r.Gone(t, "product:1")
		r.Kept(t, "product:2")
	})

	for name, atStart := range map[string]bool{"a parent that may not be read, from the start": true, "a parent that may not be read, added later": false} {
		t.Run(name, func(t *testing.T) {
			r := deploy(t, twoBrands, atStart)
			if grantOnly(t, r, "users", "products"); atStart {
				r.MySQL.Exec(t, cascading)
			}
			service := r.Start(t)
			if r.CatchUp(t, "user"); !atStart {
				r.Settle(t)
				r.Start(t) // A standby never hears of the foreign key, and must not answer the catch-up without it.
				r.MySQL.Exec(t, cascading)
			}
			isSetAside(t, r, service, "brands, which this user may not read", "grant SELECT")
			doctor := r.Run(t, "doctor")
			assert.Equal(t, 1, doctor.Code)
			assert.Contains(t, doctor.Stdout, "grant SELECT")

			r.Plant(t, "product:1", "product:2")
			r.MySQL.Exec(t, "DELETE FROM brands WHERE id = 1; UPDATE products SET v = 1 WHERE id = 2")
			r.Await(t, "product:2", rig.Missing)
			r.NeverSwept(t)
			grant(t, r, "brands")
			rejoins(t, r, service)
			r.Gone(t, "product:1")
		})
	}

	t.Run("a grant of some columns is refused", func(t *testing.T) { refusesColumnGrant(t, deploy(t, shop, false)) })

	t.Run("cascades that wait share a pass", func(t *testing.T) {
		const parents, orders = 40, 2000
		r := deploy(t, `CREATE TABLE users (id INT PRIMARY KEY); INSERT INTO users SELECT n FROM `+counting(parents)+`;
			CREATE TABLE orders (id INT PRIMARY KEY, user INT, FOREIGN KEY (user) REFERENCES users (id) ON DELETE CASCADE);
			INSERT INTO orders SELECT n, 1 + (n - 1) DIV 50 FROM `+counting(orders), false)
		r.Config.Rules = `- {name: order, table: orders, key: "order:{id}", recheck: 0s}`
		service := r.Start(t)
		r.Settle(t)
		service.Stop(t)
		keys := numbered("order:", orders)
		r.Plant(t, keys...)
		for id := range parents / 2 {
			r.MySQL.Exec(t, "DELETE FROM users WHERE id = ?", id+1)
		}
		service = r.Start(t)
		r.Settle(t)
		r.Gone(t, keys[:orders/2]...)
		r.Kept(t, keys[orders/2:]...)
		assert.Less(t, service.Metric(t, "rebuilder_jobs_total", `kind="cleanup"`), float64(parents/4))
	})
}

func refusesColumnGrant(t *testing.T, r *rig.Rig) {
	r.Config.Rules = other
	grantOnly(t, r, "(id) users")
	result := r.Run(t, "run")
	assert.Equal(t, 2, result.Code)
	assert.Contains(t, result.Stderr, "GRANT SELECT ON")
}

func TestAGrantOfSomeColumnsIsRefused(t *testing.T) {
	t.Parallel()
	refusesColumnGrant(t, rig.New(t, rig.Options{Schema: shop}))
}

func TestAGrantThatIsTakenFromALookupSweepsNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Options{Schema: shop, Rules: other + lookingUp})
	grantOnly(t, r, "users", "products", "brands", "offers")
	service := r.Start(t)
	r.Settle(t)
	r.Plant(t, "product:1", "product:2")
	r.MySQL.Exec(t, "REVOKE SELECT ON offers FROM "+r.Name+"; UPDATE brands SET v = 1 WHERE id = 1")
	isSetAside(t, r, service, "offers", "grant SELECT")
	grant(t, r, "offers")
	rejoins(t, r, service)
	r.Gone(t, "product:1")
	r.Kept(t, "product:2")
	r.NeverSwept(t)
}

// withoutPrefix returns a deployment whose Redis user may not touch the products' keys until allow is called.
func withoutPrefix(t *testing.T, db *testenv.Database) (r *rig.Rig, allow func()) {
	redis := testenv.StartRedis(t)
	setUser := func(rules ...any) {
		require.NoError(t, redis.Client.Do(t.Context(), append([]any{"ACL", "SETUSER", "rebuilder"}, rules...)...).Err())
	}
	setUser("on", ">"+rig.Password, "+@all", "~rebuilder:*", "~mutex:key:*", "~user:*")
	r = rig.New(t, rig.Options{MySQL: db, Redis: redis, Schema: shop, Rules: other + filtered})
	r.Config.Redis["url"] = "redis://rebuilder:" + rig.Password + "@" + redis.Addr
	return r, func() { setUser("~product:*") }
}

func TestAPrefixThatTheRedisUserLacksStopsOnlyItsRule(t *testing.T) {
	t.Parallel()
	r, allow := withoutPrefix(t, nil)
	service := r.Start(t)
	r.Settle(t)
	r.Plant(t, "product:1", "product:2")
	r.MySQL.Exec(t, "UPDATE products SET v = 1 WHERE id = 1")
	isSetAside(t, r, service, "Redis does not let this user", "key pattern")
	assert.NotContains(t, service.Log(t), "product:1")
	allow()
	rejoins(t, r, service)
	r.Gone(t, "product:1")
	r.Kept(t, "product:2")
}

func TestARuleWhoseChangesAreGoneWhenItRejoinsIsSwept(t *testing.T) {
	t.Parallel()
	r, allow := withoutPrefix(t, testenv.StartMySQL(t, testenv.MySQLOptions{}).Database(t))
	service := r.Start(t)
	r.Settle(t)
	r.Plant(t, "product:1")
	r.MySQL.Exec(t, "UPDATE products SET v = 1 WHERE id = 1")
	isSetAside(t, r, service, "Redis does not let this user", "key pattern")
	r.MySQL.Exec(t, "FLUSH BINARY LOGS")
	othersGoOn(t, r)
	testenv.Eventually(t, "the binlog to be purged", func() bool {
		r.MySQL.Exec(t, "PURGE BINARY LOGS BEFORE NOW() + INTERVAL 1 DAY")
		var files int
		rows, err := r.MySQL.DB.Query("SHOW BINARY LOGS")
		require.NoError(t, err)
		defer rows.Close()
		for rows.Next() {
			files++
		}
		return files == 1 && rows.Err() == nil
	})
	allow()
	rejoins(t, r, service)
	r.Gone(t, "product:1")
	assert.NotZero(t, r.State(t, "product").Jobs[state.Sweep].DoneAt)
	r.NeverSwept(t, "user")
}
