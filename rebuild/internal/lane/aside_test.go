package lane

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

var two = []time.Duration{0, 0}

// mark applies one that covers the time from so long after the beginning until now.
func (f *fixture) mark(since time.Duration) {
	m := &cdc.Mark{Since: f.began.Add(since), Time: time.Now(), Partitions: 1, Watch: f.plan.Watch("")}
	if err := f.Apply(context.Background(), cdc.Batch{Mark: m, Ack: func() { f.record("ack mark", since) }, Run: f.run}); err != nil {
		f.record(err)
	}
}

// hinder has the writing of the first rule's keys do something else.
func (f *fixture) hinder(instead func() error) {
	f.write = func(work *plan.Work, _ write.Pass) error {
		if work.Rule.Index == 0 {
			return instead()
		}
		return nil
	}
}

func having(events []string, text string) []string {
	return slices.DeleteFunc(slices.Clone(events), func(e string) bool { return !strings.Contains(e, text) })
}

func TestASlowLaneHoldsUpTheStreamOnceAndOnlyItsOwnMarks(t *testing.T) {
	events := follow(t, two, func(f *fixture) {
		f.hinder(func() error { time.Sleep(time.Minute); return nil })
		f.send("a1")
		f.send("a2", "b1")
		f.mark(0)
	})
	assert.Equal(t, []string{"1.1s b1", "1.101s mark b 0s 1.1s", "1m1.101s mark a 0s 1.1s"}, slices.Concat(having(events, "s b1"), having(events, "s mark")))
	assert.Empty(t, having(events, "catchup"))
}

func TestALaneThatIsAlwaysALittleSlowIsNotWaitedForEachTime(t *testing.T) {
	events := follow(t, two, func(f *fixture) {
		f.hinder(func() error { time.Sleep(time.Second); return nil })
		for range 3 {
			f.send("a1")
			f.send("b1")
			time.Sleep(2 * time.Second)
		}
	})
	assert.Equal(t, []string{"1s b1", "3s b1", "5s b1"}, having(events, "s b1"))
}

func TestABriefTroubleIsRiddenOut(t *testing.T) {
	events := follow(t, two, func(f *fixture) {
		f.hinder(func() error {
			if time.Since(f.began) < time.Second {
				return outage.Trouble{Problem: "locked"}
			}
			return nil
		})
		f.send("a1")
		f.send("b1")
	})
	assert.Contains(t, events, "0s b1")
	assert.Len(t, having(events, "a1"), 2, "written and acknowledged")
	assert.Empty(t, having(events, "catchup"))
}

func TestALastingTroubleStoresACatchUpBeforeTheMarkAndTheAcknowledgement(t *testing.T) {
	events := follow(t, two, func(f *fixture) {
		f.hinder(func() error { return outage.Trouble{Problem: "locked"} })
		time.Sleep(time.Second)
		f.send("a1")
		f.mark(0)
	})
	place := func(text string) int {
		return slices.IndexFunc(events, func(e string) bool { return strings.Contains(e, text) })
	}
	assert.Equal(t, "1.001s mark b 0s 1s", events[0])
	assert.Positive(t, place("catchup a from 1s locked"))
	assert.Greater(t, place("mark a"), place("catchup"))
	assert.Greater(t, place("ack a1"), place("catchup"))
}

func TestALaneThatIsStuckTakesBoundedMemory(t *testing.T) {
	const batches = 5000
	events := follow(t, two, func(f *fixture) {
		f.hinder(func() error { time.Sleep(time.Minute); return nil })
		for i := range batches {
			f.send(fmt.Sprint("a", i))
		}
		f.send("b1")
		assert.LessOrEqual(t, f.Late(), lateRoom/passUnits+1)
	})
	assert.Contains(t, events, "2.2s b1")
	assert.Len(t, having(events, "ack a"), batches)
	assert.Contains(t, having(events, "catchup a")[0], errCannotKeepUp.Problem)
}

