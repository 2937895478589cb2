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

// nextMillisecond returns a time after that of every message so far, and before that of every later one.
func nextMillisecond() time.Time {
	time.Sleep(2 * time.Millisecond)
	defer time.Sleep(2 * time.Millisecond)
	return time.Now()
}

func TestAReplayTakesTheCommitsOfItsRangeHoweverLateTheyWereSent(t *testing.T) {
	s := newSite(t, topics.Debezium)
	s.Send(t, testenv.Event{Table: "items", After: testenv.Row{"id": 1}, Time: time.Now().Add(-time.Second)}) // A time with no fraction stands for its whole second.
	from := nextMillisecond()
	s.Send(t, insert("items", 2), insert("users", 3))
	to := nextMillisecond()
	s.Send(t, insert("items", 4), testenv.Event{Table: "items", After: testenv.Row{"id": 5}, Time: from.Add(time.Millisecond)})

	var got recorder
	require.NoError(t, topics.Replay(t.Context(), s.options, cdc.Point{Time: from}, cdc.Point{Time: to}, &got))
	assert.ElementsMatch(t, []string{"items 2", "users 3", "items 5"}, got.changes())
	assert.EqualValues(t, -1, s.committed(t, s.Topic("items")))

	testenv.ExpireMessages(t, s.Brokers[0], s.Topic("items"), 2)
	var rest recorder
	assert.ErrorAs(t, topics.Replay(t.Context(), s.options, cdc.Point{Time: from}, cdc.Point{}, &rest), new(*cdc.GoneError))
	assert.ElementsMatch(t, []string{"users 3", "items 4", "items 5"}, rest.changes())
	assert.ErrorContains(t, topics.Replay(t.Context(), s.options, cdc.Point{Position: "0:1"}, cdc.Point{}, &rest), "by time")
}

func TestACatchUpVouchesOnlyForTheTimeSinceTheGroupBegan(t *testing.T) {
	s := newSite(t, topics.Canal)
	s.Create(t, s.Prefix, 1)
	before := nextMillisecond()
	require.NoError(t, s.start(t).stop())
	since := nextMillisecond()
	s.Send(t, insert("items", 1))

	var got recorder
	assert.ErrorAs(t, topics.CatchUp(t.Context(), s.options, before, &got), new(*cdc.GoneError))
	require.NoError(t, topics.CatchUp(t.Context(), s.options, since, &got))
	assert.Equal(t, []string{"items 1"}, got.changes())
}

func TestWhatHadExpiredBeforeARangeIsNotMissingFromIt(t *testing.T) {
	s := newSite(t, topics.Debezium)
	s.Send(t, insert("items", 1))
	testenv.ExpireMessages(t, s.Brokers[0], s.Topic("items"), 1)
	require.NoError(t, s.start(t).stop())
	since := nextMillisecond()
	s.Send(t, insert("items", 2))
	s.Write(t, s.Topic("users"), 0, "{")

	var got, earlier recorder
	require.NoError(t, topics.Replay(t.Context(), s.options, cdc.Point{Time: since}, cdc.Point{}, &got))
	assert.ElementsMatch(t, []string{"items 2", "users ?"}, got.changes())
	err := topics.Replay(t.Context(), s.options, cdc.Point{Time: since.Add(-2 * time.Hour)}, cdc.Point{Time: since.Add(-time.Hour)}, &earlier)
	assert.ErrorAs(t, err, new(*cdc.GoneError))
	assert.Empty(t, earlier.changes())
}
