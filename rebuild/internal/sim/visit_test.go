package sim

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/state"
)

// visits says how a worker without the rules behaves.
type visits int

const (
	announced visits = 1 + iota
	// unannounced takes out the safeguard.
	unannounced
)

func TestARuleMissesNothingWhenAPartitionVisitsAWorkerWithoutIt(t *testing.T) {
	eachSeed(t, max(4, *seeds/10), func(s simulator, seed uint64) {
		s.visits = announced
		require.NoError(s.t, s.run(seed, nil), "seed %d", seed)
	})
}

func TestAVisitIsMissedWithoutItsAnnouncement(t *testing.T) {
	t.Parallel()
	s := newSimulator(t, safeguards{})
	s.visits = unannounced
	for seed := range uint64(100) {
		if err := s.run(seed, nil); err != nil && strings.Contains(err.Error(), "the watermark has passed a later commit") {
			t.Logf("seed %d: %v", seed, err)
			return
		}
	}
	t.Error("no seed shows a stale key")
}

func (w *world) playVisits() error {
	w.scatter(8+w.IntN(10), func() { w.write(false) })
	w.scatter(8+w.IntN(20), w.read)
	w.scatter(1+w.IntN(3), w.visit)
	return w.settle(time.Now().Add(busyTime + time.Second))
}

// visit gives a partition to a worker that acknowledges all and applies nothing. Its stay often ends before the next mark,
// as a long one does in a huge transaction, so that the times of the marks show no gap.
func (w *world) visit() {
	visitor, p := &process{name: "the visitor"}, w.partitions()[w.IntN(len(w.partitions()))]
	leave := func() {
		if p.owner != visitor {
			return
		}
		w.log("fault", "partition %s%d comes back, %d entries on", p.server, p.number, len(p.entries)-p.next)
		p.ack(p.next, p.entries[p.next:])
		w.lives++
		w.runs.Store(p, uint64(w.lives))
		p.assign(w.workers[w.IntN(len(w.workers))].process)
	}
	w.running.Go(func() {
		rdb := w.client(visitor)
		defer rdb.Close() //nolint:errcheck // It has no connection.
		if w.visits == announced && state.New(rdb, deployment).Announce(w.ctx, withOtherRules) != nil {
			return
		}
		_ = w.wait(w.ctx, &call{from: visitor, to: toNothing, what: func() string { return "join" }, effect: func(bool) string {
			p.assign(visitor)
			w.after(w.upTo(500*time.Millisecond), leave)
			return ""
		}})
	})
}

// inRuns numbers a partition's batches anew after each visit, as a source does after a rebalance.
func (w *world) inRuns(p *partition, sink cdc.Sink) cdc.Sink {
	return cdc.SinkFunc(func(ctx context.Context, batch cdc.Batch) error {
		if run, visited := w.runs.Load(p); visited {
			batch.Run = run.(uint64)
		}
		return sink.Apply(ctx, batch)
	})
}

func withOtherRules(listed []state.Deployment) state.Announcement {
	own := listed[0]
	own.Rules = map[string]int64{"other": 0}
	return state.Announcement{Own: &own}
}
