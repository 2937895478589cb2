package layout_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const parts = "rebuild/internal/"

// partMayImport lists all that each package under rebuild/internal may import of the others.
var partMayImport = map[string][]string{
	"plan":      {},
	"plantest":  {"plan"},
	"telemetry": {},
	"write":     {"plan", "telemetry"},
	"store":     {"plan", "telemetry", "write"},
	"search":    {"plan", "write"},
	"sqldb":     {"plan", "telemetry", "write", "search"},
	"loader":    {"plan", "telemetry", "write"},
	"lane":      {"plan", "telemetry", "write"},
	"repair":    {"plan", "telemetry", "write", "store", "index"},
	"index":     {"plan", "telemetry"},
	"verify":    {"plan", "telemetry", "write", "store", "loader"},
}

// partMayNotImport lists the libraries that a part is kept from.
var partMayNotImport = map[string][]string{
	"plan":  {"context", "database/sql/...", "math/rand/...", "net", "net/http/...", "os/...", "github.com/go-sql-driver/...", "github.com/redis/..."},
	"write": {"database/sql/...", "github.com/go-sql-driver/..."},
}

// Since no rule names sim or plantest, nothing that ships may import them.
func TestThePartsOfRebuildImportOnlyThoseBelow(t *testing.T) {
	for _, p := range packages(t, parts+"...") {
		name := strings.TrimPrefix(p.ImportPath, parts)
		allowed, known := partMayImport[name]
		if name == "sim" || !assert.True(t, known, "add %s to partMayImport", name) {
			continue
		}
		for _, path := range p.own {
			if matches(path, "rebuild/...") {
				assert.Contains(t, allowed, strings.TrimPrefix(path, parts), "%s imports %s", name, path)
			}
		}
	}
	assert.NotContains(t, packages(t, "rebuild")[0].own, parts+"sim")
}

func TestPlanDoesNoIOAndWriteKnowsNoSQL(t *testing.T) {
	for name, banned := range partMayNotImport {
		for _, path := range packages(t, parts+name)[0].Imports {
			assert.False(t, matches(path, banned...), "%s imports %s", name, path)
		}
	}
}

// inspect visits the syntax of a package.
func inspect(t *testing.T, path string, visit func(ast.Node, token.Position)) {
	p, files := packages(t, path)[0], token.NewFileSet()
	for _, name := range p.GoFiles {
		file, err := parser.ParseFile(files, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		for node := range ast.Preorder(file) {
			visit(node, files.Position(node.Pos()))
		}
	}
}

func TestPlanHasNoClock(t *testing.T) {
	clock := []string{"Now", "Since", "Until", "Sleep", "After", "AfterFunc", "Tick", "NewTimer", "NewTicker"}
	inspect(t, parts+"plan", func(node ast.Node, at token.Position) {
		if name, ok := node.(*ast.SelectorExpr); ok && types.ExprString(name.X) == "time" {
			assert.False(t, slices.Contains(clock, name.Sel.Name), "%s uses time.%s", at, name.Sel)
		}
	})
}

func TestTheWorkerOnlyConnectsTheParts(t *testing.T) {
	var methods []string
	inspect(t, "rebuild", func(node ast.Node, _ token.Position) {
		if f, ok := node.(*ast.FuncDecl); ok && f.Recv != nil && strings.TrimPrefix(types.ExprString(f.Recv.List[0].Type), "*") == "Worker" {
			methods = append(methods, f.Name.Name)
		}
	})
	require.NotEmpty(t, methods)
	assert.LessOrEqual(t, len(methods), 35, "move decisions into a part; Worker has %v", methods)
}
