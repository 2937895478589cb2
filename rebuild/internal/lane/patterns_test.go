package lane

import (
	"context"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// index is one that always has an answer.
type index struct {
	Patterns
	fixture *fixture
}

func (index) Indexing() state.Indexing { return state.IndexReady }

func (x index) RemoveIndexed(context.Context, *plan.Rule, []string, write.Pass) (func(context.Context) bool, error) {
	return func(context.Context) bool { time.Sleep(x.fixture.confirming); return true }, nil
}

func TestMarksAndAcknowledgementsWaitForTheIndexToBeConfirmedAndTheStreamDoesNot(t *testing.T) {
	events := follow(t, []time.Duration{0}, func(f *fixture) {
		f.confirming = 500 * time.Millisecond
		time.Sleep(time.Second)
		f.send("a1")
		f.mark(0)
		f.send("a2")
	})
	assert.Equal(t, []string{"1s a1", "1.001s a2"}, events[:2])
	assert.Equal(t, []string{"1.5s ack a1"}, having(events, "ack a1"))
	assert.Equal(t, []string{"1.501s mark a 0s 1s"}, having(events, "mark a"))
}

func TestARecheckDoesNotWaitForTheLastToBeConfirmed(t *testing.T) {
	events := follow(t, []time.Duration{time.Second}, func(f *fixture) {
		f.confirming = 900 * time.Millisecond
		f.send("a1")
		time.Sleep(200 * time.Millisecond)
		f.send("a2")
	})
	assert.Equal(t, []string{"0s a1", "200ms a2", "1.1s again a1", "1.3s again a2", "2s ack a1", "2.2s ack a2"}, events)
}

func TestPassesThatWaitForRoomForTheirRecheckHoldTheStreamBack(t *testing.T) {
	rows := make([]string, 2000)
	for i := range rows {
		rows[i] = fmt.Sprint("a", i)
	}
	follow(t, []time.Duration{time.Millisecond}, func(f *fixture) {
		f.confirming = time.Nanosecond
		f.lanes[0].rechecks.room.room = newRoom(3*recheckRound, 1)
		f.lanes[0].known.late.room = newRoom(10_000, 1)
		f.write = func(_ *plan.Work, p write.Pass) error {
			if p.Revoked {
				time.Sleep(time.Second)
			}
			return nil
		}
		for range 80 {
			f.send(rows...)
			time.Sleep(20 * time.Millisecond)
			assert.LessOrEqual(t, f.Late(), 5, "one pass, and the four that there is room for")
		}
	})
}

// cutOff loses its connection in every scan.
type cutOff struct{ Patterns }

func (cutOff) IsWorthWaiting(bool) bool                                   { return true }
func (cutOff) RemoveMatching(context.Context, []string, write.Pass) error { return net.ErrClosed }

func TestAScanThatFailsInALaneIsATroubleAndDoesNotEndTheWorker(t *testing.T) {
	l, tooManyToQueue := New(nil, new(state.Rule), nil, cutOff{}), make([]string, 10_000)
	err := l.postpone(t.Context(), tooManyToQueue, true, func() {})
	assert.ErrorIs(t, err, net.ErrClosed)
	assert.True(t, outage.IsTrouble(err))
}
