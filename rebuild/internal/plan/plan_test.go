package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

var (
	itemsName   = cdc.Table{Database: "shop", Name: "items"}
	shelvesName = cdc.Table{Database: "shop", Name: "shelves"}
)

// shop answers as a server would whose items belong to shelves, through these foreign keys.
func shop(keys ...schema.ForeignKey) func(Question) Answer {
	id := schema.Column{Name: "id", DataType: "int"}
	name := schema.Column{Name: "name", Type: schema.Text, DataType: "varchar", Collation: "utf8mb4_bin"}
	tables := map[cdc.Table]*schema.Table{
		itemsName: {
			Table: itemsName, Columns: []schema.Column{id, {Name: "shelf", DataType: "int"}, name},
			PrimaryKey: []string{"id"}, Unique: [][]string{{"id"}}, Indexes: [][]string{{"id"}, {"shelf", "name"}},
		},
		shelvesName: {Table: shelvesName, Columns: []schema.Column{id, name}, PrimaryKey: []string{"id"}},
	}
	return func(q Question) Answer {
		if q.About == Cascades && q.Name == itemsName {
			return Answer{ForeignKeys: keys}
		}
		return Answer{Table: tables[q.Name], Names: []string{"items", "shelves"}, Columns: []schema.Column{id}}
	}
}

var cascading = schema.ForeignKey{Child: itemsName, Parent: shelvesName, Columns: []string{"shelf"}, ParentColumns: []string{"id"}, OnDelete: schema.Cascade}

func bind(t *testing.T, server func(Question) Answer, index int, spec Spec) *Rule {
	spec.Name, spec.Table = "rule", cmp.Or(spec.Table, "items")
	return bindOn(t, NewRule(index, spec.WithDefaults(), []Server{{Database: "shop"}}), nil, func(_ string, q Question) Answer { return server(q) })
}

// bindOn binds a rule to servers that have some tables.
func bindOn(t *testing.T, rule *Rule, tables map[string][]cdc.Table, answer func(server string, q Question) Answer) *Rule {
	var shards []*Shard
	for _, own := range []bool{true, false} {
		model := rule.Model(shards)
		for _, server := range rule.Servers {
			catalog := &Catalog{Database: server.Database, Answers: map[Question]Answer{}}
			ids, _ := Divide(rule.Candidates(server.Name, tables[server.Name]), func(id ShardID) bool { return (id.Set == 0) == own })
			for _, id := range ids {
				shard, open := rule.Bind(catalog, id, model)
				for ; open != nil; shard, open = rule.Bind(catalog, id, model) {
					require.NotContains(t, catalog.Answers, *open, "a question is asked twice")
					catalog.Answers[*open] = answer(server.Name, *open)
				}
				shards = append(shards, shard)
			}
		}
	}
	return rule.Compose(shards, nil, func(server string) []cdc.Table { return tables[server] })
}

func planOf(t *testing.T, server func(Question) Answer, specs ...Spec) *Plan {
	var rules []*Rule
	for i, spec := range specs {
		rule := bind(t, server, i, spec)
		require.Empty(t, rule.Mistakes)
		rules = append(rules, rule)
	}
	return New(rules)
}

// change has rows such as "id=1 shelf=7". A column that a row leaves out is absent.
func change(op cdc.Op, table cdc.Table, before, after string, changed ...string) cdc.Change {
	c := cdc.Change{Op: op, Table: table, Columns: []string{"id", "shelf", "name"}, Changed: changed}
	row := func(text string) []cdc.Value {
		values := make([]cdc.Value, len(c.Columns))
		for field := range strings.FieldsSeq(text) {
			column, data, _ := strings.Cut(field, "=")
			values[c.Index(column)] = cdc.Value{Kind: cdc.Number, Data: data}
		}
		return values
	}
	c.Before, c.After = row(before), row(after)
	return c
}

