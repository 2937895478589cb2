package statement

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/sqltext"
)

// verbs is a set of things done to existing rows, which foreign keys can pass on.
type verbs uint8

const (
	updates verbs = 1 << iota
	deletes
)

// dml is a statement that writes rows.
type dml struct {
	targets []cdc.Table // nil if they cannot be read
	verbs   verbs
	// body is at the part that can hold expressions.
	body cursor
	// joins says that the statement's own table list may name more than its targets.
	joins bool
}

// readDML finds the tables that a statement writes. A single one stands right
// after the leading keywords, so a huge INSERT is never parsed.
func readDML(start cursor) dml {
	c := start
	var d dml
	switch {
	case c.accept("INSERT"):
		c.skipAny("LOW_PRIORITY", "DELAYED", "HIGH_PRIORITY", "IGNORE", "INTO")
		if ahead := c; ahead.seek("UPDATE") {
			d.verbs = updates
		}
	case c.accept("REPLACE"):
		c.skipAny("LOW_PRIORITY", "DELAYED", "INTO")
		d.verbs = updates | deletes
	case c.accept("LOAD"):
		c.seek("TABLE")
		d.verbs = updates | deletes
	default:
		return readUpdateOrDelete(start)
	}
	if table, ok := c.table(); ok {
		d.targets = []cdc.Table{table}
	}
	d.body = c
	return d
}

func readUpdateOrDelete(start cursor) dml {
	c := start
	verb := deletes
	if c.token.Is("UPDATE") {
		verb = updates
	}
	if c.accept("UPDATE", "DELETE") {
		c.skipAny("LOW_PRIORITY", "QUICK", "IGNORE")
		if c.acceptAll("HISTORY", "FROM") || verb == updates || c.accept("FROM") {
			table, ok := c.table()
			if ok && (c.done() || c.token.Is("SET", "WHERE", "ORDER", "LIMIT", "RETURNING", "FOR", "BEFORE", ";")) {
				return dml{targets: []cdc.Table{table}, verbs: verb, body: c}
			}
		}
	}
	return parseUpdateOrDelete(start)
}

func parseUpdateOrDelete(start cursor) dml {
	d := dml{body: start, joins: true}
	switch node := parse(start, "WHERE", "RETURNING").(type) {
	case *ast.UpdateStmt:
		d.targets, d.verbs = pick(node.TableRefs, assigned(node), start.database), updates
	case *ast.DeleteStmt:
		d.targets, d.verbs = pick(node.TableRefs, deleted(node), start.database), deletes
	}
	return d
}

// parse parses the text up to one of these words. It returns nil if it cannot.
func parse(c cursor, until ...string) ast.StmtNode {
	tokens, ok := c.take(until...)
	if !ok {
		return nil
	}
	node, _ := sqltext.Parse("", tokens)
	return node
}

// assigned returns the qualifiers of the columns that are set; "" may be any table.
func assigned(node *ast.UpdateStmt) []string {
	var names []string
	for _, assignment := range node.List {
		names = append(names, assignment.Column.Table.O)
	}
	return names
}

func deleted(node *ast.DeleteStmt) []string {
	if node.Tables == nil {
		return []string{""}
	}
	var names []string
	for _, table := range node.Tables.Tables {
		names = append(names, table.Name.O)
	}
	return names
}

// pick returns the joined tables that go by one of these names or aliases.
func pick(from *ast.TableRefsClause, names []string, database string) []cdc.Table {
	var tables []cdc.Table
	var walk func(ast.ResultSetNode)
	walk = func(node ast.ResultSetNode) {
		switch node := node.(type) {
		case *ast.Join:
			walk(node.Left)
			walk(node.Right)
		case *ast.TableSource:
			table, ok := node.Source.(*ast.TableName)
			if !ok {
				walk(node.Source)
			} else if slices.ContainsFunc(names, func(name string) bool { return goesBy(node, table, name) }) {
				tables = append(tables, sqltext.TableOf(table, database))
			}
		}
	}
	walk(from.TableRefs)
	return tables
}

func goesBy(source *ast.TableSource, table *ast.TableName, name string) bool {
	return name == "" || strings.EqualFold(cmp.Or(source.AsName.O, table.Name.O), name)
}
