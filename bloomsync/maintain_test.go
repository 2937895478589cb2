package bloomsync

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// walksIn counts the walks that some rounds of maintenance make, each by a fresh worker.
func (f *fixture) walksIn(rounds int) int {
	before := f.table.walks.Load()
	for range rounds {
		f.peer().mustMaintain()
	}
	return int(f.table.walks.Load() - before)
}

func TestMaintainLeavesAGoodFilterAlone(t *testing.T) {
	t.Parallel()
	for _, rows := range []int{0, 1, 3000} {
		f := newFixture(t, rows, Options{})
		assert.Equal(t, 1, f.walksIn(5))
		f.commit(keyRange(rows, 500)...)
		assert.Zero(t, f.walksIn(3))
	}
}

func TestMaintainRebuildsAnOutgrownFilter(t *testing.T) {
	t.Parallel()
	f := builtFixture(t, 1000, Options{})
	f.commit(keyRange(1000, 2000)...)
	assert.Greater(t, f.status().Rate, 0.1)
	assert.Equal(t, 1, f.walksIn(5))
	assert.Less(t, f.status().Rate, 0.01)
	f.requireAll(Maybe, f.table.all()...)
}

func TestMaintainForgetsDeletedRows(t *testing.T) {
	t.Parallel()
	t.Run("when the table shrinks", func(t *testing.T) {
		t.Parallel()
		f := builtFixture(t, 3000, Options{})
		f.table.keys = keyRange(0, 1000)
		assert.Equal(t, 1, f.walksIn(5))
		assert.Less(t, f.tally(keyRange(1000, 2000)...)[Maybe], 40)
	})
	t.Run("when new rows replace them", func(t *testing.T) {
		t.Parallel()
		f := builtFixture(t, 1000, Options{Capacity: 1000})
		f.table.keys = nil
		f.commit(keyRange(1000, 1000)...)
		assert.Equal(t, 1, f.walksIn(5))
		assert.Less(t, f.tally(keyRange(0, 1000)...)[Maybe], 25)
	})
}

func TestACapacityThatIsTooSmallCausesNoLoop(t *testing.T) {
	t.Parallel()
	for _, capacity := range []uint64{1, 1000} {
		f := newFixture(t, 2500, Options{Capacity: capacity})
		assert.Equal(t, 1, f.walksIn(5))
		assert.Equal(t, capacity, f.status().Capacity)
		f.requireAll(Maybe, f.table.all()...)
	}
}

func TestAPoorCountCostsAtMostOneMoreWalk(t *testing.T) {
	t.Parallel()
	for name, count := range map[string]func(uint64) uint64{
		"zero":      func(uint64) uint64 { return 0 },
		"a tenth":   func(n uint64) uint64 { return n / 10 },
		"ten times": func(n uint64) uint64 { return n * 10 },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, 4000, Options{})
			f.table.count = count
			assert.LessOrEqual(t, f.walksIn(5), 2)
			assert.Less(t, f.status().Rate, 0.01)

			f.commit(keyRange(4000, 8000)...)
			assert.LessOrEqual(t, f.walksIn(5), 2)
			assert.Less(t, f.status().Rate, 0.01)
		})
	}
}

func TestKeysThatComeTwiceDoNotInflateTheFilter(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0, Options{})
	for range 20 {
		f.table.insert(keyRange(0, 500)...)
	}
	f.table.count = func(uint64) uint64 { return 500 }
	assert.Equal(t, 1, f.walksIn(3))
	assert.EqualValues(t, 1000, f.status().Capacity)
}

func TestMaintainAppliesANewCapacityOrRate(t *testing.T) {
	t.Parallel()
	f := builtFixture(t, 100, Options{})
	f.opts.Rate = 0.001
	assert.Equal(t, 1, f.walksIn(3))
	f.opts.Capacity = 5000
	assert.Equal(t, 1, f.walksIn(3))
	s := f.status()
	assert.Equal(t, []any{uint64(5000), 0.001}, []any{s.Capacity, s.TargetRate})
}

func TestMaintainGetsRoundToEveryShard(t *testing.T) {
	t.Parallel()
	f := builtFixture(t, 100, Options{Capacity: 3_600_000})
	g := f.list().Current
	assert.Greater(t, g.Shards, sampleSize)
	f.evict(f.shardKey(g, g.Shards-1))
	f.mustMaintain()
	f.mustMaintain()
	assert.Zero(t, f.status().MissingShards)
}

func TestMaintainRestsOnlyWhenLongJobsComeCloseTogether(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 100, Options{})
	job := func(beganAgo, took time.Duration) {
		began := time.Now().Add(-beganAgo)
		f.maintenance.worked(began, began.Add(took))
		f.mustMaintain()
	}
	job(20*time.Minute, 10*time.Minute)
	assert.True(t, f.status().Answering)

	f.evict(f.storedShards()...)
	job(10*time.Minute, 10*time.Minute)
	assert.Equal(t, 1, f.status().MissingShards)
}
