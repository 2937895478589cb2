package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
)

// invokeRoot runs a command line, with a command "try" that ends with the given error.
func invokeRoot(ctx context.Context, result error, args ...string) (stdout, stderr string, code int) {
	var out, errOut strings.Builder
	root := newRootCommand()
	root.AddCommand(&cobra.Command{Use: "try", RunE: func(*cobra.Command, []string) error { return result }})
	root.SetOut(&out)
	root.SetErr(&errOut)
	code = execute(ctx, root, args)
	return out.String(), errOut.String(), code
}

func TestBadUsageExitsTwoAndPointsToHelp(t *testing.T) {
	for line, want := range map[string]string{
		"vrsion":          `unknown command "vrsion" (did you mean "version"?)`,
		"help vrsion":     `unknown command "vrsion" (did you mean "version"?)`,
		"help bloom nope": `unknown command "nope"`,
		"version --nope":  "unknown flag",
		"version extra":   `version takes only flags; leave out "extra"`,
		"status user":     "status takes only flags",
		"explain":         "explain needs the name of a key",
		"explain a b":     "quote a key that has spaces",
		"bloom check a b": "give the keys on stdin",
		"completion":      "needs a command: bash",
		"completion bsah": `(did you mean "bash"?)`,
	} {
		stdout, stderr, code := invokeRoot(t.Context(), nil, strings.Fields(line)...)
		assert.Equal(t, exitUsage, code, line)
		assert.Contains(t, stderr, want)
		assert.Contains(t, stderr, "--help")
		assert.Empty(t, stdout)
	}
}

func TestTheExitCodeFollowsTheError(t *testing.T) {
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	for _, c := range []struct {
		err    error
		stderr string
		code   int
	}{
		{nil, "", exitOK},
		{errFound, "", exitFailed},
		{errors.New("broke"), "rebuilder: broke\n", exitFailed},
		{fmt.Errorf("sweep: %w", context.Canceled), "rebuilder: interrupted before it was done\n", exitFailed},
		{config.Mistakes{{File: "f", Position: config.Position{Line: 1, Column: 2}, Message: "m"}}, "f:1:2: m\n", exitUsage},
		{checkRuleNames(config.Default(), []string{"x"}), "rebuilder: there is no rule \"x\"; the rules are []\nSee 'rebuilder try --help'.\n", exitUsage},
	} {
		_, stderr, code := invokeRoot(interrupted, c.err, "try")
		assert.Equal(t, c.stderr, stderr)
		assert.Equal(t, c.code, code, c.stderr)
	}
}

func TestVersionSchemaAndCompletionNeedNoConfig(t *testing.T) {
	for line, want := range map[string]string{
		"version": "rebuilder ", "version --json": `{"version":"`, "schema": `"$schema"`,
		"completion bash": "bash completion", "--help": "Examples:",
	} {
		stdout, stderr, code := invokeRoot(t.Context(), nil, strings.Fields(line)...)
		assert.Equal(t, exitOK, code, stderr)
		assert.Contains(t, stdout, want)
		assert.Equal(t, strings.HasPrefix(stdout, "{"), json.Valid([]byte(stdout)))
	}
}

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	var check func(cmd *cobra.Command)
	check = func(cmd *cobra.Command) {
		assert.NotEmpty(t, cmd.Short, cmd.CommandPath())
		assert.True(t, cmd.HasExample() || cmd.HasSubCommands(), cmd.CommandPath())
		for _, sub := range cmd.Commands() {
			check(sub)
		}
	}
	check(newRootCommand())
}

func TestRuleNamesCompleteFromAConfigWithMistakes(t *testing.T) {
	a := &app{configPath: filepath.Join(t.TempDir(), "rebuilder.yaml")}
	require.NoError(t, os.WriteFile(a.configPath, []byte("rules: [{name: user}, {name: page}, {}]"), 0o600))
	names, _ := a.completeRules(nil, []string{"user"}, "")
	assert.Equal(t, []string{"page"}, names)
}
