package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/suggest"
)

// binder builds a rule. It goes on after a mistake, to report them all. Once it
// has a question that the catalog does not answer, its findings mean nothing.
type binder struct {
	*Rule
	catalog *Catalog
	report  *reporter
	open    *Question
	// dependencies are the tables of DependsOn, nil where there is no such table.
	dependencies []*schema.Table
	// read lists the tables that the query and the clauses read.
	read []cdc.Table
	// denied counts the mistakes that a grant would mend.
	denied int
}

// Bind binds the rule at an index to its tables. If the catalog lacks something, Bind returns only
// a question: add its answer to the catalog, and call again. The spec has had [Spec.WithDefaults].
// A rule with mistakes is bound as far as it can be.
func Bind(catalog *Catalog, index int, spec Spec) (*Rule, *Question) {
	b := &binder{
		Rule: &Rule{
			Spec: spec, Index: index, database: catalog.Database, Need: cdc.Watch{}, Watch: cdc.Watch{},
			triggers: map[cdc.Table][]*Trigger{}, cascades: map[cdc.Table][]schema.ForeignKey{},
		},
		catalog: catalog,
		report:  &reporter{index: index, name: spec.Name},
	}
	b.Definition = b.findTable("table", spec.Table)
	for i, d := range spec.DependsOn {
		b.dependencies = append(b.dependencies, b.findTable(dependencyField(i, "table"), d.Table))
	}
	if b.Definition != nil {
		b.bindTemplates()
		uses := b.bindSource()
		b.bindTriggers(uses)
		b.bindReads()
		b.bindMerges()
	} else {
		b.Definition = &schema.Table{Table: catalog.name(spec.Table)}
	}
	// A catch-up skips the schema changes that list their columns, so the lane must see them even if the rule is bound only in part.
	for _, table := range b.dependencies {
		if table != nil {
			b.Watch.Add(table.Table)
		}
	}
	b.bindCascades()
	if b.open != nil {
		return nil, b.open
	}
	b.judge()
	return b.Rule, nil
}

// judge says what keeps a rule with mistakes from going on.
func (b *binder) judge() {
	if b.Mistakes = b.report.problems; len(b.Mistakes) == 0 {
		return
	}
	b.Partial, b.outdone = true, true
	b.Trouble = Trouble{strings.TrimPrefix(b.Mistakes[0].Message, fmt.Sprintf("rule %q: ", b.Name)), GrantFix}
	if b.denied < len(b.Mistakes) {
		b.Broken, b.Trouble.Fix = b.Trouble.Problem, "mend the table, or the rule and restart"
	}
}

// What to do about a table that the user may not read, and about one that is locked.
const (
	GrantFix = "grant SELECT on that table to the user in mysql.url"
	LockFix  = "it goes on when the lock is released; SHOW PROCESSLIST shows who holds it"
)

// ask returns the catalog's answer. It reports false if there is none, or a mistake in a field.
func (b *binder) ask(field string, q Question) (Answer, bool) {
	answer, known := b.catalog.Answers[q]
	switch {
	case !known && b.open == nil:
		b.open = &q
	case answer.Mistake != "":
		b.mistake(field, answer.Denied, "%s", answer.Mistake)
	case answer.Later:
		b.Partial, b.outdone = true, b.outdone || q.About != Result
		b.Trouble = Trouble{"it cannot be checked while there is a lock on " + cmp.Or(q.Reads, q.Name.String()), LockFix}
	}
	return answer, known && answer.Mistake == "" && !answer.Later
}

func (b *binder) mistake(field string, denied bool, format string, args ...any) {
	if b.report.add(field, format, args...); denied {
		b.denied++
	}
}

// describe asks for the columns of a query that reads some tables. While MySQL cannot say, the relation has any column that is asked for.
func (b *binder) describe(field, query string, parameters int, tables ...cdc.Table) (relation, bool) {
	answer, ok := b.ask(field, Question{About: Result, SQL: query, Parameters: parameters, Reads: listed(tables...)})
	return relation{name: "the result of " + field[strings.LastIndex(field, ".")+1:], columns: answer.Columns, unknown: answer.Later}, ok || answer.Later
}

// listed names some tables, in the same words whatever their order.
func listed(tables ...cdc.Table) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(Map(tables, cdc.Table.String)))), " or ")
}

func (b *binder) findTable(field, text string) *schema.Table {
	if text == "" {
		return nil
	}
	name := b.catalog.name(text)
	if name.Database == "" {
		b.report.add(field, "table %q has no database; write database.%s, or end mysql.url with one", text, text)
		return nil
	}
	answer, ok := b.ask(field, Question{About: Definition, Name: name})
	if answer.Table == nil { // The rule must hear of its return.
		b.Watch.Add(name)
	}
	switch table := answer.Table; {
	case !ok:
	case table == nil:
		known, _ := b.ask(field, Question{About: TableNames, Name: cdc.Table{Database: name.Database}})
		b.mistake(field, answer.Denied, "there is no table %s, or this user has no SELECT on it%s", name, suggest.DidYouMean(name.Name, known.Names))
	case table.View:
		b.report.add(field, "%s is a view, whose changes MySQL does not log; name a table, and put the view's SELECT in query", name)
	default:
		return table
	}
	return nil
}

// relation is anything with columns, and what to call it in a message.
type relation struct {
	name    string
	columns []schema.Column
	// unknown says that its columns are.
	unknown bool
}

func relationOf(t *schema.Table) relation {
	return relation{name: "table " + t.String(), columns: t.Columns}
}

// findColumns reports each name that a relation lacks. It returns false if there was one.
func (b *binder) findColumns(field string, in relation, names ...string) ([]schema.Column, bool) {
	table := schema.Table{Columns: in.columns}
	columns, all := make([]schema.Column, len(names)), true
	for i, name := range names {
		var ok bool
		if columns[i], ok = table.Column(name); in.unknown {
			columns[i].Name = name
		} else if !ok {
			b.report.add(field, "%s has no column %q%s", in.name, name, suggest.DidYouMean(name, ColumnNames(in.columns)))
			all = false
		}
	}
	return columns, all
}

func (b *binder) bindTemplates() {
	for i, text := range b.Keys {
		parsed, err := b.KeyEncoding.Parse(text)
		if err != nil {
			continue // Validate has reported it.
		}
		columns, ok := b.findColumns(b.keyField(i), relationOf(b.Definition), parsed.Columns()...)
		if !ok {
			continue
		}
		key, err := parsed.Bind(columns)
		if err != nil {
			b.report.add(b.keyField(i), "%v", err)
			continue
		}
		b.Templates = append(b.Templates, &Template{Key: key.Split(min(b.Split, maxSplit)), Text: parsed, Columns: columns})
	}
}
