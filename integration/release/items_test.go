//go:build release

package release_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// itemRules have one of each kind of setting, since a version that read one differently would sweep its rule.
// Without a recheck, all that a change does is done once the watermark has passed it.
const itemRules = `
- {name: item, table: items, key: "item:{id}", recheck: 0s}
- {name: copy, table: items, key: "copy:{id}", rebuild: always, type: string, value: v, bloom: {capacity: 100000}, recheck: 0s}
- {name: doc, table: items, key: "doc:{code|lower}", rebuild: always, columns: [id, v], where: v >= 0, ttl: 1d, recheck: 0s}
- {name: row, table: items, key: "row:{id}", rebuild: hot, hot_within: 1h, type: hash, recheck: 0s}
- {name: rank, table: items, key: "rank:{shelf}", rebuild: always, type: zset, member: id, score: v, recheck: 0s}
- {name: order, table: items, key: "order:{shelf}", rebuild: always, type: list, member: id, order_by: id DESC, recheck: 0s}
- {name: part, table: items, key: "part:{shelf}", rebuild: cached, type: set, member: id, split: 4, recheck: 0s}`

const seededItems = 40

var itemSchema = fmt.Sprintf(`
	CREATE TABLE items (id INT PRIMARY KEY, code VARCHAR(20) NOT NULL UNIQUE, shelf INT NOT NULL, v INT NOT NULL, KEY (shelf));
	INSERT INTO items SELECT n, CONCAT('É', n), n %% 4, 0 FROM %s;`, numbers(seededItems))

func insertItem(id int) string {
	return fmt.Sprintf("INSERT INTO items VALUES (%[1]d, 'É%[1]d', %[1]d %% 4, 0);", id)
}

// compareItems checks the rules that keep every key against MySQL.
func compareItems(t *testing.T, r *rig.Rig) {
	t.Helper()
	assert.Positive(t, r.Compare(t,
		rig.Truth{Pattern: "copy:*", Complete: true, Query: "SELECT CONCAT('copy:', id), v FROM items"},
		rig.Truth{Pattern: "doc:*", Complete: true, Query: `SELECT CONCAT('doc:', LOWER(code)), CONCAT('{"id":', id, ',"v":', v, '}') FROM items`},
		rig.Truth{Pattern: "rank:*", Complete: true, Type: "zset", Query: "SELECT CONCAT('rank:', shelf), id, v FROM items"},
		rig.Truth{Pattern: "order:*", Complete: true, Type: "list", Query: "SELECT CONCAT('order:', shelf), id FROM items ORDER BY id DESC"},
	))
}

// stored reads a rule's hash as it is, so that neither version's code interprets it.
func stored(t *testing.T, r *rig.Rig, rule string) map[string]string {
	t.Helper()
	fields, err := r.Redis.HGetAll(t.Context(), "rebuilder:"+r.Name+":rule:"+rule).Result()
	require.NoError(t, err)
	return fields
}

// history returns each rule's version, its age and the start of its last jobs. It changes if a rule
// is taken for a new or changed one, or is swept, replayed or filled anew.
func history(t *testing.T, r *rig.Rig) map[string]map[string]string {
	t.Helper()
	rules := map[string]map[string]string{}
	for _, rule := range r.Config.RuleNames(t) {
		fields := stored(t, r, rule)
		maps.DeleteFunc(fields, func(name, _ string) bool {
			switch name {
			case "v", "values", "identity", "rebuilds", "registered", "born":
				return false
			case "retry:begun_at": // Any slow load asks for a retry.
				return true
			}
			return !strings.HasSuffix(name, ":begun_at")
		})
		require.Contains(t, fields, "born", rule)
		rules[rule] = fields
	}
	return rules
}

// firstRule decodes what a command's report says of its first rule.
func firstRule[T any](t *testing.T, r *rig.Rig, args ...string) T {
	t.Helper()
	result := r.Run(t, append(args, "--json")...)
	require.Zero(t, result.Code, "%s%s", result.Stdout, result.Stderr)
	var report struct{ Rules []T }
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &report))
	require.NotEmpty(t, report.Rules)
	return report.Rules[0]
}

// awaitFilter waits until a rule's filter answers and no other is being built, and returns its generation.
func awaitFilter(t *testing.T, r *rig.Rig, rule string) string {
	t.Helper()
	type status struct {
		Answering, Building bool
		Generation          string
	}
	var s status
	testenv.Eventually(t, "the filter of "+rule+" to answer", func() bool {
		s = firstRule[status](t, r, "bloom", "status", rule)
		return s.Answering && !s.Building
	})
	return s.Generation
}

// checkFilter asks the filter of copy about every row, and about a key that never had one.
func checkFilter(t *testing.T, r *rig.Rig) {
	t.Helper()
	keys, want := "copy:0\n", "copy:0\tabsent\n"
	for _, row := range r.Rows(t, "SELECT CONCAT('copy:', id) FROM items") {
		keys, want = keys+row[0]+"\n", want+row[0]+"\tmaybe\n"
	}
	var result rig.Result
	// A filter answers unknown while the watermark is a few seconds old, as it can be on a busy machine.
	testenv.Eventually(t, "the filter to answer", func() bool {
		result = r.RunWithInput(t, keys, "bloom", "check", "copy")
		return !strings.Contains(result.Stdout, "unknown")
	})
	assert.Equal(t, want, result.Stdout, result.Stderr)
}
