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
	"github.com/rebuilder/rebuilder/rebuild"
)

func TestALogGetsAPlainLineEveryFewSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		m := Start(&log, "backfill user", "keys")
		m.Update(rebuild.Progress{Done: 1000, Resumed: 500, Total: 4000})
		time.Sleep(6 * time.Second)
		m.Update(rebuild.Progress{Done: 1000, Resumed: 500, Total: 2000, Holding: "MySQL is busy"})
		time.Sleep(6 * time.Second)
		m.Update(rebuild.Progress{Done: 3500, Resumed: 500, Total: 2000})
		time.Sleep(8*time.Second - time.Millisecond)
		m.Done()
		m.Done()
		assert.Equal(t, `backfill user: 1,000 of about 4,000 keys, 100/s, 30s left
backfill user: 1,000 of about 2,000 keys, 50/s, 20s left (MySQL is busy)
backfill user: 3,500 keys, 200/s
backfill user: 3,500 keys in 19.999s, 150/s
`, log.String())
	})
}

func TestAJobThatHasNotMovedPromisesNoEnd(t *testing.T) {
	assert.Equal(t, "0 of about 10 rows, 0/s", state{unit: "rows", Progress: rebuild.Progress{Total: 10}}.figures())
}

func TestATerminalGetsOneLineThatFits(t *testing.T) {
	s := state{label: "sweep 商品", unit: "keys", Progress: rebuild.Progress{Done: 50, Total: 100}, elapsed: time.Second}
	for columns, want := range map[int]string{
		80: "sweep 商品 50% |████████        | 50 of about 100 keys, 50/s, 1s left",
		10: "sweep 商",
	} {
		assert.Equal(t, EraseLine+want, s.bar(columns))
	}
}

func TestManyGoroutinesMayReport(t *testing.T) {
	var log strings.Builder
	m := Start(&log, "scan", "keys")
	var wg sync.WaitGroup
	for range 100 {
		wg.Go(func() { m.Count(200, 0) })
	}
	wg.Wait()
	m.Done()
	assert.Contains(t, log.String(), "scan: 200 keys in")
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
