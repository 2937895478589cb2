package sqltext

import (
	"errors"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/rebuilder/rebuilder/cdc"
)

// Select describes a query.
type Select struct {
	Clause
	// Limit says that a LIMIT applies to the whole result.
	Limit bool
	// Required lists the tables of which each row of the result has a row, as far as that is plain.
	Required []cdc.Table
}

// ParseSelect describes sql, which must be exactly one read-only SELECT or
// UNION. It may hold ? parameters.
func ParseSelect(sql, defaultDatabase string) (Select, error) {
	tokens := tokenize(sql)
	if len(tokens) == 0 {
		return Select{}, errors.New("the query is empty")
	}
	if Find(tokens, "INTO") < len(tokens) && tokens[0].Is("SELECT") {
		return Select{}, errors.New("the query writes its result somewhere: remove INTO")
	}
	statement, err := Parse("", tokens)
	if err != nil {
		return Select{}, err
	}
	if !isQuery(statement) {
		return Select{}, errors.New("the query must be a SELECT")
	}
	found, err := describe(statement, "query", defaultDatabase)
	return Select{Clause: found, Limit: limited(statement), Required: required(statement, defaultDatabase)}, err
}

func limited(node ast.Node) bool {
	switch node := node.(type) {
	case *ast.SelectStmt:
		return node.Limit != nil
	case *ast.SetOprStmt:
		return node.Limit != nil || limited(node.SelectList)
	case *ast.SetOprSelectList:
		return node.Limit != nil || len(node.Selects) == 1 && limited(node.Selects[0])
	}
	return false
}

func required(node ast.Node, database string) []cdc.Table {
	switch node := node.(type) {
	case *ast.TableName:
		return []cdc.Table{TableOf(node, database)}
	case *ast.TableSource:
		return required(node.Source, database)
	case *ast.SelectStmt:
		if node.From != nil && node.With == nil { // A name may otherwise be that of a common table expression.
			return required(node.From.TableRefs, database)
		}
	case *ast.Join:
		switch left, right := required(node.Left, database), required(node.Right, database); node.Tp {
		case ast.LeftJoin:
			return left
		case ast.RightJoin:
			return right
		default:
			return append(left, right...)
		}
	}
	return nil
}
