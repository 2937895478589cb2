package binlog

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
)

func TestMarkIsDueOnlyOnceItsEndIsRead(t *testing.T) {
	var m marks
	m.add(sample{second(1), at(100)})
	m.add(sample{second(2), at(200)})
	m.add(sample{second(3), at(300)})
	assert.False(t, m.reach(at(99), time.Time{}))
	assert.Zero(t, m.take())
	assert.True(t, m.reach(at(299), time.Time{}))
	assert.Equal(t, second(2), m.take())
	assert.Zero(t, m.take())
}

func TestCommitTimesStandInForSamplesUnlessTheyLieAheadOfTheClock(t *testing.T) {
	var m marks
	m.add(sample{second(100), at(900)})
	m.reach(at(10), second(40))
	m.add(sample{second(101), at(900)})
	assert.Equal(t, second(40), m.take())

	m.reach(at(20), second(5000))
	m.add(sample{second(102), at(900)})
	assert.Zero(t, m.take())
}

func TestSamplesAreThinnedInALongBacklog(t *testing.T) {
	var m marks
	for i := 1; i <= 10*maxSamples; i++ {
		m.add(sample{second(i), at(uint64(i))})
	}
	require.LessOrEqual(t, len(m.waiting), maxSamples)
	m.reach(at(5*maxSamples), time.Time{})
	assert.WithinRange(t, m.take(), second(1), second(5*maxSamples))
	m.reach(at(10*maxSamples), time.Time{})
	assert.Equal(t, second(10*maxSamples), m.take())
}

func TestNoMarkPassesChangesThatAreInDoubt(t *testing.T) {
	out, err := newBatcher(&position{}, func(read logpos.Coordinate) bool { return read.Before(at(300)) })
	require.NoError(t, err)
	markAfterReading := func(offset uint64) time.Time {
		out.advance(func(p *progress) { p.read = at(offset) })
		out.addSample(sample{second(int(offset)), at(offset)})
		b, err := out.take(t.Context())
		require.NoError(t, err)
		return b.mark
	}
	assert.Zero(t, markAfterReading(200))
	assert.Equal(t, second(300), markAfterReading(300))
}

func TestAReadingEndsNoEarlierThanItsLastMark(t *testing.T) {
	stopped, mark := time.Unix(5000, 0), time.Unix(100, 0)
	r, now := reading{stopped: stopped, mark: mark}, stopped.Add(10*time.Second)
	assert.Equal(t, time.Unix(101, 0), r.end(now, time.Unix(111, 0)))
	assert.Equal(t, mark, r.end(now, time.Unix(105, 0)), "on a server whose clock is behind")
}
