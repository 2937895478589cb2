// Package layout_test holds the module's imports to the layout in docs/architecture.md.
package layout_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/rebuilder/rebuilder/"

// pkg is a package without its tests. Paths within the module lack its name.
type pkg struct {
	ImportPath, Dir  string
	Imports, GoFiles []string
	// own holds those of Imports that are in the module.
	own []string
}

var listPackages = sync.OnceValues(func() (map[string]pkg, error) {
	out, err := exec.Command("go", "list", "-json=ImportPath,Dir,Imports,GoFiles", module+"...").Output()
	all := map[string]pkg{}
	for decoder := json.NewDecoder(bytes.NewReader(out)); err == nil && decoder.More(); {
		var p pkg
		err = decoder.Decode(&p)
		for _, path := range p.Imports {
			if path, ok := strings.CutPrefix(path, module); ok {
				p.own = append(p.own, path)
			}
		}
		p.ImportPath = strings.TrimPrefix(p.ImportPath, module)
		all[p.ImportPath] = p
	}
	return all, err
})

// packages returns those that match a pattern, and fails if there are none.
func packages(t *testing.T, pattern string) []pkg {
	t.Helper()
	all, err := listPackages()
	require.NoError(t, err)
	found := slices.DeleteFunc(slices.Collect(maps.Values(all)), func(p pkg) bool { return !matches(p.ImportPath, pattern) })
	require.NotEmpty(t, found, "no package matches %s", pattern)
	return found
}

// matches takes patterns as the go command does: a path, or a path and /... for all below it too.
func matches(path string, patterns ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		root, below := strings.CutSuffix(pattern, "/...")
		return path == root || below && strings.HasPrefix(path, root+"/")
	})
}

var (
	// product lists the top-level folders that ship.
	product     = []string{"bloomsync", "cache", "cdc", "cmd", "rebuild"}
	testSupport = []string{"internal/testenv/...", "internal/localserver"}
)

// mayImport lists all that each package may import of this module.
var mayImport = map[string][]string{
	"cmd/...":          {"cmd/...", "rebuild", "cdc/...", "bloomsync", "cache", "internal/..."},
	"rebuild/...":      {"rebuild/internal/...", "cdc", "bloomsync", "internal/..."},
	"cache/...":        {"bloomsync", "internal/..."},
	"bloomsync/...":    {"internal/..."},
	"cdc/binlog/...":   {"cdc", "cdc/internal/...", "cdc/binlog/internal/...", "internal/..."},
	"cdc/kafka/...":    {"cdc", "cdc/internal/...", "cdc/kafka/internal/...", "internal/..."},
	"cdc/topics/...":   {"cdc", "cdc/internal/...", "cdc/topics/internal/...", "internal/..."},
	"cdc/internal/...": {"cdc", "cdc/internal/...", "internal/..."},
	"cdc":              {},
	"internal/...":     {"cdc", "internal/..."},
}

func TestImportsPointDown(t *testing.T) {
	for pattern, allowed := range mayImport {
		for _, p := range packages(t, pattern) {
			for _, path := range p.own {
				assert.True(t, matches(path, allowed...), "%s imports %s, but %s may import only %v", p.ImportPath, path, pattern, allowed)
			}
		}
	}
}

func TestEveryPackageThatShipsHasARuleAndNoTestSupport(t *testing.T) {
	for _, folder := range append([]string{"internal"}, product...) {
		for _, p := range packages(t, folder+"/...") {
			assert.True(t, matches(p.ImportPath, slices.Collect(maps.Keys(mayImport))...), "add %s to mayImport", p.ImportPath)
			for _, path := range p.own {
				assert.False(t, matches(path, testSupport...) && !matches(p.ImportPath, testSupport...), "%s imports %s", p.ImportPath, path)
			}
		}
	}
}

func TestCDCImportsOnlyTheStandardLibrary(t *testing.T) {
	for _, path := range packages(t, "cdc")[0].Imports {
		host, _, _ := strings.Cut(path, "/")
		assert.NotContains(t, host, ".", "cdc imports %s", path)
	}
}

func TestSourcesKnowNoRedis(t *testing.T) {
	for _, p := range packages(t, "cdc/...") {
		for _, path := range p.Imports {
			assert.False(t, matches(path, "github.com/redis/..."), "%s imports %s", p.ImportPath, path)
		}
	}
}

// A folder uses what it imports from internal/, and what that imports in turn. It does not use
// what it reaches only through another folder, or cmd would count as using everything.
func TestInternalHoldsOnlyWhatTwoFoldersShare(t *testing.T) {
	users := map[string][]string{}
	var use func(folder string, p pkg)
	use = func(folder string, p pkg) {
		for _, path := range p.own {
			if matches(path, "internal/...") && !slices.Contains(users[path], folder) {
				users[path] = append(users[path], folder)
				use(folder, packages(t, path)[0])
			}
		}
	}
	for _, folder := range product {
		for _, p := range packages(t, folder+"/...") {
			use(folder, p)
		}
	}
	for _, p := range packages(t, "internal/...") {
		if !matches(p.ImportPath, testSupport...) {
			assert.GreaterOrEqual(t, len(users[p.ImportPath]), 2, "only %v uses %s: move it there", users[p.ImportPath], p.ImportPath)
		}
	}
}
