package lane

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/telemetry"
)

const (
	// recheckRoom bounds the rechecks of all lanes together, and lateRoom each kind of first pass that the stream has gone ahead of.
	recheckRoom, lateRoom = 1 << 20, 1 << 17
	// The lanes share recheckRound, the room that is taken from their queues at once, down to smallestRound each.
	recheckRound, smallestRound = 20_000, 2000
)

// Database is what a router needs of MySQL.
type Database interface {
	Servers() []plan.Server
	// Plan returns the rules as they are bound now. Reread binds those on some tables of a server
	// to their definitions again, without waiting for a lock. The zero Table stands for all.
	Plan() *plan.Plan
	Reread(ctx context.Context, server string, tables []cdc.Table)
	// Follow has a server's later queries go to the MySQL that its changes come from.
	Follow(server, serverID string) error
	// Settled returns the time by which every process has left the MySQL that a rule's changes came from before.
	Settled(rule *plan.Rule) time.Time
}

// State stores what the lanes have done. [state.Store] documents the method.
type State interface {
	Record(ctx context.Context, reports []state.Report) []error
}

// Router is the [cdc.Sink] of the live stream.
type Router struct {
	// Rewatched says that the source binds the rules again whenever it connects, and that no other worker shares its changes. It is set before the first batch.
	Rewatched bool

	db      Database
	redis   *outage.Server
	metrics *telemetry.Metrics
	// lanes is in the plan's order.
	lanes []*Lane

	recorder   *recorder
	burst      burst
	partitions assignments
	rereads    rereads
	batches    atomic.Uint64
	// applied is the plan that changes were last applied under.
	applied atomic.Pointer[plan.Plan]
	// sealed says that its last batch has been applied.
	sealed atomic.Bool

	// life is the context of the passes, which may outlast the call that began them. Its cause is the first that fails.
	life    context.Context
	end     context.CancelCauseFunc
	ending  sync.RWMutex
	running sync.WaitGroup
}

// NewRouter returns the router for a lane of each rule, in the plan's order.
func NewRouter(db Database, stored State, redis *outage.Server, metrics *telemetry.Metrics, lanes []*Lane) *Router {
	r := &Router{db: db, redis: redis, metrics: metrics, lanes: lanes, recorder: newRecorder(stored, redis, lanes)}
	r.life, r.end = context.WithCancelCause(context.Background())
	r.applied.Store(db.Plan())
	rechecks, known, asked := newRoom(recheckRoom, len(lanes)), newRoom(lateRoom, len(lanes)), newRoom(lateRoom, len(lanes))
	for _, l := range lanes {
		l.router, l.rechecks.room.room, l.known.late.room, l.asked.late.room = r, rechecks, known, asked
	}
	return r
}

// Run runs the lanes until ctx ends or one of them fails. It is called once.
func (r *Router) Run(ctx context.Context) error {
	r.start(r.recorder.run)
	for _, l := range r.lanes {
		r.start(func(ctx context.Context) error {
			return l.run(ctx, int64(max(recheckRound/len(r.lanes), smallestRound)))
		})
	}
	select {
	case <-ctx.Done():
	case <-r.life.Done():
	}
	r.ending.Lock()
	r.end(ctx.Err())
	r.ending.Unlock()
	r.running.Wait()
	return context.Cause(r.life)
}

// start runs a task until the router ends, and ends the router if it fails.
func (r *Router) start(task func(context.Context) error) {
	r.ending.RLock()
	defer r.ending.RUnlock()
	if r.life.Err() == nil {
		r.running.Go(func() {
			if err := task(r.life); err != nil {
				r.end(err)
			}
		})
	}
}

// Late counts the first passes that are under way.
func (r *Router) Late() (passes int) {
	for _, l := range r.lanes {
		l.mu.Lock()
		passes += len(l.open)
		l.mu.Unlock()
	}
	return passes
}

// Apply returns after the first pass over a batch's keys, except in lanes that are slow or in trouble, and one batch sooner where a backlog's keys are only deleted.
// It acknowledges the batch after the second pass, or once a catch-up is stored in its place. While the whole of Redis is down, it waits.
func (r *Router) Apply(ctx context.Context, batch cdc.Batch) error {
	if err := outage.Poll(ctx, 20*time.Millisecond, func() (bool, error) { return !r.redis.Down(), nil }); err != nil {
		return err
	}
	server, err := plan.ServerNamed(r.db.Servers(), batch.Source)
	if n := len(batch.Changes); n > 0 && err == nil {
		err = r.db.Follow(server.Name, batch.Changes[n-1].Origin.Server)
	}
	if err != nil {
		return err
	}
	t := newTicket(batch, state.Partition{Server: server.ID, Number: batch.Partition}, r.batches.Add(1))
	defer r.partitions.saw(t.partition)
	p := r.planFor(ctx, t, batch)
	works := p.Dirty(server.Name, batch.Changes)
	pause := r.burst.pause(time.Now(), batch.Changes, works)
	if err := r.firstPasses(ctx, t, works); err != nil {
		return err
	}
	r.count(batch.Changes)
	r.mark(p, t, batch)
	t.release()
	if err := r.record(ctx, t, batch); err != nil {
		return err
	}
	if pause == 0 {
		return nil
	}
	return outage.Sleep(ctx, pause)
}

