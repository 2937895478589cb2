package topics_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/topics"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func beat(at time.Time) testenv.Event {
	return testenv.Event{Table: "beat", Before: testenv.Row{"id": 1}, After: testenv.Row{"id": 1}, Time: at}
}

func isProven(m seenMark) bool { return !m.Unproven }

func TestAHeartbeatProvesItsCommitTimeOnceAllPartitionsHaveFollowed(t *testing.T) {
	s := newSite(t, topics.Debezium)
	s.options.Topics, s.options.Heartbeat = []string{s.Topic("items"), s.Topic("users")}, s.table("beat")
	s.Send(t, insert("items", 0), beat(time.Now()))
	r := s.start(t)
	assert.True(t, r.catchUp(t).Unproven)

	// The producer is a minute late, and an earlier commit reaches its partition just after the heartbeat.
	committed := time.Now().Add(-time.Minute).Truncate(time.Millisecond)
	s.Send(t, beat(committed), testenv.Event{Table: "items", After: testenv.Row{"id": 1}, Time: committed.Add(-time.Second)})
	mark := r.awaitMark(t, "that is proven", isProven)
	assert.WithinDuration(t, committed, mark.Time, 0)
	assert.Equal(t, 1, mark.changes)

	require.NoError(t, r.stop())
	again := s.start(t)
	s.Send(t, beat(committed.Add(-time.Hour)), beat(time.Now().Add(time.Hour)))
	resumed := again.awaitMark(t, "at all", func(seenMark) bool { return true })
	assert.False(t, resumed.Unproven)
	assert.WithinDuration(t, committed, resumed.Time, 0)
	moved := again.awaitMark(t, "that has moved", func(m seenMark) bool { return !m.Time.Equal(committed) })
	assert.WithinRange(t, moved.Time, committed, time.Now(), "neither back, nor into the future")
}

func TestNoTimeIsProvenWhileTheTopicOfAWatchedTableIsNotRead(t *testing.T) {
	s := newSite(t, topics.Debezium)
	s.options.Topics, s.options.Heartbeat = []string{s.Topic("items")}, s.table("beat")
	s.Send(t, insert("items", 0), insert("users", 0), insert("unwatched", 0))
	s.Beat(t, "beat")
	r := s.start(t)
	settled := time.Now().Add(2 * time.Second)
	mark := r.awaitMark(t, "after the first heartbeats have settled", func(m seenMark) bool { return m.Time.After(settled) || isProven(m) })
	assert.True(t, mark.Unproven)
	require.Len(t, mark.Doubts, 1)
	assert.Equal(t, cdc.Heard, mark.Doubts[0].Missing)
	assert.Contains(t, mark.Doubts[0].Problem, s.Topic("users"))
}
