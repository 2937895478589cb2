package rebuild

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

func TestEveryMistakeIsNamedWithItsField(t *testing.T) {
	b := newFixture(t, itemsTable+"; CREATE TABLE shelves (id INT PRIMARY KEY, weight FLOAT); CREATE VIEW shown AS SELECT * FROM items")
	const join = "SELECT i.id, s.weight FROM items i JOIN shelves s ON s.id = i.shelf"
	for _, c := range []struct {
		field, text string
		spoil       func(*Rule)
	}{
		{"table", `(did you mean "items"?)`, func(r *Rule) { r.Table = "item" }},
		{"table", "is a view", func(r *Rule) { r.Table = "shown" }},
		{"key", `has no column "nam" (did you mean "name"?)`, func(r *Rule) { r.Keys = []string{"item:{nam}"} }},
		{"key", "can only be deleted", func(r *Rule) { r.Keys = []string{"item:{id}:*"} }},
		{"key", "has one key", func(r *Rule) { r.Keys = []string{"a:{id}", "b:{id}"} }},
		{"key", `of rule "other"`, func(r *Rule) { r.Keys = []string{"other:{name}"} }},
		{"rebuild", `(did you mean "always"?)`, func(r *Rule) { r.Rebuild = "alway" }},
		{"columns[1]", "listed twice", func(r *Rule) { r.Columns = []string{"id", "ID"} }},
		{"type", "needs score", func(r *Rule) { r.Type, r.Member = ZSet, "id" }},
		{"score", "a score is a number", func(r *Rule) { r.Type, r.Member, r.Score = ZSet, "id", "name" }},
		{"split", "no meaning for type json", func(r *Rule) { r.Split = 4 }},
		{"where", `has no column "gone"`, func(r *Rule) { r.Where = "gone IS NULL" }},
		{"where", "does not watch", func(r *Rule) { r.Where = "shelf IN (SELECT id FROM shelves)" }},
		{"query", "does not watch", func(r *Rule) { r.Query = join }},
		{"query", "reads the view", func(r *Rule) { r.Query = "SELECT * FROM shown" }},
		{"query", "LIMIT would apply across all keys", func(r *Rule) { r.Query = "SELECT * FROM items LIMIT 5" }},
		{"query", `has no column "id"`, func(r *Rule) { r.Query = "SELECT name FROM items" }},
		{"depends_on[0].table", "nothing says how", func(r *Rule) { r.Query, r.DependsOn = join, []Dependency{{Table: "shelves"}} }},
		{"depends_on[0].map", "their types differ", func(r *Rule) { r.DependsOn = []Dependency{{Table: "shelves", Map: map[string]string{"id": "weight"}}} }},
		{"depends_on[0].keys", "MySQL says", func(r *Rule) {
			r.DependsOn = []Dependency{{Table: "shelves", Keys: "SELECT nope FROM items WHERE shelf = {id}"}}
		}},
	} {
		b.rules = []Rule{
			{Name: "other", Table: "items", Keys: []string{"other:{id}"}},
			{Name: "item", Table: "items", Keys: []string{"item:{id}"}, Rebuild: Cached},
		}
		c.spoil(&b.rules[1])
		_, err := b.compile()
		problems, _ := errors.AsType[Problems](err)
		if !slices.ContainsFunc(problems, func(p Problem) bool { return p.Rule == 1 && p.Field == c.field && strings.Contains(p.Message, c.text) }) {
			t.Errorf("want %q in %s, got %#v", c.text, c.field, err)
		}
	}
}

func TestAQueryMayNotConvertAKeyColumn(t *testing.T) {
	b := newFixture(t, `CREATE TABLE visits (id BINARY(16) PRIMARY KEY, at DATETIME, seen TIMESTAMP NULL, day DATE, span TIME, born YEAR,
		flags BIT(4), fee DECIMAL(5,2), state ENUM('a'), code VARCHAR(36) COLLATE utf8mb4_bin, n BIGINT UNSIGNED)`)
	compile := func(column, query string) error {
		b.rules = []Rule{{Name: "visit", Table: "visits", Keys: []string{"visit:{" + column + "}"}, Rebuild: Cached, Query: query}}
		_, err := b.compile()
		return err
	}
	for column, converted := range map[string]string{"id": "HEX(id)", "at": "DATE(at)", "seen": "UNIX_TIMESTAMP(seen)", "code": "UNHEX(code)"} {
		err := compile(column, "SELECT "+converted+" AS "+column+" FROM visits")
		if !errors.As(err, new(Problems)) || !strings.Contains(err.Error(), "return that column as it is") {
			t.Errorf("%s: %v", converted, err)
		}
	}
	for _, column := range strings.Fields("id at seen day span born flags fee state code n") {
		one := "SELECT " + column + " FROM visits"
		for _, query := range []string{one, one + " GROUP BY " + column, one + " UNION " + one} {
			if err := compile(column, query); err != nil {
				t.Errorf("%s: %v", query, err)
			}
		}
	}
}

