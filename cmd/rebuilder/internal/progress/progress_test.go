package progress

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
)

func TestALogGetsAPlainLineEveryFewSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		m := Start(&log, Options{Label: "backfill user", Total: 4000, Estimate: true})
		m.Resume(500)
		m.Add(500)
		time.Sleep(6 * time.Second)
		m.Note("MySQL is busy")
		m.SetTotal(2000, false)
		time.Sleep(6 * time.Second)
		m.Note("")
		m.Set(3500)
		time.Sleep(8*time.Second - time.Millisecond)
		m.Done()
		m.Done()
		assert.Equal(t, `backfill user: 1,000 of about 4,000 keys, 100/s, 30s left
backfill user: 1,000 of 2,000 keys, 50/s, 20s left (MySQL is busy)
backfill user: 3,500 keys, 200/s
backfill user: 3,500 keys in 19.999s, 150/s
`, log.String())
	})
}

func TestAJobThatHasNotMovedPromisesNoEnd(t *testing.T) {
	assert.Equal(t, "0 of 10 rows, 0/s", state{Options: Options{Unit: "rows", Total: 10}}.figures())
}

func TestATerminalGetsOneLineThatFits(t *testing.T) {
	s := state{Options: Options{Label: "sweep 商品", Unit: "keys", Total: 100}, done: 50, elapsed: time.Second}
	for columns, want := range map[int]string{
		80: "sweep 商品 50% |████████        | 50 of 100 keys, 50/s, 1s left",
		10: "sweep 商",
	} {
		var screen strings.Builder
		(&bar{w: &screen, columns: func() int { return columns }}).show(s)
		assert.Equal(t, eraseLine+want, screen.String())
	}
}

func TestCountsFromManyGoroutinesAddUp(t *testing.T) {
	var log strings.Builder
	m := Start(&log, Options{Label: "scan"})
	var wg sync.WaitGroup
	for range 100 {
		wg.Go(func() { m.Add(2) })
	}
	wg.Wait()
	m.Done()
	assert.Contains(t, log.String(), "scan: 200 keys in")
}

func TestANilMeterDoesNothing(t *testing.T) {
	var m *Meter
	assert.NotPanics(t, func() { m.Add(1); m.Note("x"); m.Done() })
}

func TestTheEstimatorExtendsEachPartitionToTheEnd(t *testing.T) {
	now := time.Now()
	estimator, passed := NewEstimator(now.Add(-time.Hour), now), 0
	sink := estimator.Wrap(cdc.SinkFunc(func(context.Context, cdc.Batch) error { passed++; return nil }))
	deliver := func(partition int, hoursAgo ...int) {
		batch := cdc.Batch{Partition: partition}
		for _, hours := range hoursAgo {
			batch.Changes = append(batch.Changes, cdc.Change{Origin: cdc.Origin{Time: now.Add(-time.Duration(hours) * time.Hour)}})
		}
		require.NoError(t, sink.Apply(t.Context(), batch))
	}
	deliver(0)
	deliver(0, 11)
	assert.Zero(t, estimator.Total())
	deliver(0, 10)
	assert.EqualValues(t, 20, estimator.Total())
	deliver(1, 5, 4, 3)
	assert.EqualValues(t, 26, estimator.Total())
	assert.Equal(t, 4, passed)
}