func summary(works []*Work) string {
	var parts []string
	for _, w := range works {
		parts = append(parts, Names(w.Keys)...)
		parts = append(parts, Names(w.Patterns.Keys)...)
		for _, key := range w.Added {
			parts = append(parts, "+"+key)
		}
		for _, q := range w.Requests {
			parts = append(parts, strings.TrimSpace(map[Job]string{Sweep: "sweep", Cleanup: "cleanup", Fill: "fill"}[q.Job]+" "+string(q.Scope)))
		}
		parts = append(parts, slices.Repeat([]string{"lookup"}, w.Lookups.Queries(1))...)
		parts = append(parts, slices.Repeat([]string{"read"}, w.Unread.Queries(1))...)
	}
	return strings.Join(parts, " ")
}

func TestWhatAChangeMakesDirty(t *testing.T) {
	key := func(text string) Spec { return Spec{Keys: []string{text}} }
	named := Spec{Keys: []string{"item:{id}"}, Rebuild: Cached, Type: String, Value: "name"}
	filtered := Spec{Keys: []string{"item:{id}"}, Bloom: &Bloom{}}
	lookup := Spec{Keys: []string{"item:{id}"}, DependsOn: []Dependency{{Table: "shelves", Keys: "SELECT id FROM items WHERE shelf = {id}"}}}
	split := Spec{Keys: []string{"shelf:{shelf}"}, Rebuild: Always, Type: Set, Member: "id", Split: 2}
	update := func(before, after string, changed ...string) cdc.Change {
		return change(cdc.OpUpdate, itemsName, before, after, changed...)
	}
	for name, c := range map[string]struct {
		spec   Spec
		change cdc.Change
		want   string
	}{
		"an insert":                       {filtered, change(cdc.OpInsert, itemsName, "", "id=1"), "item:1 +item:1"},
		"a delete":                        {filtered, change(cdc.OpDelete, itemsName, "id=1", ""), "item:1"},
		"a new key":                       {filtered, update("id=1", "id=2"), "item:1 item:2 +item:2"},
		"a column of the value":           {named, update("id=1", "id=1", "name"), "item:1"},
		"a column that is not used":       {named, update("id=1", "id=1", "shelf"), ""},
		"another table":                   {named, change(cdc.OpDelete, shelvesName, "id=1", ""), ""},
		"a key that ends in *":            {key("list:{shelf}:*"), update("shelf=7", "shelf=8"), "list:7:* list:8:*"},
		"a dependency":                    {lookup, change(cdc.OpUpdate, shelvesName, "id=7", "id=7"), "lookup"},
		"a key column that was left out":  {key("shelf:{shelf}"), update("id=1", "id=1", "name"), "read"},
		"an old key that cannot be known": {key("shelf:{shelf}"), change(cdc.OpDelete, itemsName, "id=1", ""), "sweep"},
		"a member of a split key":         {split, update("id=42 shelf=7", "id=42 shelf=7"), "shelf:7:0"},
		"an unknown member":               {split, update("shelf=7", "shelf=7"), "shelf:7:0 shelf:7:1"},
		"rows that are not listed":        {named, cdc.Change{Op: cdc.OpUnknown}, "sweep"},
		"DDL on a column of the value":    {named, cdc.Change{Op: cdc.OpSchema, Table: itemsName, Changed: []string{"NAME"}}, "sweep"},
		"a new index":                     {named, cdc.Change{Op: cdc.OpSchema, Table: itemsName, Changed: []string{}}, ""},
	} {
		p := planOf(t, shop(), c.spec)
		assert.Equal(t, c.want, summary(p.Dirty("", []cdc.Change{c.change})), name)
	}
}

func TestAnUnloggedCascadeDirtiesItsKeysOrAsksForTheLightestSweep(t *testing.T) {
	for want, spec := range map[string]Spec{
		"shelf:7": {Keys: []string{"shelf:{shelf}"}},
		"cleanup": {Keys: []string{"item:{id}"}},
		"sweep":   {Table: "shelves", Keys: []string{"s:{id}"}, DependsOn: []Dependency{{Table: "items", Map: map[string]string{"id": "id"}}}},
		"":        {Keys: []string{"item:{id}"}, IgnoreCascades: true},
	} {
		got := summary(planOf(t, shop(cascading), spec).Dirty("", []cdc.Change{change(cdc.OpDelete, shelvesName, "id=7", "")}))
		assert.Equal(t, want, strings.TrimPrefix(got, "s:7 "))
	}
}

