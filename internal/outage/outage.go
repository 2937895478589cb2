// Package outage waits for a server that is down, with one log line when it
// goes and one when it is back, however many goroutines are waiting.
package outage

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Server tracks whether one server answers.
type Server struct {
	name  string
	log   *slog.Logger
	spell atomic.Pointer[spell]
}

// spell is a time in which a server was up, or down.
type spell struct {
	down  bool
	since time.Time
}

// New tracks a server. The name, such as "Redis at 127.0.0.1:6379", holds no secret.
func New(name string, log *slog.Logger) *Server {
	s := &Server{name: name, log: log}
	s.spell.Store(&spell{})
	return s
}

// Permanent wraps an error that waiting cannot cure, so that Retry returns it.
func Permanent(err error) error { return backoff.Permanent(err) }

// jittered spreads each pause evenly over half to one and a half of its length.
type jittered struct{ backoff.BackOff }

// NextBackOff draws from the clock, so that under a simulated one a run repeats exactly.
func (j jittered) NextBackOff() time.Duration {
	pause := j.BackOff.NextBackOff()
	return pause/2 + time.Duration(rand.NewPCG(uint64(time.Now().UnixNano()), 0).Uint64()%uint64(pause))
}

// NewBackoff returns jittered pauses that grow from 50 ms to about 2 s.
func NewBackoff() backoff.BackOff {
	return jittered{&backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, Multiplier: 2, MaxInterval: 2 * time.Second}}
}

// Retry calls op until it succeeds, meets a [Trouble], fails permanently or ctx ends.
func (s *Server) Retry(ctx context.Context, op func() error) error {
	var call Call
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		call = s.Begin()
		err := op()
		if IsTrouble(err) {
			err = Permanent(err)
		}
		return struct{}{}, err
	},
		backoff.WithBackOff(NewBackoff()),
		backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) { call.Failed(err) }))
	if err == nil || IsTrouble(err) {
		call.Answered()
	}
	return err
}

// Insist is Retry for work that needs the whole server, and so waits out a [Trouble] too.
func (s *Server) Insist(ctx context.Context, op func() error) error {
	return s.Retry(ctx, func() error {
		err := op()
		if t, ok := errors.AsType[Trouble](err); ok {
			return errors.New(t.Problem + "; " + t.Fix)
		}
		return err
	})
}

// Call is a call to a server. If the server has gone or come back since the call began, its outcome is old news, and changes nothing.
type Call struct {
	server *Server
	began  *spell
}

// Begin notes the start of a call that may overlap with others.
func (s *Server) Begin() Call { return Call{s, s.spell.Load()} }

// Failed notes that the server did not answer.
func (c Call) Failed(err error) {
	if !c.began.down && c.server.spell.CompareAndSwap(c.began, &spell{down: true, since: time.Now()}) {
		c.server.log.Warn("waiting for "+c.server.name, "error", err)
	}
}

// Answered notes that the server answered.
func (c Call) Answered() {
	if c.began.down && c.server.spell.CompareAndSwap(c.began, &spell{since: time.Now()}) {
		c.server.log.Info(c.server.name+" is back", "after", time.Since(c.began.since).Round(time.Millisecond))
	}
}

// Failed is [Call.Failed] for calls that do not overlap.
func (s *Server) Failed(err error) { s.Begin().Failed(err) }

// Answered is [Call.Answered] for calls that do not overlap.
func (s *Server) Answered() { s.Begin().Answered() }

// Down reports whether the last call to the server failed.
func (s *Server) Down() bool { return s.spell.Load().down }