func TestABacklogIsWaitedForAndNotSetAside(t *testing.T) {
	rows := make([]string, 8000)
	for i := range rows {
		rows[i] = fmt.Sprint("a", i)
	}
	events := follow(t, two, func(f *fixture) {
		turn := make(chan struct{}, 1)
		f.write = func(work *plan.Work, p write.Pass) error {
			turn <- struct{}{}
			defer func() { <-turn }()
			for range 4 {
				time.Sleep(patience / 2)
				p.Progress.Add(len(work.Keys)/4, 0, 0)
			}
			return nil
		}
		for range 15 {
			f.send(rows...)
		}
	})
	assert.Empty(t, having(events, "catchup"))
	assert.Equal(t, 15, len(having(events, "ack")))
}

func TestRechecksThatFindNoRoomBecomeOneCatchUpWhenTheyAreDue(t *testing.T) {
	events := follow(t, []time.Duration{time.Minute, time.Second}, func(f *fixture) {
		assert.True(t, f.lanes[0].rechecks.room.take(recheckRoom*3/4))
		f.send("a1")
		f.send("a2")
		f.send("b1")
	})
	assert.Equal(t, []string{"0s a1", "0s a2", "0s b1", "1.1s again b1", "1.1s ack b1"}, events[:5])
	assert.Equal(t, "1m1.101s catchup a from 0s "+errNoRoom.Problem, events[5])
	assert.ElementsMatch(t, []string{"1m1.101s ack a1", "1m1.101s ack a2"}, events[6:])
}

func TestASweepIsAskedForAgainThoughThereIsNoRoomForRechecks(t *testing.T) {
	events := follow(t, []time.Duration{time.Minute, 0}, func(f *fixture) {
		assert.True(t, f.lanes[0].rechecks.room.take(recheckRoom*3/4))
		truncate := cdc.Change{Op: cdc.OpUnknown, Table: cdc.Table{Database: "shop", Name: "a"}, Origin: cdc.Origin{Time: time.Now()}}
		assert.NoError(t, f.Apply(context.Background(), cdc.Batch{Changes: []cdc.Change{truncate}, Ack: func() {}}))
	})
	assert.Len(t, having(events, "sweep a"), 2, events)
	assert.Empty(t, having(events, "catchup"))
}

func TestWhileARulesStateIsOutOfReachOneBatchIsHeldAndItsMarksAreOne(t *testing.T) {
	const marks = 100
	events := follow(t, two, func(f *fixture) {
		f.run = 1
		f.stateErr = func(rule string) error {
			if rule == "a" && time.Since(f.began) < time.Minute {
				return outage.Trouble{Problem: "down"}
			}
			return nil
		}
		for i := range marks {
			time.Sleep(time.Until(f.began.Add(time.Duration(i+1) * time.Second / 2)))
			f.mark(time.Duration(i) * time.Second / 2)
		}
		f.send("a1")
	})
	assert.Len(t, having(events, "mark b"), marks)
	assert.Contains(t, events, "50.001s a1")
	assert.Regexp(t, `^1m0\S+ mark a 0s 50s,1m0\S+ ack mark 0s$`, strings.Join(having(events, "1m0"), ","))
	assert.Len(t, having(events, "ack mark"), marks)
}

func TestTheStreamWaitsWhileAllOfRedisIsDown(t *testing.T) {
	events := follow(t, two, func(f *fixture) {
		f.stateErr = func(string) error {
			if time.Since(f.began) < time.Minute {
				return context.DeadlineExceeded
			}
			return nil
		}
		f.mark(0)
		f.send("b1")
	})
	assert.True(t, strings.HasPrefix(having(events, "b1")[0], "1m0"), events)
}

func TestWithManyRulesOnlyTheBusyOnesAreRecordedAtEveryMark(t *testing.T) {
	const marks = 20
	events := follow(t, make([]time.Duration, 60), func(f *fixture) {
		for i := range marks {
			time.Sleep(time.Until(f.began.Add(time.Duration(i+1) * time.Second / 2)))
			f.send("a1")
			f.mark(time.Duration(i) * time.Second / 2)
		}
	})
	assert.Len(t, having(events, "mark a "), marks)
	idle := having(events, "mark b ")
	assert.Len(t, idle, marks/2+1)
	assert.True(t, strings.HasSuffix(idle[len(idle)-1], " 10s"), idle)
}
