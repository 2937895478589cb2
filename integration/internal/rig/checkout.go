package rig

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/localserver"
)

// Path returns the absolute path of a file in the checkout.
func Path(t testing.TB, path string) string {
	t.Helper()
	root, err := localserver.Checkout()
	require.NoError(t, err)
	return filepath.Join(root, path)
}

// ReadFile returns the text of a file in the checkout.
func ReadFile(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(Path(t, path))
	require.NoError(t, err)
	return string(content)
}
