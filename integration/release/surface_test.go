//go:build release

package release_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// surface is a set of facts that a user can rely on, such as "rebuilder sweep --json".
// A new version may add facts, and must lose none.
type surface map[string]bool

func (s surface) add(format string, args ...any) { s[fmt.Sprintf(format, args...)] = true }

// lostIn returns, sorted, the facts that another surface lacks.
func (s surface) lostIn(other surface) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s)), func(fact string) bool { return other[fact] })
}

func assertKept(t *testing.T, released, current surface) {
	t.Helper()
	require.NotEmpty(t, released, "nothing was found in the release, so nothing would be checked")
	if lost := released.lostIn(current); len(lost) > 0 {
		t.Errorf("the release has these, and the checkout does not:\n%s", strings.Join(lost, "\n"))
	}
}

func TestASurfaceMayGrowAndMayNotShrink(t *testing.T) {
	small, large := surface{"a": true}, surface{"a": true, "b": true}
	assert.Empty(t, small.lostIn(large))
	assert.Equal(t, []string{"b"}, large.lostIn(small))
}
