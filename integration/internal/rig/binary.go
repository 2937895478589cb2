package rig

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/localserver"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// raceOptions spare each exit the second that the race detector otherwise waits.
const raceOptions = "GORACE=atexit_sleep_ms=0"

// binary is built when a test first asks for it.
var binary struct {
	once   sync.Once
	folder *localserver.Folder
	err    error
}

// Binary returns the path of rebuilder, built with the race detector if the test was, unless a variable names one.
func Binary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("REBUILDER_TEST_BINARY"); path != "" {
		return path
	}
	binary.once.Do(func() { binary.err = build() })
	require.NoError(t, binary.err)
	return filepath.Join(binary.folder.Path, "rebuilder")
}

func (r *Rig) program(t testing.TB) string {
	t.Helper()
	if r.Program != "" {
		return r.Program
	}
	return Binary(t)
}

func build() (err error) {
	if binary.folder, err = localserver.NewProgramFolder("binary"); err != nil {
		return err
	}
	output, err := exec.Command("go", "build", "-race="+cmp.Or(buildSetting("-race"), "false"), "-ldflags=-w", "-o", binary.folder.Path,
		"github.com/rebuilder/rebuilder/cmd/rebuilder").CombinedOutput()
	if err != nil {
		return fmt.Errorf("build rebuilder: %w\n%s", err, output)
	}
	return nil
}

// buildSetting returns a flag that the test was built with, or "".
func buildSetting(flag string) string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == flag {
				return setting.Value
			}
		}
	}
	return ""
}

func removeBinary() {
	if binary.folder != nil {
		binary.folder.Remove()
	}
}

// Result is what a command printed, and its exit code.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run runs a command such as "sweep", "item" with the rig's config, and waits for it to end.
func (r *Rig) Run(t testing.TB, args ...string) Result {
	t.Helper()
	return r.RunWithInput(t, "", args...)
}

// RunWithInput is Run with a standard input.
func (r *Rig) RunWithInput(t testing.TB, input string, args ...string) Result {
	t.Helper()
	config := filepath.Join(t.TempDir(), "rebuilder.yaml")
	r.Config.write(t, config, testenv.FreeAddr(t))
	program := r.program(t)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, append([]string{"--config", config}, args...)...)
	var stdout, stderr bytes.Buffer
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(cmd.Environ(), raceOptions), strings.NewReader(input), &stdout, &stderr
	err := cmd.Run()
	require.NoError(t, ctx.Err(), "rebuilder %s did not end; it printed:\n%s", args, &stderr)
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		require.NoError(t, err)
	}
	checkOutput(t, stdout.String()+stderr.String())
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// checkOutput fails the test for what no run may ever print.
func checkOutput(t testing.TB, output string) {
	t.Helper()
	for _, forbidden := range []string{Password, "WARNING: DATA RACE", "\ngoroutine "} {
		if at := strings.Index(output, forbidden); at >= 0 {
			assert.Fail(t, "rebuilder printed "+strconv.Quote(forbidden), "%.6000s", output[max(0, at-300):])
		}
	}
}
