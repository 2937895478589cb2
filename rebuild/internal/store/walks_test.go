package store

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/lease"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestRidersThatAreStuckHoldUpNoOtherAndStillGetAllTheirKeys(t *testing.T) {
	t.Parallel()
	const many = 3 * riderPages * 1000
	rdb := testenv.Redis(t).Client
	_, err := rdb.Pipelined(t.Context(), func(p redis.Pipeliner) error {
		for i := range many {
			p.Set(t.Context(), fmt.Sprint("big:", i), "", 0)
		}
		p.MSet(t.Context(), "sm*ll:1", "", "small:2", "", lease.Lock("sm*ll:3"), "", lease.Lock("big:4"), "")
		return nil
	})
	require.NoError(t, err)
	s := New(rdb, Options{Name: "shop"})

	// Holding the lock has all board before the walk can begin.
	var boarded atomic.Int32
	scan := func(scan func(context.Context, string, func([]string) error) error, pattern string, gate <-chan struct{}) <-chan map[string]bool {
		done := make(chan map[string]bool, 1)
		go func() {
			found := map[string]bool{}
			boarded.Add(1)
			assert.NoError(t, scan(t.Context(), pattern, func(names []string) error {
				<-gate
				for _, name := range names {
					found[name] = true
				}
				return nil
			}))
			done <- found
		}()
		return done
	}
	stuck, open := make(chan struct{}), make(chan struct{})
	close(open)
	s.walks.mu.Lock()
	var big []<-chan map[string]bool
	for range 5 {
		big = append(big, scan(s.Scan, "big:*", stuck))
	}
	small, locked := scan(s.Scan, `sm\*ll:*`, open), scan(s.ScanLocked, `sm\*ll:*`, open)
	testenv.Eventually(t, "the scans to begin", func() bool { return boarded.Load() == 7 })
	s.walks.mu.Unlock()

	assert.Equal(t, map[string]bool{"sm*ll:1": true}, <-small)
	assert.Equal(t, map[string]bool{"sm*ll:3": true}, <-locked)
	close(stuck)
	for _, done := range big {
		assert.Equal(t, many, len(<-done))
	}
}
