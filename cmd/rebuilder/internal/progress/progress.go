// Package progress shows how far a long job has come: as a bar on a terminal,
// and elsewhere as a plain line every few seconds.
package progress

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/rebuild"
)

// Meter follows one job. It is safe for concurrent use.
type Meter struct {
	began time.Time
	stop  func()

	mu    sync.Mutex
	state state
	// logged holds the reasons for holding back that the log has been told. It is nil where a bar shows them.
	logged map[string]bool
}

// IsTerminal reports whether w can show a bar.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// Start shows a job on w, which is usually stderr, until Done. The label names the job, such as
// "backfill product", and the unit is what it counts. A failure to write does not fail the job.
func Start(w io.Writer, label, unit string) *Meter {
	m := &Meter{began: time.Now(), state: state{label: label, unit: unit}}
	every, draw, erase := 5*time.Second, state.line, ""
	if IsTerminal(w) {
		every, erase = 100*time.Millisecond, EraseLine
		draw = func(s state) string { return s.bar(columns(w.(*os.File))) }
	} else {
		m.logged = map[string]bool{"": true}
	}
	stopDrawing := outage.Tick(context.Background(), every, func(context.Context) { fmt.Fprint(w, draw(m.snapshot())) })
	m.stop = sync.OnceFunc(func() {
		stopDrawing()
		fmt.Fprintln(w, erase+m.snapshot().summary())
	})
	return m
}

func columns(terminal *os.File) int {
	if width, _, err := term.GetSize(int(terminal.Fd())); err == nil && width > 0 {
		return width
	}
	return 80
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
		slog.Info(m.state.label+" holds back", "reason", p.Holding)
	}
}

// Count is Update for a job that never holds back or resumes.
func (m *Meter) Count(done, total int64) { m.Update(rebuild.Progress{Done: done, Total: total}) }

// Done ends the display with a line of totals, whether or not the job
// succeeded. It may be called again.
func (m *Meter) Done() { m.stop() }
