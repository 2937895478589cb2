package sqltext

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/rebuilder/rebuilder/cdc"
)

// Tables returns the real tables that a parsed statement names, each once.
func Tables(node ast.Node, defaultDatabase string) []cdc.Table {
	return collect(node, defaultDatabase).Tables
}

// TableOf returns the table that a parsed name refers to.
func TableOf(name *ast.TableName, defaultDatabase string) cdc.Table {
	return cdc.Table{Database: cmp.Or(name.Schema.O, defaultDatabase), Name: name.Name.O}
}

// names is an ast.Visitor that gathers what a statement refers to.
type names struct {
	database string
	// scopes holds the common table expressions in view, for each enclosing query.
	scopes [][]string

	Clause
	// effect describes something that a plain read does not do.
	effect string
}

func collect(node ast.Node, defaultDatabase string) *names {
	n := &names{database: defaultDatabase, scopes: [][]string{nil}}
	node.Accept(n)
	return n
}

// Enter implements ast.Visitor.
func (n *names) Enter(node ast.Node) (ast.Node, bool) {
	if isQuery(node) {
		n.scopes = append(n.scopes, nil)
	}
	switch node := node.(type) {
	case *ast.WithClause:
		n.with(node)
		return node, true
	case *ast.DeleteTableList: // holds aliases
		return node, true
	case *ast.TableName:
		n.table(node)
	case *ast.ColumnName:
		n.Columns = addName(n.Columns, node.Name.O)
	case *ast.FuncCallExpr:
		n.function(node)
	}
	n.effect = cmp.Or(n.effect, effectOf(node))
	return node, false
}

// Leave implements ast.Visitor.
func (n *names) Leave(node ast.Node) (ast.Node, bool) {
	if isQuery(node) {
		n.scopes = n.scopes[:len(n.scopes)-1]
	}
	return node, true
}

// with brings each expression into view: after its own query, unless it is
// recursive, so that WITH t AS (SELECT * FROM t) reads the real t.
func (n *names) with(clause *ast.WithClause) {
	top := len(n.scopes) - 1
	for _, cte := range clause.CTEs {
		if clause.IsRecursive {
			n.scopes[top] = append(n.scopes[top], cte.Name.O)
		}
		cte.Query.Accept(n)
		n.scopes[top] = append(n.scopes[top], cte.Name.O)
	}
}

func (n *names) table(name *ast.TableName) {
	inScope := func(scope []string) bool { return slices.Contains(scope, name.Name.O) }
	if name.Schema.O == "" && slices.ContainsFunc(n.scopes, inScope) {
		return
	}
	if table := TableOf(name, n.database); !slices.Contains(n.Tables, table) {
		n.Tables = append(n.Tables, table)
	}
}

func (n *names) function(call *ast.FuncCallExpr) {
	switch call.FnName.L {
	case ast.DateLiteral, ast.TimeLiteral, ast.TimestampLiteral, ast.CharFunc, ast.InsertFunc, ast.JSONMemberOf:
		return // the parser's own names for built-in syntax
	}
	if call.Schema.O != "" {
		n.Functions = addName(n.Functions, call.Schema.O+"."+call.FnName.O)
	} else if !BuiltIn([]byte(call.FnName.O)) {
		n.Functions = addName(n.Functions, call.FnName.O)
	}
}

func isQuery(node ast.Node) bool {
	switch node.(type) {
	case *ast.SelectStmt, *ast.SetOprStmt, *ast.SetOprSelectList:
		return true
	}
	return false
}

func effectOf(node ast.Node) string {
	switch node := node.(type) {
	case *ast.SelectStmt:
		if node.SelectIntoOpt != nil {
			return "writes its result somewhere: remove INTO"
		}
		if node.LockInfo != nil && node.LockInfo.LockType != ast.SelectLockNone {
			return "locks rows: remove FOR UPDATE, FOR SHARE or LOCK IN SHARE MODE"
		}
	case *ast.VariableExpr:
		if node.Value != nil {
			return "assigns a variable: remove :="
		}
	}
	return ""
}

func addName(names []string, name string) []string {
	if slices.ContainsFunc(names, func(have string) bool { return strings.EqualFold(have, name) }) {
		return names
	}
	return append(names, name)
}