// record has a batch's mark and requests stored. It does not wait for a routine mark, which would hold up a live stream twice a second.
func (r *Router) record(ctx context.Context, t *ticket, batch cdc.Batch) error {
	switch {
	case t.asked.Load(), batch.Mark != nil && !batch.Routine:
		return r.await(ctx, r.recorder.Ask())
	case batch.Mark != nil:
		r.recorder.Ask()
	}
	return nil
}

// mark ends a batch in the lanes of the rules on its server.
func (r *Router) mark(p *plan.Plan, t *ticket, batch cdc.Batch) {
	var m cdc.Mark
	if batch.Mark != nil {
		m = *batch.Mark
	}
	if batch.Source != "" {
		m.Doubts = plan.Map(m.Doubts, func(d cdc.Doubt) cdc.Doubt { d.Problem = "on " + batch.Source + ", " + d.Problem; return d })
	}
	for i, rule := range p.Rules {
		if !rule.IsOn(batch.Source) {
			continue
		}
		if rule.Trouble != (plan.Trouble{}) {
			r.lanes[i].setAside(outage.Trouble(rule.Trouble), t.since, t)
		}
		if batch.Mark != nil {
			r.lanes[i].mark(t, state.Mark{Mark: m, Partition: t.partition, Covered: m.Watch.Covers(rule.Need[batch.Source])})
		}
	}
}

// firstPasses hands each lane its work, and waits for those that keep up.
func (r *Router) firstPasses(ctx context.Context, t *ticket, works []*plan.Work) error {
	var awaited []<-chan struct{}
	for _, work := range works {
		l := r.lanes[work.Rule.Index]
		if len(work.Hidden) > 0 {
			l.note(t, work.Hidden)
		}
		if len(work.Requests) > 0 {
			l.ask(t, work.Requests...)
			r.metrics.Consistency.Late(work.Commits)
			if err := l.scheduleRecheck(ctx, t, &plan.Work{Rule: work.Rule, Requests: work.Requests}, nil); err != nil {
				return err
			}
		}
		known, asked := work.Split()
		for _, part := range []struct {
			*stage
			*plan.Work
		}{{&l.known, known}, {&l.asked, asked}} {
			if part.Work == nil {
				continue
			}
			over, err := l.begin(ctx, part.stage, t, part.Work)
			if err != nil {
				return err
			}
			if over != nil {
				awaited = append(awaited, over)
			}
		}
	}
	return r.await(ctx, awaited...)
}

// await waits until some channels are closed, or its patience is over.
func (r *Router) await(ctx context.Context, channels ...<-chan struct{}) error {
	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	for _, c := range channels {
		select {
		case <-c:
		case <-timeout.C:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-r.life.Done():
		}
	}
	return context.Cause(r.life)
}

// planFor binds again the rules whose tables a batch changes, and sweeps those that would now miss what they found before.
func (r *Router) planFor(ctx context.Context, t *ticket, batch cdc.Batch) *plan.Plan {
	// A partition that is new here may have shown a schema change only to its last worker.
	if !r.Rewatched && r.partitions.isGained(t.partition) {
		r.db.Reread(ctx, batch.Source, []cdc.Table{{}})
	} else {
		r.rereads.forChanges(ctx, r.db, batch)
	}
	if hidden := r.db.Plan().HiddenAmong(batch.Source, batch.Changes); len(hidden) > 0 {
		r.db.Reread(ctx, batch.Source, hidden)
	}
	p, last := r.db.Plan(), r.applied.Load()
	if p == last {
		return p
	}
	for i, rule := range p.Rules {
		if rule == last.Rules[i] {
			continue
		}
		r.lanes[i].stored.Wake()
		r.lanes[i].ask(t, rule.Misses(last.Rules[i])...)
	}
	r.applied.CompareAndSwap(last, p)
	return p
}

func (r *Router) count(changes []cdc.Change) {
	r.metrics.Changes.Add(float64(len(changes)))
	if len(changes) > 0 && !changes[0].Origin.Time.IsZero() {
		r.metrics.Lag.Observe(max(0, time.Since(changes[0].Origin.Time).Seconds()))
	}
}
