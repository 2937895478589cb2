package kafka

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rebuilder/rebuilder/cdc/internal/broker"
	"github.com/rebuilder/rebuilder/internal/outage"
)

const (
	commitInterval = 500 * time.Millisecond
	watchInterval  = time.Second
	// A member sends no heartbeats while it drains for a rebalance, so these
	// two together stay under the session timeout.
	drainTimeout      = 3500 * time.Millisecond
	lastCommitTimeout = 1500 * time.Millisecond
)

// generation is a worker's work between two rebalances. Its acknowledgements end with
// it, so a late acknowledgement cannot move an offset that another worker now owns.
type generation struct {
	*worker
	group  *broker.Generation
	claims []*claim
	// unmarked counts the partitions that have yet to apply a mark.
	unmarked atomic.Int32
}

// serve reads a generation's partitions until it or ctx ends, and drains.
func (w *worker) serve(ctx context.Context, group *broker.Generation) error {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	defer group.Hold(stop)()

	g := &generation{worker: w, group: group}
	if err := w.client.Retry(reading, func() error { return g.claimAll(reading) }); err != nil {
		return unlessEnded(reading, err)
	}
	w.options.Logger.Info("joined the Kafka group", "group", w.options.Group, "partitions", group.Partitions)
	g.awaitMarks(len(g.claims))
	defer w.metrics.backlog.Reset()

	err := g.consume(reading, stop)
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastCommitTimeout)
	defer cancel()
	if err := g.commit(last); err != nil {
		w.options.Logger.Info("could not commit the last Kafka offsets, so some changes will be applied twice", "error", err)
	}
	return err
}

func (g *generation) consume(reading context.Context, stop func()) error {
	applying, abort := context.WithCancel(context.WithoutCancel(reading))
	defer abort()
	defer outage.Tick(reading, watchInterval, g.watch)()
	defer outage.Tick(applying, commitInterval, g.tryCommit)()

	var readers errgroup.Group
	for _, c := range g.claims {
		readers.Go(func() error {
			defer stop()
			return c.run(reading, applying, abort)
		})
	}
	<-reading.Done()
	defer time.AfterFunc(drainTimeout, abort).Stop()
	err := readers.Wait()
	for _, c := range g.claims {
		_ = c.acks.Wait(applying) // what stays unacknowledged is delivered again
	}
	return err
}

// awaitMarks changes the number of partitions that have yet to apply a mark.
func (g *generation) awaitMarks(delta int) {
	if g.unmarked.Add(int32(delta)) == 0 {
		g.ready.Store(true)
	}
}

func (g *generation) tryCommit(ctx context.Context) {
	if err := g.commit(ctx); err != nil {
		g.options.Logger.Debug("could not commit Kafka offsets", "error", err)
	}
}

func (g *generation) commit(ctx context.Context) error {
	commits := map[int]broker.Commit{}
	for _, c := range g.claims {
		if safe, ok := c.acks.Safe(); ok && commitOf(safe) != c.committed {
			commits[c.Partition] = commitOf(safe)
		}
	}
	if len(commits) == 0 {
		return nil
	}
	if err := g.group.Commit(ctx, commits); err != nil {
		return err
	}
	for _, c := range g.claims {
		if commit, ok := commits[c.Partition]; ok {
			c.committed, g.placed[c.Partition] = commit, true
		}
	}
	return nil
}

// watch recreates a deleted topic, has new partitions assigned, and measures
// the backlog, which must move even while the sink is stuck. The partition readers report outages.
func (g *generation) watch(ctx context.Context) {
	partitions, err := g.client.Ensure(ctx, g.options.changeTopic())
	if err != nil {
		return
	}
	if g.group.Assigned != 0 && g.group.Assigned != len(partitions) {
		g.group.End()
	}
	for _, c := range g.claims {
		if ends, err := g.client.Offsets(ctx, g.options.Topic, broker.End, c.Partition); err == nil {
			g.metrics.backlog.WithLabelValues(strconv.Itoa(c.Partition)).Set(float64(max(0, ends[c.Partition]-c.applied.Load())))
		}
	}
}
