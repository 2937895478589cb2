//go:build !byaddress

package chaos_test

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
)

// part is a run of one layout that has passed.
type part struct {
	Layout string
	Seed   uint64
	Took   time.Duration
	totals
}

// soak is the parts that have passed in a row, on one version of the code.
type soak struct {
	Digest string
	Parts  []part

	mu sync.Mutex
}

// takeSoak returns what a file has for this code, and removes the file. So a part that ends in any other way than by keep starts the count again.
func takeSoak(t *testing.T, path, digest string) *soak {
	s := &soak{}
	text, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(text, s), "remove %s to start the count again", path)
		require.NoError(t, os.Remove(path))
	}
	if s.Digest != digest {
		return &soak{Digest: digest}
	}
	return s
}

func (s *soak) keep(t *testing.T, path string) {
	text, err := json.Marshal(s)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, text, 0o600))
}

func (s *soak) add(p part) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Parts = append(s.Parts, p)
}

// sum adds up the parts of one layout, or with "" of all.
func (s *soak) sum(layout string) (all totals, took time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.Parts {
		if layout == "" || p.Layout == layout {
			all.add(p.totals)
			took += p.Took
		}
	}
	return all, took
}

// digestOfCode covers the files that the binary and this test are built from.
func digestOfCode(t *testing.T) string {
	const format = `{{if and .Module .Module.Main}}{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{range .EmbedFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{end}}`
	root := rig.Path(t, ".")
	files := []string{rig.Path(t, "go.mod"), rig.Path(t, "go.sum")}
	for _, what := range [][]string{{"./cmd/rebuilder"}, {"-test", "-tags", "long", "./integration/chaos"}} {
		list := exec.CommandContext(t.Context(), "go", append([]string{"list", "-deps", "-f", format}, what...)...)
		list.Dir, list.Stderr = root, t.Output()
		output, err := list.Output()
		require.NoError(t, err)
		files = append(files, strings.Split(string(output), "\n")...)
	}
	// The test's generated main is named by a path of its own, in the build cache.
	files = slices.DeleteFunc(files, func(file string) bool { return file == "" || strings.Contains(file, "//") })
	slices.Sort(files)
	digest := sha256.New()
	for _, file := range slices.Compact(files) {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		fmt.Fprintf(digest, "%s %x\n", strings.TrimPrefix(file, root), sha256.Sum256(text))
	}
	return fmt.Sprintf("%.6x", digest.Sum(nil))
}

func TestPartsAddUpUntilOneFailsOrTheCodeChanges(t *testing.T) {
	path := filepath.Join(t.TempDir(), "soak.json")
	pass := func(digest string) totals {
		s := takeSoak(t, path, digest)
		s.add(part{Layout: "direct", totals: totals{Faults: 2, Reads: reads{Checked: 1_000_001}, Sweeps: map[string]int{"a.b: the table was dropped": 1}}})
		s.keep(t, path)
		other, _ := s.sum("cluster")
		assert.Zero(t, other.Faults)
		all, _ := s.sum("direct")
		return all
	}
	pass("a")
	all := pass("a")
	assert.EqualValues(t, 4, all.Faults)
	assert.Contains(t, all.tables(), "| Checked reads | 2,000,002 |")
	assert.Contains(t, all.tables(), "| A table came, went or was emptied | 2 |")

	assert.EqualValues(t, 2, pass("b").Faults, "other code")
	takeSoak(t, path, "b")
	assert.EqualValues(t, 2, pass("b").Faults, "after a part that did not pass")
}
