// Package clients_test checks the Java and Python libraries from outside. With the tag "clients", it runs the applications in examples/.
package clients_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
)

// squeezed drops indentation and blank lines, and the comments that start with a mark.
func squeezed(text, comment string) string {
	var lines []string
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, comment) {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "\n")
}

func TestTheManualAndTheLibrariesHaveTheScriptsThatGoRuns(t *testing.T) {
	for _, path := range []string{"cache/acquire", "cache/store", "cache/notfound", "internal/lease/renew", "internal/lease/release", "bloomsync/add"} {
		script := rig.ReadFile(t, path+".lua")
		assert.Contains(t, squeezed(rig.ReadFile(t, "docs/protocol.md"), "--"), squeezed(script, "--"), path)
		for _, library := range []string{"clients/java/src", "clients/python/src"} {
			var copies []string
			require.NoError(t, fs.WalkDir(os.DirFS(rig.Path(t, library)), ".", func(name string, _ fs.DirEntry, err error) error {
				if filepath.Base(name) == filepath.Base(path)+".lua" {
					copies = append(copies, rig.ReadFile(t, library+"/"+name))
				}
				return err
			}))
			assert.Equal(t, []string{script}, copies, "%s in %s", path, library)
		}
	}
}

// A quotation is a block of code straight after a link to its file.
var quotation = regexp.MustCompile("(?s)\\]\\(\\.\\./(examples/[^)]+)\\)[^\n]*\n\n```\\w*\n(.*?)```")

func TestTheRecipesQuoteTheApplications(t *testing.T) {
	quotations := quotation.FindAllStringSubmatch(rig.ReadFile(t, "docs/recipes.md"), -1)
	assert.GreaterOrEqual(t, len(quotations), 8)
	for _, q := range quotations {
		assert.Contains(t, squeezed(rig.ReadFile(t, q[1]), "import "), squeezed(q[2], "import "), q[1])
	}
}
