package lane

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/telemetry"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

const (
	// recheckRoom bounds the rechecks of all lanes together. When it is used up, the stream waits.
	recheckRoom = 1 << 20
	// The lanes share recheckRound, the room that is taken from their queues at once, down to smallestRound each.
	recheckRound, smallestRound = 20_000, 2000
)

// Database is what a router needs of MySQL.
type Database interface {
	// Plan returns the rules as they are bound now, and Rebind binds some to their tables again.
	Plan() *plan.Plan
	Rebind(ctx context.Context, rules ...*plan.Rule)
	// Follow has later queries go to the server that changes come from.
	Follow(server string) error
	// Settled returns the time by which every process has left the server that changes came from before.
	Settled() time.Time
}

// Router is the [cdc.Sink] of the live stream.
type Router struct {
	db      Database
	state   *state.Store
	metrics *telemetry.Metrics
	// lanes is in the plan's order.
	lanes []*Lane

	room       *semaphore.Weighted
	burst      burst
	partitions assignments
	// applied is the plan that changes were last applied under.
	applied atomic.Pointer[plan.Plan]
}

// NewRouter returns the router for a lane of each rule, in the plan's order.
func NewRouter(db Database, stored *state.Store, metrics *telemetry.Metrics, lanes []*Lane) *Router {
	r := &Router{db: db, state: stored, metrics: metrics, lanes: lanes, room: semaphore.NewWeighted(recheckRoom)}
	r.applied.Store(db.Plan())
	return r
}

// Run runs the lanes until ctx ends or one of them fails.
func (r *Router) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, l := range r.lanes {
		group.Go(func() error { return l.run(ctx, int64(max(recheckRound/len(r.lanes), smallestRound))) })
	}
	return group.Wait()
}

// Apply returns after the first pass over a batch's keys, and acknowledges the batch after the second.
func (r *Router) Apply(ctx context.Context, batch cdc.Batch) error {
	if n := len(batch.Changes); n > 0 {
		if err := r.db.Follow(batch.Changes[n-1].Origin.Server); err != nil {
			return err
		}
	}
	p, err := r.planFor(ctx, batch)
	defer r.partitions.saw(batch.Partition)
	if err != nil {
		return err
	}
	works := p.Dirty(batch.Changes)
	err = write.InParallel(ctx, works, -1, func(ctx context.Context, work *plan.Work) error {
		work.Partition = batch.Partition
		return r.lanes[work.Rule.Index].firstPass(ctx, work)
	})
	if err != nil {
		return err
	}
	r.count(batch.Changes)
	if batch.Mark != nil {
		if err := r.mark(ctx, p, batch); err != nil {
			return err
		}
	}
	pause := r.burst.pause(time.Now(), batch.Changes, works)
	if err := r.scheduleRechecks(ctx, works, batch.Ack); err != nil || pause == 0 {
		return err
	}
	return outage.Sleep(ctx, pause)
}

// planFor binds again the rules whose tables a batch changes, and sweeps those that would now miss what they found before.
func (r *Router) planFor(ctx context.Context, batch cdc.Batch) (*plan.Plan, error) {
	affected := r.db.Plan().Affected(batch.Changes)
	// A partition that is new here may have shown a schema change only to its last worker.
	if r.partitions.isGained(batch.Partition) {
		affected = r.db.Plan().Rules
	}
	if len(affected) > 0 {
		r.db.Rebind(ctx, affected...)
	}
	p, last := r.db.Plan(), r.applied.Load()
	if p == last {
		return p, nil
	}
	for i, rule := range p.Rules {
		if rule.Broken != last.Rules[i].Broken {
			r.lanes[i].stored.Wake()
		}
		if reason := rule.Misses(last.Rules[i]); reason != "" {
			if err := r.lanes[i].stored.Ask(ctx, state.Request{Kind: state.Sweep, Reason: reason}); err != nil {
				return nil, err
			}
		}
	}
	r.applied.CompareAndSwap(last, p)
	return p, nil
}

func (r *Router) count(changes []cdc.Change) {
	r.metrics.Changes.Add(float64(len(changes)))
	if len(changes) > 0 && !changes[0].Origin.Time.IsZero() {
		r.metrics.Lag.Observe(max(0, time.Since(changes[0].Origin.Time).Seconds()))
	}
}

// mark moves the lanes' watermarks, all in one pipeline.
func (r *Router) mark(ctx context.Context, p *plan.Plan, batch cdc.Batch) error {
	marked := make([]state.Marked, len(r.lanes))
	for i, l := range r.lanes {
		marked[i] = state.Marked{Rule: l.stored, Covered: batch.Mark.Watch.Covers(p.Rules[i].Need)}
		marked[i].Tally.Dirty, marked[i].Tally.Found = l.writer.TakeTally()
	}
	return r.state.Mark(ctx, batch.Partition, batch.Mark, marked)
}

// scheduleRechecks arranges for ack to be called once every work has had its second pass.
func (r *Router) scheduleRechecks(ctx context.Context, works []*plan.Work, ack func()) error {
	var open atomic.Int32
	done := func() {
		if open.Add(-1) < 0 {
			ack()
		}
	}
	now, settled := time.Now(), r.db.Settled()
	for _, work := range works {
		due := now.Add(work.Rule.Recheck)
		// Just after a failover, another process may still load a key from the old server, and store it over ours.
		if work.Rule.Rebuilds() && due.Before(settled) {
			due = settled
		}
		if due.Equal(now) {
			continue
		}
		// In the gauge of waiting keys, work with none, such as a sweep, counts as one.
		weight := float64(max(1, len(work.Keys)))
		item := newRecheck(work, due)
		if err := r.room.Acquire(ctx, item.room); err != nil {
			return err
		}
		open.Add(1)
		r.metrics.Rechecks.Add(weight)
		item.done = func() {
			done()
			r.room.Release(item.room)
			r.metrics.Rechecks.Sub(weight)
		}
		r.lanes[work.Rule.Index].rechecks.push(item)
	}
	done()
	return nil
}
