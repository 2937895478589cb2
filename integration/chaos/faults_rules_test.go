//go:build !byaddress

package chaos_test

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/keyspace"
)

// troubleFaults concern one rule of the catalog. They strike before any other, and check that the other rules go on.
func (w *world) troubleFaults() []fault {
	// A process that starts without Redis cannot tell that a rule which lacks its table has run before, and refuses it.
	servers := []target{ofMySQL, ofRedis}
	var unseen []string
	if w.layout.debezium { // Its messages may lack a DROP, so a table that can no longer be seen counts as dropped.
		unseen = []string{"product"}
	}
	faults := []fault{
		{name: "a lookup's table is locked", spares: []target{ofMySQL}, strike: func(w *world) func() {
			return w.holdUpLookups(w.session("LOCK TABLES links.offers WRITE", "UNLOCK TABLES"))
		}},
		{name: "a lookup is slow", spares: []target{ofMySQL}, strike: func(w *world) func() {
			return w.holdUpLookups(w.session("DO GET_LOCK("+slowLock+", 60)", "DO RELEASE_LOCK("+slowLock+")"))
		}},
		{name: "a lookup's grant is revoked", spares: servers, sweeps: unseen, strike: func(w *world) func() {
			return w.holdUpLookups(w.alterUntil("REVOKE SELECT ON links.offers FROM "+w.Name, "GRANT SELECT ON links.offers TO "+w.Name))
		}},
		{name: "a rule's table is missing", spares: servers, sweeps: []string{"product"}, strike: func(w *world) func() {
			defer w.othersGoOn("product")
			return w.alterUntil("RENAME TABLE links.offers TO links.away", "RENAME TABLE links.away TO links.offers")
		}},
		{name: "a rule's column is missing", spares: servers, sweeps: []string{"product"}, strike: func(w *world) func() {
			defer w.othersGoOn("product")
			return w.alterUntil("ALTER TABLE links.offers CHANGE product_id item INT NOT NULL", "ALTER TABLE links.offers CHANGE item product_id INT NOT NULL")
		}},
	}
	if w.redises.hidden == nil {
		faults = append(faults, fault{name: "the Redis user lacks a rule's keys", spares: []target{ofRedis}, strike: denyKeys})
	}
	for i := range faults {
		faults[i].target, faults[i].longest = ofRules, 2*briefly
	}
	return faults
}

// othersGoOn waits for the watermarks of all rules but some to pass the present.
func (w *world) othersGoOn(troubled ...string) {
	w.CatchUp(w.t, slices.DeleteFunc(w.Config.RuleNames(w.t), func(rule string) bool { return slices.Contains(troubled, rule) })...)
}

// onlyOthersPass makes a change that a rule cannot apply. Its watermark must stay before that, while the others pass it.
func (w *world) onlyOthersPass(troubled, change string) {
	w.MySQL.Exec(w.t, change)
	changed := w.Now(w.t)
	w.othersGoOn(troubled)
	assert.False(w.t, w.State(w.t, troubled).Watermark.After(changed), "the watermark of %s has passed a change that it cannot have applied", troubled)
}

func (w *world) holdUpLookups(heal func()) func() {
	w.onlyOthersPass("product", "UPDATE brands SET v = v + 1 WHERE id = 0")
	return heal
}

// session runs a statement where rebuilder's queries go, and keeps the connection for the one that undoes it.
func (w *world) session(do, undo string) (heal func()) {
	conn, err := w.mysqls[0].followed().DB.Conn(w.t.Context())
	require.NoError(w.t, err)
	w.t.Cleanup(func() { _ = conn.Close() })
	_, err = conn.ExecContext(w.t.Context(), do)
	require.NoError(w.t, err)
	return func() {
		_, err := conn.ExecContext(context.WithoutCancel(w.t.Context()), undo)
		require.NoError(w.t, err)
		require.NoError(w.t, conn.Close())
	}
}

func (w *world) alterUntil(do, undo string) (heal func()) {
	w.MySQL.Exec(w.t, do)
	return func() { w.MySQL.Exec(w.t, undo) }
}

// denyKeys takes one pattern from the user. The denials that follow are the only ones that the test allows.
func denyKeys(w *world) func() {
	const pattern = "~sku:*"
	w.redises.checkNothingDenied(w.t)
	for _, node := range w.redises.nodes {
		users, err := node.Client.ACLList(w.t.Context()).Result()
		require.NoError(w.t, err)
		command := []any{"ACL", "SETUSER", "rebuilder", "resetkeys"}
		for right := range strings.FieldsSeq(users[slices.IndexFunc(users, func(u string) bool { return strings.HasPrefix(u, "user rebuilder ") })]) {
			if strings.HasPrefix(right, "~") && right != pattern {
				command = append(command, right)
			}
		}
		do(w.t, node, command...)
	}
	w.onlyOthersPass("sku", "UPDATE products SET v = v + 1")
	return func() {
		for _, node := range w.redises.nodes {
			do(w.t, node, "ACL", "SETUSER", "rebuilder", pattern)
			do(w.t, node, "ACL", "LOG", "RESET")
		}
	}
}

// catalogFaults are statements that may or may not call for a sweep. They are over once they have struck.
func (w *world) catalogFaults() []fault {
	run := func(name string, sweeps []string, statements string) fault {
		return fault{name: name, target: ofTables, longest: briefly, ridden: true, sweeps: sweeps, strike: func(w *world) func() {
			w.MySQL.Exec(w.t, statements)
			return func() {}
		}}
	}
	faults := []fault{
		run("an index comes and goes", nil, "CREATE INDEX by_v ON products (v); DROP INDEX by_v ON products"),
		run("a table is truncated", []string{"part", "kit"}, "TRUNCATE parts;"+addParts("id % 2", -1)),
	}
	if w.producer == nil { // Debezium does not send it.
		// An account that cannot see triggers must take it that the table has some.
		faults = append(faults, run("a write is logged as a statement", w.Config.RuleNames(w.t),
			"SET binlog_format = STATEMENT; UPDATE prices SET v = v + 1; SET binlog_format = ROW"))
	}
	return faults
}

// loseRuleState removes what an eviction might, and leaves the rule's keys.
func loseRuleState(rule string) fault {
	return fault{name: "the state of " + rule + " is lost", longest: time.Second, sweeps: []string{rule}, strike: func(w *world) func() {
		require.NoError(w.t, w.Redis.Unlink(w.t.Context(), keyspace.RuleState(w.Name, rule)).Err())
		return func() {}
	}}
}
