package consistency

import (
	"context"
	"time"

	"github.com/rebuilder/rebuilder/internal/outage"
)

const (
	// A server's clock is read every clockPause, and sooner if it is in doubt, but never within shortestClockPause.
	clockPause, shortestClockPause = 10 * time.Second, 250 * time.Millisecond
	// clockTries is how often it is asked each time, and clockTimeout how long all of that may take.
	clockTries, clockTimeout = 3, 5 * time.Second
)

// clock is what a meter knows of one MySQL server's time.
type clock struct {
	// At asked, by our clock, the server's showed no more than answer. Both are zero while that is not known.
	asked, answer time.Time
	// server is the one that commits last came from.
	server string
	// fine says that their times have fractions of a second. whole is the last that had none, if none with one has followed.
	fine  bool
	whole int64
	// doubted has it read again soon. It is nil while nothing reads it.
	doubted chan struct{}
}

// follow takes note of where commits come from, and of how exact their times are.
func (c *clock) follow(cs Commits) {
	if cs.server != c.server && cs.server != "" {
		if c.server != "" {
			c.asked, c.answer = time.Time{}, time.Time{}
		}
		c.server = cs.server
	}
	// An exact time now and then falls on a whole second, but hardly two in a row.
	if cs.fine {
		c.fine, c.whole = true, 0
	} else {
		last := cs.micros(cs.list[len(cs.list)-1])
		c.fine, c.whole = c.fine && (c.whole == 0 || c.whole == last), last
	}
}

// latest returns the most that the server's clock can have shown at a time of ours, in Unix microseconds, or 0 if that is not known.
func (c *clock) latest(at time.Time) int64 {
	if c.asked.IsZero() {
		return 0
	}
	return c.answer.Add(at.Sub(c.asked)).UnixMicro()
}

// readClock keeps the answer that bounds the server's clock most closely. Each is taken to be from when
// it was asked for, so a slow one makes commits look slower, never faster.
func readClock(ctx context.Context, now func(context.Context) (time.Time, error)) (asked, answer time.Time, err error) {
	ctx, cancel := context.WithTimeout(ctx, clockTimeout)
	defer cancel()
	for try := range clockTries {
		at := time.Now()
		shown, err := now(ctx)
		if err != nil {
			return asked, answer, err
		}
		if try == 0 || shown.Sub(answer) < at.Sub(asked) {
			asked, answer = at, shown
		}
	}
	return asked, answer, nil
}

// watchClock reads a server's clock until ctx ends. While the server does not answer, the last reading stands.
func (m *Meter) watchClock(ctx context.Context, source string, now func(context.Context) (time.Time, error)) {
	m.mu.Lock()
	c := m.clockOf(source)
	c.doubted = make(chan struct{}, 1)
	m.mu.Unlock()
	for ctx.Err() == nil {
		if asked, answer, err := readClock(ctx, now); err == nil {
			m.mu.Lock()
			c.asked, c.answer = asked, answer
			m.mu.Unlock()
		}
		_ = outage.Sleep(ctx, shortestClockPause) // The loop sees that ctx has ended.
		select {
		case <-time.After(clockPause):
		case <-c.doubted:
		case <-ctx.Done():
		}
	}
}