func TestDDLAffectsOnlyTheRulesOfItsTable(t *testing.T) {
	p := planOf(t, shop(), Spec{Keys: []string{"a:{id}"}}, Spec{Table: "shelves", Keys: []string{"b:{id}"}})
	assert.Equal(t, p.Rules[1:], p.Watching("", []cdc.Table{shelvesName, shelvesName}))
	assert.Equal(t, p.Rules, p.Watching("", []cdc.Table{shelvesName, {}}))
}

func TestARuleIsSweptWhenItsCascadeDisappears(t *testing.T) {
	spec := Spec{Keys: []string{"item:{id}"}}
	old := planOf(t, shop(cascading), spec).Rules[0]
	assert.Empty(t, planOf(t, shop(cascading), spec).Rules[0].Misses(old))
	assert.Contains(t, planOf(t, shop(), spec).Rules[0].Misses(old)[0].Reason, "foreign key")
}

func TestARuleThatNoLongerFitsKeepsFindingItsKeys(t *testing.T) {
	spec := Spec{Keys: []string{"item:{id}"}, Rebuild: Cached}
	old := planOf(t, shop(), spec).Rules[0]
	broken := old.SucceededBy(bind(t, func(Question) Answer { return Answer{Names: []string{"item"}} }, 0, spec))
	assert.Equal(t, `there is no table shop.items, or this user has no SELECT on it (did you mean "item"?)`, broken.Broken)
	assert.False(t, broken.Loads())
	assert.Equal(t, "item:1", summary(New([]*Rule{broken}).Dirty("", []cdc.Change{change(cdc.OpDelete, itemsName, "id=1", "")})))
	assert.True(t, broken.SucceededBy(bind(t, shop(), 0, spec)).Loads())
}

func TestARuleThatIsBoundInPartHearsOfDDLOnTheTablesItDependsOn(t *testing.T) {
	for name, trouble := range map[string]func(Question) (Answer, bool){
		"its own table is locked": func(q Question) (Answer, bool) { return Answer{Later: true}, q.Name == itemsName },
		"its lookup is denied":    func(q Question) (Answer, bool) { return Answer{Mistake: "denied", Denied: true}, q.About == Result },
	} {
		server := func(q Question) Answer {
			if answer, troubled := trouble(q); troubled {
				return answer
			}
			return shop()(q)
		}
		rule := bind(t, server, 0, Spec{Keys: []string{"item:{id}"}, DependsOn: []Dependency{{Table: "shelves", Keys: "SELECT id FROM items WHERE shelf = {id}"}}})
		narrowed := cdc.Change{Op: cdc.OpSchema, Table: shelvesName, Changed: []string{"name"}}
		assert.Equal(t, "sweep", summary(New([]*Rule{rule}).Dirty("", []cdc.Change{narrowed})), name)
	}
}

func TestRepeatsAreMergedUntilAPatchWouldBeTooLarge(t *testing.T) {
	p := planOf(t, shop(), Spec{Keys: []string{"shelf:{shelf}"}, Rebuild: Always, Type: Set, Member: "id"})
	var changes []cdc.Change
	for id := range maxPatch + 1 {
		changes = append(changes, change(cdc.OpInsert, itemsName, "", fmt.Sprint("shelf=7 id=", id)))
	}
	some, all := p.Dirty("", append(changes[:2:2], changes[0]))[0], p.Dirty("", changes)[0]
	require.Equal(t, "shelf:7 shelf:7", summary([]*Work{some, all}))
	assert.Len(t, some.Keys[0].Rows.Members, 2)
	assert.Nil(t, all.Keys[0].Rows.Members)
}

func TestAGroupIsScannedInTheOrderOfItsKey(t *testing.T) {
	p := planOf(t, shop(), Spec{Keys: []string{"a:{name}"}, Rebuild: Always}, Spec{Keys: []string{"b:{name}:{shelf}"}, Rebuild: Always, Type: Set, Member: "id"})
	assert.Equal(t, []string{"id"}, ColumnNames(p.Rules[0].First().Order()))
	assert.Equal(t, []string{"shelf", "name"}, ColumnNames(p.Rules[1].First().Order()))
}

