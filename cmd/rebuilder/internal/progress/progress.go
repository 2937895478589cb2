// Package progress shows how far a long job has come: as a bar on a terminal,
// and elsewhere as a plain line every few seconds.
package progress

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

// Options describes a job.
type Options struct {
	// Label names the job, such as "backfill product".
	Label string
	// Unit is what it counts, "keys" by default.
	Unit string
	// Total is how many there are, or 0 if that is unknown.
	Total int64
	// Estimate says that Total is only a guess.
	Estimate bool
}

// Meter follows one job. It is safe for concurrent use, and a nil Meter does nothing.
type Meter struct {
	began   time.Time
	stop    func()
	stopped chan struct{}

	mu    sync.Mutex
	state state
}

// display draws a job's state. One goroutine uses it.
type display interface {
	show(state)
	clear()
}

// Start shows a job on w, which is usually stderr, until Done.
func Start(w io.Writer, o Options) *Meter {
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		return start(w, o, &bar{w: w, columns: func() int { return columns(file) }}, 100*time.Millisecond)
	}
	return start(w, o, lines{w}, 5*time.Second)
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

func (m *Meter) update(change func(*state)) {
	if m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		change(&m.state)
	}
}

// Add counts n more.
func (m *Meter) Add(n int64) { m.update(func(s *state) { s.done += n }) }

// Set replaces the count.
func (m *Meter) Set(done int64) { m.update(func(s *state) { s.done = done }) }

// Resume counts n that an earlier run did. They do not go into the rate.
func (m *Meter) Resume(n int64) { m.update(func(s *state) { s.done, s.resumed = s.done+n, n }) }

// SetTotal replaces the total.
func (m *Meter) SetTotal(total int64, estimate bool) {
	m.update(func(s *state) { s.Total, s.Estimate = total, estimate })
}

// Note shows a remark, such as why the job is holding back, until the next. "" removes it.
func (m *Meter) Note(note string) { m.update(func(s *state) { s.note = note }) }

// Done ends the display with a line of totals, whether or not the job
// succeeded. It may be called again.
func (m *Meter) Done() {
	if m != nil {
		m.stop()
		<-m.stopped
	}
}
