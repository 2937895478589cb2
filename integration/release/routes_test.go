//go:build release

package release_test

import (
	"go/ast"
	"go/constant"
	"go/types"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/types/typeutil"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
)

// releasedRoutes returns the paths that the release's source registers, and those that its page links to.
func releasedRoutes(t *testing.T, p *rig.Process) (paths []string) {
	released, _ := sources(t)
	for _, pkg := range released {
		for expression := range pkg.TypesInfo.Types {
			if pattern, ok := routePattern(pkg.TypesInfo, expression); ok {
				_, path, _ := strings.Cut(pattern, "/")
				paths = append(paths, "/"+strings.TrimSuffix(path, "{$}"))
			}
		}
	}
	require.NotEmpty(t, paths)
	for _, link := range regexp.MustCompile(`(?:href|src)="/?([\w./-]+)"`).FindAllStringSubmatch(p.Get(t, "/"), -1) {
		paths = append(paths, "/"+link[1])
	}
	return paths
}

// routePattern returns the pattern of a call that adds a route, if it is a constant.
func routePattern(info *types.Info, expression ast.Expr) (pattern string, ok bool) {
	call, ok := expression.(*ast.CallExpr)
	if !ok {
		return "", false
	}
	callee := typeutil.StaticCallee(info, call)
	if callee == nil || !strings.HasPrefix(callee.FullName(), "(*net/http.ServeMux).Handle") || info.Types[call.Args[0]].Value == nil {
		return "", false
	}
	return constant.StringVal(info.Types[call.Args[0]].Value), true
}

// routeSurface has the paths that a process answers, each with its media type.
func routeSurface(t *testing.T, p *rig.Process, paths []string) surface {
	s := surface{}
	for _, path := range paths {
		response, err := http.Get("http://" + p.Addr + path)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		if response.StatusCode != http.StatusNotFound {
			media, _, _ := strings.Cut(response.Header.Get("Content-Type"), ";")
			s.add("GET %s gives %s, as %s", path, response.Status, media)
		}
	}
	return s
}