// Fingerprints are stored. If these change, an upgrade sweeps every rule.
func TestFingerprintsStayAsTheyWereReleased(t *testing.T) {
	b := newFixture(t, itemsTable, Rule{
		Name: "item", Table: "items", Keys: []string{"item:{id}"}, Rebuild: Hot, Where: "shelf > 0", Columns: []string{"name"},
		DependsOn: []Dependency{{Table: "items", Map: map[string]string{"id": "shelf"}}},
	})
	compiled, err := b.compile()
	b.ok(err)
	bound := compiled.binder.Plan().Rules[0]
	bound.First().Definition.Database = "shop"
	want := "40470b98f073357e c34f249726626506"
	if values, identity := bound.Fingerprint(); values+" "+identity != want {
		t.Errorf("the fingerprint is %s %s", values, identity)
	}
	bound.TTL, bound.Recheck, bound.HotWithin = 1, 1, 1
	if values, identity := bound.Fingerprint(); values+" "+identity != want {
		t.Errorf("settings that change no value give %s %s", values, identity)
	}
}

func TestExistingValuesOfAnotherFormatAreRefused(t *testing.T) {
	b := newFixture(t, itemsTable)
	for _, c := range []struct {
		shape   Type
		planted []any
		refusal string
	}{
		{JSON, []any{"SET", "item:1", `{"name": "a"}`}, ""},
		{JSON, []any{"SET", "item:1:views", "5"}, ""},
		{JSON, []any{"SET", "item:1", `{"@class":"Item"}`}, `the field "@class"`},
		{JSON, []any{"SET", "item:1", "\xac\xed\x00\x05"}, "other than a JSON object"},
		{JSON, []any{"HSET", "item:1", "name", "a"}, "a hash where the rule writes a string"},
		{JSON, []any{"SET", "item:1", "old"}, "sweep the rule without rebuild"},
		{Hash, []any{"HSET", "item:1", "name", "a"}, ""},
		{Hash, []any{"HSET", "item:1", "hits", "1"}, `the field "hits"`},
	} {
		b.rules = []Rule{{Name: "item", Table: "items", Keys: []string{"item:{id}"}, Rebuild: Cached, Type: c.shape}}
		b.rdb.Unlink(t.Context(), "item:1")
		b.ok(b.rdb.Do(t.Context(), c.planted...).Err())
		if err := b.idle(Options{}).CheckExisting(t.Context()); (err == nil) != (c.refusal == "") || err != nil && (!errors.As(err, new(Problems)) || !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%q under type %s: %v", c.planted, c.shape, err)
		}
	}
}

func TestExistingMembersOfAnotherFormatAreRefused(t *testing.T) {
	b := newFixture(t, `CREATE TABLE docs (id INT PRIMARY KEY, shelf INT, doc JSON); INSERT INTO docs VALUES (1, 1, '{"vip": 0}')`)
	for text, refused := range map[string]bool{`{"vip":1}`: false, `{"vip":false}`: true, `a:0:{}`: true} {
		for _, c := range []struct {
			rule    Rule
			planted []any
		}{
			{Rule{Type: Hash, Member: "id", Value: "doc"}, []any{"HSET", "shelf:1", "1", text}},
			{Rule{Type: List, Member: "doc", OrderBy: "id"}, []any{"RPUSH", "shelf:1", text}},
			{Rule{Type: Set, Member: "doc"}, []any{"SADD", "shelf:1", text}},
			{Rule{Type: ZSet, Member: "doc", Score: "id"}, []any{"ZADD", "shelf:1", 1, text}},
		} {
			c.rule.Name, c.rule.Table, c.rule.Keys, c.rule.Rebuild = "shelf", "docs", []string{"shelf:{shelf}"}, Cached
			b.rules = []Rule{c.rule}
			b.rdb.Unlink(t.Context(), "shelf:1")
			b.ok(b.rdb.Do(t.Context(), c.planted...).Err())
			if err := b.idle(Options{}).CheckExisting(t.Context()); errors.As(err, new(Problems)) != refused {
				t.Errorf("%q: %v", c.planted, err)
			}
		}
	}
}

func TestARuleIsCalledNewUntilChangesHaveFlowedForIt(t *testing.T) {
	b := newFixture(t, itemsTable, nameRule(Never))
	b.ok(b.idle(Options{}).Prepare(t.Context()))
	b.running(Options{})
	b.running(Options{})
	if n := strings.Count(b.log.String(), "the rule is new, and"); n != 2 {
		t.Errorf("%d of the starts warned, where the first two should", n)
	}
}

func TestASchemaChangeCostsTheSameWhateverTheNumberOfRules(t *testing.T) {
	const tables = 20
	var (
		script string
		rules  []Rule
	)
	for i := range 2 * tables {
		table := fmt.Sprint("t", i%tables)
		script += "CREATE TABLE IF NOT EXISTS " + table + " (id INT PRIMARY KEY);"
		rules = append(rules, Rule{Name: fmt.Sprint("r", i), Table: table, Keys: []string{fmt.Sprint(i, ":{id}")}, Where: fmt.Sprint("id > ", i)})
	}
	b := newFixture(t, script, rules...)
	p, err := b.compile()
	b.ok(err)
	db, err := schema.Open(b.db.Config)
	b.ok(err)
	defer db.Close()
	db.SetMaxOpenConns(1)
	questions := func() (n int) {
		b.ok(db.QueryRow("SHOW SESSION STATUS LIKE 'Questions'").Scan(new(string), &n))
		return n
	}
	before := questions()
	b.lockTable("t0")
	watch, err := p.Rewatch(t.Context(), db, []cdc.Table{{Database: b.db.Name, Name: "t0"}})
	if asked := questions() - before; err != nil || len(watch) != tables || asked > 8 {
		t.Errorf("%d queries for %d tables: %v", asked, len(watch), err)
	}
}
