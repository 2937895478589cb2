package acks

import (
	"context"
	"flag"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}

func TestSafeEndsTheUnbrokenRunOfAcknowledgedBatches(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var (
			l     Tracker[int]
			acks  []func()
			acked []bool
		)
		t.Repeat(map[string]func(*rapid.T){
			"open": func(*rapid.T) { acks, acked = append(acks, l.Open(len(acks))), append(acked, false) },
			"acknowledge, perhaps again": func(t *rapid.T) {
				if len(acks) > 0 {
					i := rapid.IntRange(0, len(acks)-1).Draw(t, "batch")
					acks[i]()
					acked[i] = true
				}
			},
			"": func(t *rapid.T) {
				run := slices.Index(append(slices.Clone(acked), false), false)
				position, ok := l.Safe()
				require.Equal(t, run > 0, ok)
				require.Equal(t, max(0, run-1), position)
			},
		})
	})
}

func TestWaitReturnsOnlyWhenNothingIsUnderWay(t *testing.T) {
	t.Parallel()
	var l Tracker[int]
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	require.NoError(t, l.Wait(t.Context()))
	for range 2 {
		first, second := l.Open(1), l.Open(2)
		second()
		require.ErrorIs(t, l.Wait(ended), context.Canceled)
		go first()
		require.NoError(t, l.Wait(t.Context()))
	}
}

func TestAcknowledgementsMayComeFromAnyGoroutine(t *testing.T) {
	t.Parallel()
	var l Tracker[int]
	var acks sync.WaitGroup
	for position := range 1000 {
		acks.Go(l.Open(position))
	}
	require.NoError(t, l.Wait(t.Context()))
	position, _ := l.Safe()
	assert.Equal(t, 999, position)
	acks.Wait()
}

func TestAcknowledgedBatchesBehindAnOpenOneTakeNoMemory(t *testing.T) {
	var tracker Tracker[int]
	first := tracker.Open(1)
	for position := 2; position <= 100; position++ {
		tracker.Open(position)()
	}
	if _, ok := tracker.Safe(); ok || tracker.last.prev != nil {
		t.Error("the position has passed the first batch, or the others are kept")
	}
	first()
	if position, _ := tracker.Safe(); position != 100 {
		t.Errorf("the position is %d", position)
	}
}
