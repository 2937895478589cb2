package broker

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// failsFor returns an operation that fails until d has passed.
func failsFor(d time.Duration) func() error {
	until := time.Now().Add(d)
	return func() error {
		if time.Now().Before(until) {
			return syscall.ECONNREFUSED
		}
		return nil
	}
}

// logged runs a script on a client, and returns how often that said "waiting for" and "is back".
func logged(t *testing.T, script func(*testing.T, *Client)) (lines [2]int) {
	var log bytes.Buffer
	synctest.Test(t, func(t *testing.T) {
		c := New(Config{Brokers: []string{"127.0.0.1:9092"}, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		defer c.Close()
		script(t, c)
	})
	return [2]int{strings.Count(log.String(), "waiting for"), strings.Count(log.String(), "is back")}
}

func TestABriefFailureIsNotLogged(t *testing.T) {
	assert.Equal(t, [2]int{0, 0}, logged(t, func(t *testing.T, c *Client) {
		require.NoError(t, c.Retry(t.Context(), failsFor(quietFor/2)))
	}))
}

func TestAnOutageIsOverWhenItsLastCallHasRecovered(t *testing.T) {
	assert.Equal(t, [2]int{1, 1}, logged(t, func(t *testing.T, c *Client) {
		slow := make(chan error)
		go func() { slow <- c.Retry(t.Context(), failsFor(time.Hour)) }()
		for range 3 {
			require.NoError(t, c.Retry(t.Context(), failsFor(time.Minute)))
			require.NoError(t, c.Retry(t.Context(), failsFor(0)))
		}
		require.NoError(t, <-slow)
	}))
}

// A rebalance cancels the fetches that have reported an outage, and the join that follows may succeed at once.
func TestAnOutageEndsThoughTheCallThatReportedItWasCancelled(t *testing.T) {
	assert.Equal(t, [2]int{2, 2}, logged(t, func(t *testing.T, c *Client) {
		for range 2 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			require.ErrorIs(t, c.Retry(ctx, failsFor(time.Hour)), context.DeadlineExceeded)
			cancel()
			require.NoError(t, c.Retry(t.Context(), failsFor(0)))
		}
	}))
}
