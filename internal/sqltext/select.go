package sqltext

import (
	"errors"

	"github.com/pingcap/tidb/pkg/parser/ast"
)

// Select describes a query.
type Select struct {
	Clause
	// Limit says that a LIMIT applies to the whole result.
	Limit bool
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
	return Select{Clause: found, Limit: limited(statement)}, err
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
