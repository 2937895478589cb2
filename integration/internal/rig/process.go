package rig

import (
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/localserver"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// Process is a running rebuilder. It is killed when the test ends, and its log is shown if the test failed.
type Process struct {
	// Addr is where it listens.
	Addr string

	process *localserver.Process
	// service is false for a command that ends by itself.
	service bool
	// ending says that the test has ended the process, or expects it to end.
	ending bool
}

// Start runs the service with flags such as "--role", "worker", and waits until it is ready.
func (r *Rig) Start(t testing.TB, flags ...string) *Process {
	t.Helper()
	p := r.Launch(t, append([]string{"run"}, flags...)...)
	p.AwaitReady(t)
	return p
}

// Launch begins any command, such as "run" or "tail", with the config as it is now. It waits for nothing.
func (r *Rig) Launch(t testing.TB, args ...string) *Process {
	t.Helper()
	process, err := localserver.NewRebuilder(r.program(t), args...)
	require.NoError(t, err)
	t.Cleanup(process.Close)
	r.Config.write(t, process.Path(localserver.ConfigFile), process.Addr())
	process.Env = append([]string{raceOptions}, r.Env...)
	require.NoError(t, process.Launch())

	p := &Process{Addr: process.Addr(), process: process, service: args[0] == "run"}
	r.processes = append(r.processes, p)
	t.Cleanup(func() {
		p.Kill()
		checkOutput(t, p.Log(t))
		if t.Failed() {
			t.Logf("the log of rebuilder %s ends:\n%s", strings.Join(args, " "), process.Log())
		}
	})
	return p
}

// AwaitReady waits for /readyz to answer 200.
func (p *Process) AwaitReady(t testing.TB) {
	t.Helper()
	testenv.Eventually(t, "rebuilder to be ready", func() bool {
		p.requireRunning(t)
		return p.Status("/readyz") == http.StatusOK
	})
}

func (p *Process) requireRunning(t testing.TB) {
	t.Helper()
	if code, ended := p.process.Exit(); ended {
		t.Fatalf("rebuilder exited with code %d", code)
	}
}

// Stop sends SIGTERM, and requires an exit with code 0.
func (p *Process) Stop(t testing.TB) {
	t.Helper()
	p.Signal(t, syscall.SIGTERM)
	require.Zero(t, p.Wait(t), "the exit code after SIGTERM")
}

// Kill ends the process as kill -9 does, if it is running.
func (p *Process) Kill() {
	p.ending = true
	p.process.Kill()
}

// Signal sends a signal. SIGSTOP freezes the process, and SIGCONT undoes that.
func (p *Process) Signal(t testing.TB, signal os.Signal) {
	t.Helper()
	require.NoError(t, p.process.Signal(signal))
}

// Wait waits for the process to end, and returns its exit code.
func (p *Process) Wait(t testing.TB) (code int) {
	t.Helper()
	p.ending = true
	testenv.Eventually(t, "rebuilder to exit", func() (ended bool) {
		code, ended = p.process.Exit()
		return ended
	})
	return code
}

// Log returns all that the process has printed, on both streams.
func (p *Process) Log(t testing.TB) string {
	t.Helper()
	log, err := os.ReadFile(p.process.Path("log"))
	require.NoError(t, err)
	return string(log)
}

// AwaitLog waits for a line that has all of the texts.
func (p *Process) AwaitLog(t testing.TB, texts ...string) {
	t.Helper()
	testenv.Eventually(t, "a log line with "+strings.Join(texts, " and "), func() bool {
		for line := range strings.Lines(p.Log(t)) {
			if localserver.ContainsAll(line, texts) {
				return true
			}
		}
		return false
	})
}
