// Package progress shows how far a long job has come: as a bar on a terminal,
// and elsewhere as a plain line every few seconds.
package progress

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/rebuilder/rebuilder/rebuild"
)

// Options describes a job.
type Options struct {
	// Label names the job, such as "backfill product".
	Label string
	// Unit is what it counts, "keys" by default.
	Unit string
}

// Meter follows one job. It is safe for concurrent use.
type Meter struct {
	began   time.Time
	stop    func()
	stopped chan struct{}

	mu    sync.Mutex
	state state
	// logged holds the reasons for holding back that the log has been told. It is nil where a bar shows them.
	logged map[string]bool
}

// display draws a job's state. One goroutine uses it.
type display interface {
	show(state)
	clear()
}

// IsTerminal reports whether w can show a bar.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// Start shows a job on w, which is usually stderr, until Done.
func Start(w io.Writer, o Options) *Meter {
	if IsTerminal(w) {
		return start(w, o, &bar{w: w, columns: func() int { return columns(w.(*os.File)) }}, 100*time.Millisecond)
	}
	m := start(w, o, lines{w}, 5*time.Second)
	m.logged = map[string]bool{"": true}
	return m
}

func start(w io.Writer, o Options, d display, every time.Duration) *Meter {
	o.Unit = cmp.Or(o.Unit, "keys")
	quit := make(chan struct{})
	m := &Meter{began: time.Now(), stop: sync.OnceFunc(func() { close(quit) }), stopped: make(chan struct{}), state: state{Options: o}}
	go func() {
		defer close(m.stopped)
		m.draw(d, every, quit)
		_, _ = fmt.Fprintln(w, m.snapshot().summary())
	}()
	return m
}

func (m *Meter) draw(d display, every time.Duration, quit <-chan struct{}) {
	defer d.clear()
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			d.show(m.snapshot())
		case <-quit:
			return
		}
	}
}

func (m *Meter) snapshot() state {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state.elapsed = time.Since(m.began)
	return m.state
}

// Update replaces the job's figures. What other runs did does not go into the rate.
func (m *Meter) Update(p rebuild.Progress) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state.Progress = p
	// Plain lines come seldom, and would miss a short hold. What follows a colon varies too much to be news.
	if reason, _, _ := strings.Cut(p.Holding, ":"); m.logged != nil && !m.logged[reason] {
		m.logged[reason] = true
		slog.Info(m.state.Label+" holds back", "reason", p.Holding)
	}
}

// Count is Update for a job that never holds back or resumes.
func (m *Meter) Count(done, total int64) { m.Update(rebuild.Progress{Done: done, Total: total}) }

// Done ends the display with a line of totals, whether or not the job
// succeeded. It may be called again.
func (m *Meter) Done() {
	m.stop()
	<-m.stopped
}
