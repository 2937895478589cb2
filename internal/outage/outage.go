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
	name      string
	log       *slog.Logger
	downSince atomic.Pointer[time.Time]
}

// New tracks a server. The name, such as "Redis at 127.0.0.1:6379", holds no secret.
func New(name string, log *slog.Logger) *Server {
	return &Server{name: name, log: log}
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
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := op()
		if IsTrouble(err) {
			err = Permanent(err)
		}
		return struct{}{}, err
	},
		backoff.WithBackOff(NewBackoff()),
		backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) { s.Failed(err) }))
	if err == nil || IsTrouble(err) {
		s.Answered()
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

// Failed notes that the server did not answer.
func (s *Server) Failed(err error) {
	now := time.Now()
	if s.downSince.CompareAndSwap(nil, &now) {
		s.log.Warn("waiting for "+s.name, "error", err)
	}
}

// Answered notes that the server answered.
func (s *Server) Answered() {
	if since := s.downSince.Swap(nil); since != nil {
		s.log.Info(s.name+" is back", "after", time.Since(*since).Round(time.Millisecond))
	}
}

// Down reports whether the last call to the server failed.
func (s *Server) Down() bool { return s.downSince.Load() != nil }
