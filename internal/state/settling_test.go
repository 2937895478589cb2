package state

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestARuleWithLookupsWaitsForEveryPartitionToPassTheTimeOfTheLookups(t *testing.T) {
	f := flowing(t)
	f.rule.LooksUp = true
	f.mark(f.rule, 0, 10, 20)
	f.mark(f.rule, 1, 10, 20)
	f.watermarkIs(10)
	assert.True(t, f.status().Advancing(), "jobs do not wait for it")

	afterLookups := int64(time.Since(at(1)).Seconds()) + 3600
	f.mark(f.rule, 0, 20, afterLookups)
	f.mark(f.rule, 1, 20, 30)
	f.watermarkIs(10)
	f.mark(f.rule, 1, 30, afterLookups)
	f.watermarkIs(20)

	f.rule.LooksUp = false
	f.mark(f.rule, 0, afterLookups, afterLookups)
	f.watermarkIs(afterLookups)
}

func TestTheLookupsOfACatchUpAreWaitedForToo(t *testing.T) {
	d := settling{on: true, settled: at(10)}
	assert.Zero(t, d.advance(unknown, at(20)))
	assert.Zero(t, d.advance(at(21), at(22)), "the catch-up has just ended")
	assert.Zero(t, d.advance(at(22), at(23)))
	assert.Equal(t, at(21), d.advance(at(23), at(24)))
}

func TestAChangeThatIsLeftToAJobHoldsBackTheLookupsBeforeIt(t *testing.T) {
	d := settling{on: true, settled: at(10)}
	d.advance(at(20), at(30))
	assert.Equal(t, at(10), d.advance(at(25), at(60)), "a row may have moved at 27, and a job has that change")
	assert.Equal(t, at(20), d.advance(at(61), at(62)))
}

func TestAWatermarkThatAnOlderReleaseMovedIsKept(t *testing.T) {
	d := settling{on: true, settled: at(10)}
	d.follow(true, at(500))
	assert.Equal(t, at(500), d.advance(at(501), at(502)))
}
