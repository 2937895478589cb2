//go:build release

package release_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// A small deployment with something for every report and metric to show.
const (
	shopSchema = `
		CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(20));
		CREATE TABLE products (id INT PRIMARY KEY, price INT);
		CREATE TABLE orders (id INT PRIMARY KEY);
		INSERT INTO users VALUES (1, 'a');
		INSERT INTO products VALUES (1, 10), (2, 20);
		INSERT INTO orders VALUES (1), (2), (3);`
	shopRules = `
- {name: user, table: users, key: "user:{id}", recheck: 0s}
- {name: product, table: products, key: "product:{id}", rebuild: cached, type: string, value: price, bloom: true, recheck: 0s}`
)

// reportArgs has the arguments of the commands that need some.
var reportArgs = map[string][]string{
	"bigkeys delete": {"big"},
	"bloom check":    {"product"},
	"explain":        {"product:1"},
	"init":           {"--more"},
	"replay":         {"--from", "earliest"},
	"run":            {"--dry-run"},
	"status":         {"--max-lag", "1ns"},
	"sweep":          {"user"},
}

// addJSON adds the path and the kind of each value in a decoded document.
func (s surface) addJSON(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			s.add("%s.%s", path, name)
			s.addJSON(path+"."+name, field)
		}
	case []any:
		s.add("%s is an array", path)
		for _, item := range value {
			s.addJSON(path+"[]", item)
		}
	case nil:
	default:
		s.add("%s is a %T", path, value)
	}
}

// report runs a command with --json on keys that are wrong, big or of no rule, and returns the fields that it prints.
func report(t *testing.T, r *rig.Rig, program, name string) surface {
	r.Program = program
	r.Plant(t, "user:1", "product:1", "order:1", "order:2", "order:3")
	require.NoError(t, r.Redis.Set(t.Context(), "big", strings.Repeat("x", 1<<20), 0).Err())
	args := slices.Concat(strings.Fields(name), reportArgs[name], []string{"--json"})

	var result rig.Result
	if name == "run" || name == "tail" {
		result = follow(t, r, args)
	} else {
		result = r.RunWithInput(t, "product:1\n", args...)
	}
	s := surface{}
	for line := range strings.Lines(result.Stdout) {
		var document any
		require.NoError(t, json.Unmarshal([]byte(line), &document), line)
		s.addJSON("", document)
	}
	require.NotEmpty(t, s, "%s %s printed no report; does it need an entry in reportArgs?\n%s", program, args, result.Stderr)
	s.add("the exit code is %d", result.Code)
	return s
}

// follow runs a command that does not end by itself, over one change.
func follow(t *testing.T, r *rig.Rig, args []string) (result rig.Result) {
	p := r.Launch(t, args...)
	p.AwaitLog(t, "following the binlog")
	r.MySQL.Exec(t, "UPDATE products SET price = price + 1 WHERE id = 2")
	if args[0] == "tail" {
		p.AwaitLog(t, "product:2")
	}
	p.Stop(t)
	for line := range strings.Lines(p.Log(t)) {
		if strings.HasPrefix(line, "{") {
			result.Stdout += line
		} else {
			result.Stderr += line
		}
	}
	return result
}

func TestTheCommandsReportsAreKept(t *testing.T) {
	t.Parallel()
	// Its binlog is short, and holds no other test's statements for tail and replay to meet.
	r := rig.New(t, rig.Options{Schema: shopSchema, Rules: shopRules, MySQL: testenv.StartMySQL(t, testenv.MySQLOptions{}).Database(t)})
	released, current := binaries(t)
	r.Program = released
	service := r.Start(t)
	r.Settle(t)
	awaitFilter(t, r, "product")
	service.Stop(t)
	stopped := time.Now()

	pages := helpPages(t, released)
	maps.DeleteFunc(pages, func(name, help string) bool {
		return !commandSurface(map[string]string{name: help})["rebuilder "+name+" --json"]
	})
	require.NotEmpty(t, pages)
	for _, name := range slices.Sorted(maps.Keys(pages)) {
		t.Run(name, func(t *testing.T) {
			if name == "verify" { // For five seconds it would take the service to be running, and wait for its watermark.
				time.Sleep(time.Until(stopped.Add(5 * time.Second)))
			}
			// Some fields come or go as the stopped service's state ages. Those that the release prints before and after are due.
			before, got, after := report(t, r, released, name), report(t, r, current, name), report(t, r, released, name)
			maps.DeleteFunc(before, func(fact string, _ bool) bool { return !after[fact] })
			assertKept(t, before, got)
		})
	}
}

func TestAFieldThatMovesOrChangesItsKindIsNoticed(t *testing.T) {
	was, is := surface{}, surface{}
	was.addJSON("", map[string]any{"ok": true, "rules": []any{map[string]any{"keys": 1.0, "rule": "a"}}})
	is.addJSON("", map[string]any{"ok": "yes", "keys": 1.0, "rules": []any{map[string]any{"rule": "b"}}})
	assert.Equal(t, []string{".ok is a bool", ".rules[].keys", ".rules[].keys is a float64"}, was.lostIn(is))
}
