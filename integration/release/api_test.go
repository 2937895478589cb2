//go:build release

package release_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

func publicAPI(product []*packages.Package) *apidiff.Module {
	api := &apidiff.Module{Path: module}
	for _, p := range product {
		if isPublic(p) {
			api.Packages = append(api.Packages, p.Types)
		}
	}
	return api
}

func TestTheGoAPIIsKept(t *testing.T) {
	t.Parallel()
	released, current := sources(t)
	api := publicAPI(released)
	require.NotEmpty(t, api.Packages)
	for _, change := range apidiff.ModuleChanges(api, publicAPI(current)).Changes {
		if !change.Compatible {
			t.Error(change.Message)
		}
	}
}
