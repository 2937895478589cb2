package outage

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newServer() (*Server, *bytes.Buffer) {
	var log bytes.Buffer
	return New("Redis", slog.New(slog.NewTextHandler(&log, nil))), &log
}

func TestAnOutageOfAnyLengthLogsOneLineEachWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, log := newServer()
		back := time.Now().Add(time.Hour)
		var callers sync.WaitGroup
		for range 5 {
			callers.Go(func() {
				assert.NoError(t, s.Retry(t.Context(), func() error {
					if time.Now().Before(back) {
						return io.EOF
					}
					return nil
				}))
			})
		}
		synctest.Wait()
		assert.True(t, s.Down())
		callers.Wait()
		assert.False(t, s.Down())
		assert.WithinDuration(t, back, time.Now(), 3*time.Second)

		lines := strings.Split(strings.TrimSpace(log.String()), "\n")
		require.Len(t, lines, 2)
		assert.Contains(t, lines[0], `"waiting for Redis" error=EOF`)
		assert.Contains(t, lines[1], `"Redis is back" after=1h0m`)
	})
}

func TestACallFromBeforeAnOutageDoesNotEndIt(t *testing.T) {
	s, log := newServer()
	require.NoError(t, s.Retry(t.Context(), func() error {
		s.Failed(io.EOF)
		return nil
	}))
	assert.True(t, s.Down())
	assert.NotContains(t, log.String(), "is back")
}

func TestACallFromAnOutageThatHasEndedDoesNotBeginAnother(t *testing.T) {
	s, log := newServer()
	before := s.Begin()
	s.Failed(io.EOF)
	during := s.Begin()
	s.Answered()
	before.Failed(io.EOF)
	during.Failed(io.EOF)
	assert.False(t, s.Down())
	assert.Equal(t, 1, strings.Count(log.String(), "waiting for"))

	s.Begin().Failed(io.EOF)
	during.Answered()
	assert.True(t, s.Down())
}

func TestAPermanentErrorIsReturnedAndNotLogged(t *testing.T) {
	s, log := newServer()
	assert.Equal(t, errors.ErrUnsupported, s.Retry(t.Context(), func() error { return Permanent(errors.ErrUnsupported) }))
	assert.Empty(t, log.String())
}

func TestRetryEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := newServer()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		assert.ErrorIs(t, s.Retry(ctx, func() error { return io.EOF }), context.DeadlineExceeded)
		assert.True(t, s.Down())
	})
}

func TestACallThatWasCancelledIsNoOutage(t *testing.T) {
	s, log := newServer()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorIs(t, s.Retry(ctx, ctx.Err), context.Canceled)
	assert.Empty(t, log.String())
}

func TestPausesGrowToALimitAndAreJittered(t *testing.T) {
	b := NewBackoff()
	assert.LessOrEqual(t, b.NextBackOff(), 75*time.Millisecond)
	for range 10 {
		b.NextBackOff()
	}
	seen := map[time.Duration]bool{}
	for range 20 {
		pause := b.NextBackOff()
		assert.InDelta(t, 2, pause.Seconds(), 1)
		seen[pause] = true
	}
	assert.Greater(t, len(seen), 10)
}

func TestSleepEndsWithItsTimeOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		require.NoError(t, Sleep(ctx, time.Second))
		assert.Equal(t, time.Second, time.Since(began))
		require.ErrorIs(t, Sleep(ctx, time.Hour), context.DeadlineExceeded)
		assert.Equal(t, time.Minute, time.Since(began))
	})
}
