package sim

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"
)

// The errors of calls that the scheduler fails.
var (
	errRefused = errors.New("connection refused")
	errLost    = errors.New("the reply was lost")
)

// longestUsual is the longest that a call takes unless it stalls.
const longestUsual = 30 * time.Millisecond

// server is what a call goes to.
type server int

const (
	toRedis server = iota
	toMySQL
	// toWest is the second MySQL, in a run that has one.
	toWest
	toLoader
	// toNothing is for waits that can be long, and cannot fail.
	toNothing
)

// fate is what the scheduler does with a call.
type fate int

const (
	answered fate = iota
	refused
	// lost takes effect, perhaps only in part, and the caller gets an error.
	lost
	// repeated takes effect twice, as when a client retries after a lost reply.
	repeated
)

// process is a caller: one life of a worker, or an application.
type process struct {
	name string
	// reliable exempts it from faults.
	reliable    bool
	dead        atomic.Bool
	frozenUntil time.Time
}

// call is a request that waits for the scheduler.
type call struct {
	from *process
	to   server
	// what describes the call, and has nothing in it that differs between two runs of a seed.
	what func() string
	// when, if set, keeps the call waiting until it holds. Such a call has no effect once its caller has gone.
	when func() bool
	// effect runs on the scheduler's goroutine while all others are blocked. It returns a line for the trace, or "".
	effect func(partly bool) string

	// routine is set for what goes on for ever.
	routine bool

	// stack is that of its caller.
	stack [24]uintptr

	ctx   context.Context
	fate  fate
	at    time.Time
	reply chan error
}

// callers names the functions that have made the call, which tells apart two that are otherwise alike.
func (c *call) callers() (names string) {
	frames := runtime.CallersFrames(c.stack[:])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		names += frame.Function
	}
	return names
}

// scheduler lets calls take effect one at a time, in an order and with faults that only the seed decides.
// Only its own goroutine uses it, apart from wait.
type scheduler struct {
	*rand.Rand
	began time.Time
	// failures and stalls are the shares of calls that fail, and that take up to seconds.
	failures, stalls float64
	downUntil        [toNothing + 1]time.Time
	// calmAt is when the last call that was held up goes ahead.
	calmAt time.Time
	// trace is nil unless the steps are kept.
	trace *strings.Builder
	steps int

	mu      sync.Mutex
	arrived []*call
	signal  chan struct{}
	// blocked wait for their condition, and queue, in order, for their time.
	blocked, queue []*call
}

func newScheduler(seed uint64) *scheduler {
	return &scheduler{Rand: rand.New(rand.NewPCG(seed, 0)), began: time.Now(), signal: make(chan struct{}, 1)}
}

func (s *scheduler) chance(p float64) bool { return s.Float64() < p }

// upTo is exact to the nanosecond, so that no two events share an instant by accident.
func (s *scheduler) upTo(d time.Duration) time.Duration { return 1 + time.Duration(s.Int64N(int64(d))) }

func (s *scheduler) log(who, format string, args ...any) {
	if s.trace != nil {
		fmt.Fprintf(s.trace, "%10.6f %-9s %s\n", time.Since(s.began).Seconds(), who, fmt.Sprintf(format, args...))
	}
}

// wait makes a call. If ctx ends first, a request that is on its way may still take effect.
func (s *scheduler) wait(ctx context.Context, c *call) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if c.from.dead.Load() {
		return errRefused
	}
	c.ctx, c.reply = ctx, make(chan error, 1)
	runtime.Callers(2, c.stack[:])
	s.mu.Lock()
	s.arrived = append(s.arrived, c)
	s.mu.Unlock()
	select {
	case s.signal <- struct{}{}:
	default:
	}
	select {
	case err := <-c.reply:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// after has the scheduler itself do something later.
func (s *scheduler) after(d time.Duration, do func()) {
	s.enqueue(&call{effect: func(bool) string { do(); return "" }}, d)
}

// every is after, again and again.
func (s *scheduler) every(d time.Duration, do func()) {
	s.enqueue(&call{routine: true, effect: func(bool) string { do(); s.every(d, do); return "" }}, d)
}

func (s *scheduler) enqueue(c *call, after time.Duration) {
	c.at = time.Now().Add(after)
	if after > longestUsual && c.at.After(s.calmAt) && !c.routine {
		s.calmAt = c.at
	}
	at := slices.IndexFunc(s.queue, func(other *call) bool { return other.at.After(c.at) })
	if at < 0 {
		at = len(s.queue)
	}
	s.queue = slices.Insert(s.queue, at, c)
}

// admit draws the fate of each call that is new, or whose condition has come true.
func (s *scheduler) admit() {
	s.mu.Lock()
	arrived := s.arrived
	s.arrived = nil
	s.mu.Unlock()
	// Goroutines have raced to make these, so their order means nothing.
	slices.SortFunc(arrived, func(a, b *call) int {
		if a.from != b.from {
			return strings.Compare(a.from.name, b.from.name)
		}
		if order := strings.Compare(a.what(), b.what()); order != 0 {
			return order
		}
		return strings.Compare(a.callers(), b.callers())
	})
	s.blocked = slices.DeleteFunc(append(s.blocked, arrived...), func(c *call) bool {
		switch {
		case c.ctx.Err() != nil:
		case c.when != nil && !c.when():
			return false
		default:
			if !c.from.reliable && c.to != toNothing && s.chance(s.failures) {
				c.fate = refused + fate(s.IntN(3))
			}
			s.enqueue(c, s.delay(c))
		}
		return true
	})
}

func (s *scheduler) delay(c *call) time.Duration {
	switch {
	case !c.from.reliable && s.chance(s.stalls):
		return s.upTo(1500 * time.Millisecond)
	case s.chance(0.1):
		return s.upTo(longestUsual)
	}
	return s.upTo(2 * time.Millisecond)
}

// step waits for the next call's time, and lets it go.
func (s *scheduler) step() {
	for {
		synctest.Wait()
		select {
		case <-s.signal:
		default:
		}
		s.admit()
		wait := time.Until(s.queue[0].at)
		if wait <= 0 {
			break
		}
		timer := time.NewTimer(wait)
		select {
		case <-timer.C:
		case <-s.signal: // A timer has led to a call, which may come first.
			timer.Stop()
		}
	}
	c := s.queue[0]
	s.queue, s.steps = slices.Delete(s.queue, 0, 1), s.steps+1
	if c.from == nil {
		c.effect(false)
	} else {
		s.release(c)
	}
}

func (s *scheduler) release(c *call) {
	now := time.Now()
	switch {
	case c.when != nil && (c.ctx.Err() != nil || !c.when()):
		s.blocked = append(s.blocked, c)
		return
	case now.Before(c.from.frozenUntil):
		s.enqueue(c, c.from.frozenUntil.Sub(now)+s.upTo(time.Millisecond))
		return
	case now.Before(s.downUntil[c.to]):
		c.fate = refused
	}
	result, err := "", errRefused
	if c.fate != refused {
		result, err = c.effect(c.fate == lost && s.chance(0.5)), nil
	}
	if s.trace != nil {
		s.log(c.from.name, "%s -> %s%s", c.what(), result, [...]string{"", "refused", " (reply lost)", " (reply lost, sent again)"}[c.fate])
	}
	switch c.fate {
	case repeated:
		c.fate = answered
		s.enqueue(c, s.delay(c))
		return
	case lost:
		err = errLost
	}
	if s.chance(0.15) {
		s.after(s.delay(c), func() { c.reply <- err })
	} else {
		c.reply <- err
	}
}
