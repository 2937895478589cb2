//go:build release

package release_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"
)

const module = "github.com/rebuilder/rebuilder"

var (
	loadReleased = sync.OnceValues(func() ([]*packages.Package, error) { return load(releasedTree) })
	loadCurrent  = sync.OnceValues(func() ([]*packages.Package, error) { return load(currentTree) })
)

// sources returns the packages of the two versions' product, with their syntax and types.
func sources(t *testing.T) (released, current []*packages.Package) {
	t.Helper()
	binaries(t) // Loading compiles the same packages, and would do it a second time beside a build.
	released, err := loadReleased()
	require.NoError(t, err)
	current, err = loadCurrent()
	require.NoError(t, err)
	return released, current
}

// load type-checks the binary, the public packages, and what they import from the module.
func load(tree string) ([]*packages.Package, error) {
	config := &packages.Config{Dir: tree, BuildFlags: []string{"-buildvcs=false"}, Mode: packages.NeedName | packages.NeedFiles | packages.NeedImports | packages.NeedDeps}
	all, err := packages.Load(config, "./...")
	if err != nil {
		return nil, err
	}
	roots := slices.DeleteFunc(all, func(p *packages.Package) bool { return !isPublic(p) && p.PkgPath != module+"/cmd/rebuilder" })
	var paths []string
	for p := range packages.Postorder(roots) {
		if strings.HasPrefix(p.PkgPath+"/", module+"/") {
			paths = append(paths, p.PkgPath)
		}
	}
	config.Mode = packages.LoadSyntax
	product, err := packages.Load(config, paths...)
	if err == nil && len(product) != len(paths) {
		return nil, fmt.Errorf("go list gave %d of the %d packages of %s", len(product), len(paths), tree)
	}
	for _, p := range product {
		for _, problem := range p.Errors {
			err = errors.Join(err, problem)
		}
	}
	return product, err
}

// isPublic reports whether another module can import a package.
func isPublic(p *packages.Package) bool {
	return p.Name != "main" && len(p.GoFiles) > 0 && !slices.Contains(strings.Split(p.PkgPath, "/"), "internal")
}
