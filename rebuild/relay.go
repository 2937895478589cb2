package rebuild

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/lane"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

const (
	// relayPause is the time between two looks at what a change of workers waits for.
	relayPause = 50 * time.Millisecond
	// A new plan waits so long for marks that cover it: from a reader that is known to have it, and from one that may not.
	ownReaderPatience, otherReaderPatience = 15 * time.Second, 4 * time.Second
	// removalPatience is how long the last passes of a removed rule are waited for.
	removalPatience = 3 * time.Second
)

var errRelayOver = errors.New("rebuild: the relay has stopped")

// Relay is [Worker.Run] for rules that change while it runs. It passes the stream from one worker to the next, between two batches.
type Relay struct {
	// begun is closed once the first worker runs.
	begun chan struct{}
	marks lastMarks

	// life is the context of all background work. Its cause is the first that fails.
	life    context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup

	mu      sync.Mutex
	current *turn
	// retiring have been replaced, and are finishing their rechecks.
	retiring []*turn
}

// turn is one worker's time in a relay.
type turn struct {
	*Worker
	// applying counts the batches that its router has in hand.
	applying                        sync.WaitGroup
	stopIndex, stopRouter, stopJobs func()
}

// NewRelay returns the relay that begins with a prepared worker. It closes each worker that it replaces, and the caller closes the last.
func NewRelay(first *Worker) *Relay {
	r := &Relay{begun: make(chan struct{}), current: &turn{Worker: first}}
	r.life, r.end = context.WithCancelCause(context.Background())
	return r
}

// Run is as [Worker.Run]. It is called once.
func (r *Relay) Run(ctx context.Context, source cdc.Source) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(r.life, stop)()
	// The background outlasts ctx, since the source drains by waiting for rechecks.
	t := r.current
	t.stopIndex, t.stopRouter, t.stopJobs = r.start(t.index.Run), r.start(t.router.Run), r.start(t.runJobs)
	r.start(r.measure)
	close(r.begun)
	err := source.Run(ctx, cdc.SinkFunc(r.apply))

	r.mu.Lock()
	r.end(errRelayOver)
	r.mu.Unlock()
	r.running.Wait()
	for _, t := range r.retiring {
		_ = t.Close() // It has nothing left to save.
	}
	if cause := context.Cause(r.life); !errors.Is(cause, errRelayOver) {
		return cause
	}
	return err
}

// start runs a task until stop is called, which waits for it, or the relay ends. It ends the relay if it fails.
func (r *Relay) start(task func(context.Context) error) (stop func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.startLocked(task)
}

func (r *Relay) startLocked(task func(context.Context) error) (stop func()) {
	if r.life.Err() != nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(r.life)
	done := make(chan struct{})
	r.running.Go(func() {
		defer close(done)
		defer cancel()
		if err := task(ctx); err != nil && ctx.Err() == nil {
			r.end(err)
		}
	})
	return func() { cancel(); <-done }
}

func (r *Relay) apply(ctx context.Context, batch cdc.Batch) error {
	r.mu.Lock()
	t := r.current
	t.applying.Add(1)
	r.marks.note(batch)
	r.mu.Unlock()
	defer t.applying.Done()
	return t.router.Apply(ctx, batch)
}

// Replace makes a worker with other rules or limits, prepares it beside the one that runs, and hands it the stream. Its rules
// are treated as after a restart. With an error, such as those of [Worker.Prepare], the running worker goes on.
//
// Name, Redis and the servers must stay as they were, and the metrics stay where they were registered. The source should
// be delivering what both plans need. Calls must not overlap.
func (r *Relay) Replace(ctx context.Context, o Options) (*Worker, error) {
	select {
	case <-r.begun:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	old, patience := r.current, otherReaderPatience
	if o.Rewatched {
		patience = ownReaderPatience
	}
	o.Rewatched = false // A schema change since the plan was bound has gone to the old worker.
	w, err := newWorker(o, old.metrics.Successor)
	if err != nil {
		return nil, err
	}
	next := &turn{Worker: w, stopIndex: r.start(w.index.Run)}
	if err = r.prepare(ctx, next, patience); err == nil {
		err = r.handOver(next)
	}
	if err != nil {
		next.stopIndex()
		_ = next.Close() // It has applied nothing.
		next.forgetAllBut(old.Worker)
		return nil, err
	}
	r.retire(old, next)
	return w, nil
}

// prepare registers the rules last, since the old worker's marks dispute a changed rule from then on.
func (r *Relay) prepare(ctx context.Context, next *turn, patience time.Duration) error {
	began := time.Now()
	err := outage.Poll(ctx, relayPause, func() (bool, error) {
		if r.life.Err() != nil {
			return true, context.Cause(r.life)
		}
		return (r.marks.cover(next.db.Plan()) || time.Since(began) > patience) && !next.awaitsIndexOf(r.current.Worker), nil
	})
	if err == nil {
		next.scheduler.Inherit(r.current.scheduler)
		err = next.Prepare(ctx)
	}
	if err == nil {
		next.scheduler.Show(ctx)
	}
	return err
}

// handOver gives the next worker every batch from now on.
func (r *Relay) handOver(next *turn) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.life.Err() != nil {
		return context.Cause(r.life)
	}
	r.current, r.retiring = next, append(r.retiring, r.current)
	next.router.Succeed(plan.Map(r.retiring, func(t *turn) *lane.Router { return t.router }), r.marks.partitions(next.db.Servers()))
	next.stopRouter = r.startLocked(next.router.Run)
	next.metrics.Show()
	return nil
}

// retire passes the jobs to the next worker, and closes the old one in the background once it has finished.
func (r *Relay) retire(old, next *turn) {
	old.applying.Wait() // A batch that waits for Redis needs the old scheduler to see that it is back.
	old.stopJobs()
	old.router.Seal()
	next.stopJobs = r.start(next.runJobs)

	waiting, cancel := context.WithTimeout(r.life, removalPatience)
	defer cancel()
	_ = outage.Poll(waiting, relayPause, func() (bool, error) { return !old.router.IsRemoving(), nil }) // A slower pass ends by itself.
	old.forgetAllBut(next.Worker)

	r.start(func(ctx context.Context) error {
		if err := outage.Poll(ctx, relayPause, func() (bool, error) { return old.router.IsFinished() && old.path.Late() == 0, nil }); err != nil {
			return err
		}
		old.stopRouter()
		old.stopIndex()
		_ = old.Close() // It has nothing left to save.
		r.mu.Lock()
		defer r.mu.Unlock()
		r.retiring = slices.DeleteFunc(r.retiring, func(t *turn) bool { return t == old })
		return nil
	})
}

// awaitsIndexOf reports whether a rule's keys are in the index of the running worker, and are yet to be filled into this one's.
func (w *Worker) awaitsIndexOf(running *Worker) bool {
	ready := map[string]bool{}
	for _, rule := range running.db.Plan().Rules {
		ready[rule.Name] = running.index.State(rule.Index) == state.IndexReady
	}
	return w.index.Bytes > 0 && slices.ContainsFunc(w.db.Plan().Rules, func(rule *plan.Rule) bool {
		own := w.index.State(rule.Index)
		return ready[rule.Name] && (own == state.IndexOff || own == state.IndexFilling)
	})
}

// forgetAllBut removes the counters of the rules that another worker lacks.
func (w *Worker) forgetAllBut(other *Worker) {
	for _, rule := range w.db.Plan().Rules {
		if _, err := other.choose(rule.Name); err != nil {
			w.metrics.Forget(rule.Name)
		}
	}
}
