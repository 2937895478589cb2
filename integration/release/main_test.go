//go:build release

// Package release_test checks the checkout against the released commit: that it offers all that
// the release did, and that it can take over a deployment from it.
package release_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/localserver"
)

// releasedCommit is the last release. Move it forward with each new one.
const releasedCommit = "77c1fb0ebf65c12dc9f9b066bff6dd2eb1b22ed8"

// The folders of the two versions' source. TestMain sets them.
var releasedTree, currentTree string

func TestMain(m *testing.M) {
	if err := findTrees(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	rig.Main(m, func() { _ = os.RemoveAll(releasedTree) })
}

func findTrees() (err error) {
	if currentTree, err = localserver.Checkout(); err != nil {
		return err
	}
	// Go's build cache goes by path, so a temporary folder would be compiled afresh in every run.
	releasedTree = filepath.Join(currentTree, "bin", "released")
	return extract(currentTree, releasedCommit, releasedTree)
}

// extract replaces a folder with the files of a commit.
func extract(clone, commit, folder string) error {
	archive, err := output(command(clone, "git", "archive", commit))
	if err != nil {
		return fmt.Errorf("the released commit %s is not in the history of %s; in a shallow clone, run `git fetch --unshallow`, "+
			"and otherwise work in a full clone: %w", commit, clone, err)
	}
	if err := os.RemoveAll(folder); err != nil {
		return err
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	unpack := command(folder, "tar", "-xf", "-")
	unpack.Stdin = strings.NewReader(archive)
	_, err = output(unpack)
	return err
}

var buildReleased = sync.OnceValues(func() (string, error) {
	path := filepath.Join(releasedTree, "rebuilder")
	_, err := output(command(releasedTree, "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", path, "./cmd/rebuilder"))
	return path, err
})

// binaries returns the paths of the two versions of rebuilder.
func binaries(t *testing.T) (released, current string) {
	t.Helper()
	released, err := buildReleased()
	require.NoError(t, err)
	return released, rig.Binary(t)
}

func command(folder, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = folder
	return cmd
}

// output runs a command that must succeed, and returns its stdout.
func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return string(stdout), nil
}

// ask runs a command of rebuilder's that needs no config.
func ask(t *testing.T, program string, args ...string) string {
	t.Helper()
	stdout, err := output(command(t.TempDir(), program, args...))
	require.NoError(t, err)
	return stdout
}

// numbers is a table of n, from 1 to count.
func numbers(count int) string {
	const digits = "(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"
	return fmt.Sprintf("(SELECT 1 + a.d + 10*b.d + 100*c.d + 1000*e.d n FROM %[1]s a, %[1]s b, %[1]s c, %[1]s e HAVING n <= %[2]d) numbers", digits, count)
}

func TestACloneWithoutTheCommitIsToldHowToGetIt(t *testing.T) {
	clone := t.TempDir()
	_, err := output(command(clone, "git", "init"))
	require.NoError(t, err)
	assert.ErrorContains(t, extract(clone, releasedCommit, t.TempDir()), "git fetch --unshallow")
}