func TestANameMayBeQuotedAsInMySQL(t *testing.T) {
	for text, want := range map[string][2]string{
		"t": {"shop", "t"}, "d.t": {"d", "t"}, "`d`.`t`": {"d", "t"}, "d.t.u": {"d", "t.u"},
		"`blog.example`.posts": {"blog.example", "posts"}, "`a.b`": {"shop", "a.b"}, "`a``.b`.`c.d`": {"a`.b", "c.d"},
	} {
		assert.Equal(t, cdc.Table{Database: want[0], Name: want[1]}, (&Catalog{Database: "shop"}).name(text), text)
	}
}

func TestAColumnSweepsOnlyTheRulesThatCanReadIt(t *testing.T) {
	joined := func(query string) Spec {
		return Spec{Keys: []string{"a:{id}"}, Rebuild: Cached, Query: query + " FROM items i JOIN shelves s ON s.id = i.shelf", DependsOn: []Dependency{{Table: "shelves", Keys: "SELECT 1"}}}
	}
	for want, spec := range map[string]Spec{
		"items.new items.name":     {Keys: []string{"a:{id}"}},
		"":                         {Keys: []string{"a:{id}"}, Columns: []string{"shelf"}},
		"items.name shelves.name":  joined("SELECT i.id, s.name"),
		"items.new items.name ":    joined("SELECT i.*"),
		"shelves.new shelves.name": {Keys: []string{"a:{id}"}, Columns: []string{"shelf"}, DependsOn: []Dependency{{Table: "shelves", Keys: "SELECT 1"}}},
		"items.new items.name shelves.new shelves.name": {
			Keys: []string{"a:{id}"}, Rebuild: Hot, Loader: &Loader{URL: "http://a"}, DependsOn: []Dependency{{Table: "shelves", Keys: "SELECT 1"}},
		},
	} {
		p := planOf(t, shop(), spec)
		var swept []string
		for _, table := range []cdc.Table{itemsName, shelvesName} {
			for _, column := range []string{"new", "name"} {
				if len(p.Dirty("", []cdc.Change{{Op: cdc.OpSchema, Table: table, Changed: []string{column}}})) > 0 {
					swept = append(swept, table.Name+"."+column)
				}
			}
		}
		assert.Equal(t, strings.TrimSpace(want), strings.Join(swept, " "))
	}
}

func TestAKeyColumnThatGrowsMissesNoKey(t *testing.T) {
	with := func(c schema.Column) *Rule {
		c.Name = "id"
		return bind(t, func(Question) Answer {
			return Answer{Table: &schema.Table{Table: itemsName, Columns: []schema.Column{c}}}
		}, 0, Spec{Keys: []string{"a:{id}"}})
	}
	enum := func(labels ...string) *Rule { return with(schema.Column{Type: schema.Enum, Labels: labels}) }
	assert.Empty(t, with(schema.Column{DataType: "bigint", Nullable: true}).Misses(with(schema.Column{DataType: "int"})))
	assert.Empty(t, enum("a", "b").Misses(enum("a")))
	assert.NotEmpty(t, enum("b", "a").Misses(enum("a", "b")))
	assert.NotEmpty(t, with(schema.Column{DataType: "int", Zerofill: 5}).Misses(with(schema.Column{DataType: "int"})))
}

func TestALoaderAndAnEncodingMakeAnotherVersionAndTheirDetailsDoNot(t *testing.T) {
	version := func(edit func(*Spec)) string {
		spec := Spec{Keys: []string{"item:{id}"}, Rebuild: Hot, Type: String, Loader: &Loader{URL: "http://a", Token: "a"}}
		edit(&spec)
		rule := planOf(t, shop(), spec).Rules[0]
		values, identity := rule.Fingerprint()
		return fmt.Sprint(values, identity, rule.Meaning())
	}
	first := version(func(*Spec) {})
	assert.Equal(t, first, version(func(s *Spec) { s.Loader, s.Notify, s.KeyEncoding = &Loader{URL: "https://b"}, "channel", "text" }))
	assert.NotEqual(t, first, version(func(s *Spec) { s.KeyEncoding = "java" }))
	assert.NotEqual(t, first, version(func(s *Spec) { s.Loader = nil }))
}
