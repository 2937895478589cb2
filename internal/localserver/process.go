package localserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

// patience bounds a start or a clean stop. It allows for a machine that is very busy.
const patience = 3 * time.Minute

// Process is a server that can be stopped and started again, with the same ports and files.
// Its methods are for one goroutine at a time.
type Process struct {
	// Command is what Start runs. It may be changed between a Stop and a Start.
	Command []string
	// Env is added to the environment that it inherits.
	Env []string
	// Ready returns nil once the server does its job.
	Ready func(context.Context) error

	name    string
	folder  *Folder
	ports   []*Port
	running *os.Process
	exited  chan struct{}
	code    int // set before exited is closed
}

// NewProcess makes a folder and reserves ports for a server. The caller sets Command and Ready,
// and calls Close in the end.
func NewProcess(name string, ports int) (*Process, error) {
	folder, err := NewFolder(name)
	if err != nil {
		return nil, err
	}
	p := &Process{name: name, folder: folder}
	for range ports {
		port, err := ReservePort()
		if err != nil {
			p.Close()
			return nil, err
		}
		p.ports = append(p.ports, port)
	}
	return p, nil
}

// Addr returns the host:port of the server's first port.
func (p *Process) Addr() string { return p.ports[0].Addr() }

// Path returns the path of a file in the server's folder.
func (p *Process) Path(name string) string { return filepath.Join(p.folder.Path, name) }

// Start runs the server and waits until it is ready.
func (p *Process) Start(ctx context.Context) error {
	if err := p.Launch(); err != nil {
		return fmt.Errorf("start %s: %w", p.name, err)
	}
	if err := p.await(ctx); err != nil {
		p.Kill()
		return fmt.Errorf("start %s: %w; its log ends:\n%s", p.name, err, p.Log())
	}
	return nil
}

// FirstStart is Start for a new server, whose preparation ended with an error or nil. If either fails, it closes the server.
func (p *Process) FirstStart(ctx context.Context, err error) (*Process, error) {
	if err == nil {
		err = p.Start(ctx)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Launch runs the server, and does not wait for it.
func (p *Process) Launch() error {
	if p.alive() {
		return errors.New("it is running already")
	}
	log, err := os.OpenFile(p.Path("log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }() // the server writes through its own copy
	cmd := exec.Command(p.Command[0], p.Command[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.folder.Path, log, log
	cmd.Env = append(cmd.Environ(), p.Env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Ctrl-C is for the owner to handle
	if err := cmd.Start(); err != nil {
		return err
	}
	janitor, err := hireJanitor(`kill -KILL "$1"`, strconv.Itoa(cmd.Process.Pid))
	if err != nil {
		return errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	exited := make(chan struct{})
	p.running, p.exited = cmd.Process, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait()
		p.code = cmd.ProcessState.ExitCode()
		janitor.dismiss()
	}()
	return nil
}

func (p *Process) await(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := p.probe(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return errors.New("it exited")
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		case <-time.After(pause):
		}
	}
}

func (p *Process) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return p.Ready(ctx)
}

func (p *Process) alive() bool {
	_, ended := p.Exit()
	return p.running != nil && !ended
}

// Exit reports whether the server has ended, and its exit code, which is -1 if a signal ended it.
func (p *Process) Exit() (code int, ended bool) {
	select {
	case <-p.exited:
		return p.code, true
	default:
		return 0, false
	}
}

// Pid returns the process id of the server's latest start.
func (p *Process) Pid() int { return p.running.Pid }

// Signal sends the server a signal.
func (p *Process) Signal(signal os.Signal) error { return p.running.Signal(signal) }

// Stop shuts the server down cleanly, if it is running.
func (p *Process) Stop() error {
	if !p.alive() {
		return nil
	}
	_ = p.running.Signal(syscall.SIGTERM) // fails only if it has just exited
	_ = p.Resume()
	select {
	case <-p.exited:
		return nil
	case <-time.After(patience):
		p.Kill()
		return fmt.Errorf("%s ignored SIGTERM; its log ends:\n%s", p.name, p.Log())
	}
}

// Kill ends the server as a crash would, if it is running.
func (p *Process) Kill() {
	if p.alive() {
		_ = p.running.Kill()
		<-p.exited
	}
}

// Pause freezes the server: its connections stay open and nothing answers.
func (p *Process) Pause() error { return p.running.Signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (p *Process) Resume() error { return p.running.Signal(syscall.SIGCONT) }

// Log returns the end of what the server has printed.
func (p *Process) Log() string {
	log, err := os.ReadFile(p.Path("log"))
	if err != nil {
		return err.Error()
	}
	return string(log[max(0, len(log)-4096):])
}

// Close kills the server, removes its files and releases its ports.
func (p *Process) Close() {
	p.Kill()
	p.folder.Remove()
	for _, port := range p.ports {
		port.Release()
	}
}
