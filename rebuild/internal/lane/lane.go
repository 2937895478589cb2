// Package lane follows the stream of changes. Each rule has a [Lane] of its own, with its first passes, its
// rechecks and its watermark. A [Router] hands each lane its part of a batch, and waits for none for long.
package lane

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/telemetry"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

const (
	// recentSample is how many of a batch's keys are kept for continuous verification.
	recentSample = 16
	// retryFor is how long a pass that meets trouble is tried again, before its rule is set aside.
	retryFor = 2 * time.Second
	// waryFor is how long after that passes are tried only once, and the stream does not wait for its lookups. Nor does it wait for so long after a slow pass.
	waryFor = 5 * time.Second
)

// Writer is the write path for one rule.
type Writer interface {
	Apply(ctx context.Context, work *plan.Work, p write.Pass, handle func(patterns []string, spilled bool) error) error
	Spare(ctx context.Context, receipts []*write.Receipts)
	TakeTally() (dirty, found int64)
}

// Lane applies the changes that concern one rule.
//
// What it cannot apply it gives up, and asks for a catch-up in its place. That request
// holds the watermark, and is stored before the batch is acknowledged and before any later mark.
type Lane struct {
	writer    Writer
	stored    *state.Rule
	telemetry *telemetry.Rule
	patterns  Patterns
	// router is set by NewRouter.
	router *Router

	// known is for the keys that changes give, and asked for those that MySQL must be asked for, so that no query holds up the first.
	known, asked stage
	rechecks     recheckQueue
	// progress counts what first passes have done.
	progress telemetry.Progress
	// recent is a sample of the keys that changed.
	recent atomic.Pointer[[]plan.Key]
	// inheritance is set before the first batch, and removed once a later router lacks the rule.
	inheritance inheritance
	removed     atomic.Bool

	mu sync.Mutex
	// open lists the first passes under way, in the order of their batches.
	open   []*firstPass
	ledger ledger
	// storing says that a ledger has been taken, and is neither stored nor put back yet.
	storing bool
	// takenAt is when a ledger was last taken to be stored, and busyAt when the lane last had work.
	takenAt, busyAt time.Time
	// covered holds the partitions that have brought a mark which covers the rule.
	covered map[state.Partition]bool
	// interrupted holds those whose next such mark is [state.Mark.Interrupted].
	interrupted map[state.Partition]bool
	// runs has the [cdc.Batch.Run] of each partition's last such mark. A partition that has been with another process comes in a new one.
	runs map[state.Partition]uint64
	// trouble is the last that it was set aside for, at troubledAt.
	trouble    outage.Trouble
	troubledAt time.Time
}

// New returns the lane of a rule.
func New(writer Writer, stored *state.Rule, t *telemetry.Rule, patterns Patterns) *Lane {
	return &Lane{
		writer: writer, stored: stored, telemetry: t, patterns: patterns,
		rechecks: recheckQueue{sooner: make(chan struct{}, 1)}, covered: map[state.Partition]bool{}, interrupted: map[state.Partition]bool{},
		runs: map[state.Partition]uint64{},
	}
}

// TakeRecent returns some keys that have changed since the last call, if the rule loads them.
func (l *Lane) TakeRecent() []plan.Key {
	if keys := l.recent.Swap(nil); keys != nil {
		return *keys
	}
	return nil
}

// pass writes the work's keys and clears its patterns. It calls troubled before it tries again. What it returns is left to [Lane.confirm].
func (l *Lane) pass(ctx context.Context, work *plan.Work, p write.Pass, troubled func()) (left *unconfirmed, err error) {
	for began, pauses := time.Now(), outage.NewBackoff(); ; p.Tallied = false {
		err = l.writer.Apply(ctx, work, p, func(patterns []string, spilled bool) (err error) {
			left, err = l.clear(ctx, work.Rule, patterns, spilled, p, troubled)
			return err
		})
		if !outage.IsTrouble(err) || errors.Is(err, errTooManyPatterns) || time.Since(began) > retryFor || l.isWary() {
			return left, err
		}
		troubled()
		if err := outage.Sleep(ctx, pauses.NextBackOff()); err != nil {
			return nil, err
		}
	}
}

func (l *Lane) isWary() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Since(l.troubledAt) < waryFor
}

// settle deals with the error of a pass for some batches, and returns it unless it is a trouble.
func (l *Lane) settle(err error, since time.Time, held ...*ticket) error {
	if l.removed.Load() { // Its state may be gone.
		return nil
	}
	trouble, ok := errors.AsType[outage.Trouble](err)
	if !ok {
		return err
	}
	l.setAside(trouble, since, held...)
	return nil
}

// setAside asks for a catch-up in place of some batches' work.
func (l *Lane) setAside(trouble outage.Trouble, since time.Time, of ...*ticket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fresh := time.Since(l.troubledAt) >= waryFor
	// Work piles up behind a trouble, which says more.
	if fresh || trouble != errCannotKeepUp && trouble != errNoRoom {
		if trouble != l.trouble || time.Since(l.troubledAt) > time.Minute {
			l.telemetry.Log.Warn("the rule is set aside: its keys can be stale until it recovers and replays the changes that it missed", "cause", trouble.Problem, "fix", trouble.Fix)
		}
		l.trouble = trouble
	}
	l.troubledAt = time.Now()
	l.enter(ledger{requests: []state.Request{{Kind: state.Catchup, From: since, Trouble: l.trouble}}, urgent: fresh}, of...)
}

// ask stores the requests that a batch has led to.
func (l *Lane) ask(t *ticket, requests ...plan.Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, q := range requests {
		request := state.Request{Kind: kindOf(q.Job), Scope: q.Scope, Reason: q.Reason, Cause: q.Cause, After: q.After, Partition: t.partition}
		// The request may be stored before a mark that came earlier.
		if !l.covered[t.partition] {
			request.UnlessOlder = q.UnlessOlder
		}
		t.asked.Store(true)
		l.enter(ledger{requests: []state.Request{request}, urgent: true}, t)
	}
}

// note stores what a batch has shown of hidden tables, no later than the requests that follow.
func (l *Lane) note(t *ticket, sightings []plan.Sighting) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.enter(ledger{sightings: plan.Map(sightings, func(s plan.Sighting) state.Sighting {
		return state.Sighting{HiddenTable: state.HiddenTable{Server: t.partition.Server, Database: s.Database, Name: s.Name}, Hidden: s.HasRows}
	})}, t)
}

func kindOf(job plan.Job) state.Kind {
	return [...]state.Kind{plan.Sweep: state.Sweep, plan.Cleanup: state.Cleanup, plan.Fill: state.Fill}[job]
}

// mark moves the watermark once the partition's first passes so far are done.
func (l *Lane) mark(t *ticket, m state.Mark) {
	m.Indexing = l.patterns.Indexing()
	l.mu.Lock()
	defer l.mu.Unlock()
	if m.Covered {
		run, seen := l.runs[m.Partition]
		m.Interrupted, m.Resumed = l.interrupted[m.Partition], !seen || run != t.run
		l.runs[m.Partition] = t.run
		delete(l.interrupted, m.Partition)
	}
	entry := ledger{marks: []state.Mark{m}, held: tickets{t.hold()}, urgent: time.Since(l.busyAt) < time.Second || !l.covered[m.Partition]}
	l.covered[m.Partition] = l.covered[m.Partition] || m.Covered
	l.behind(len(l.open), m.Partition).add(entry)
}

// behind returns the ledger for the marks of a partition that come after the first n open passes.
func (l *Lane) behind(n int, partition state.Partition) *ledger {
	for _, p := range slices.Backward(l.open[:n]) {
		if p.ticket.partition == partition {
			return &p.marks
		}
	}
	return &l.ledger
}

// enter adds to the ledger, which holds some tickets until that is stored. The caller has the lock.
func (l *Lane) enter(entry ledger, held ...*ticket) {
	entry.held = plan.Map(held, (*ticket).hold)
	// What is not urgent goes with the next mark, or with the round that finds it left.
	first := l.ledger.isEmpty()
	if l.ledger.add(entry); entry.urgent || first {
		l.router.recorder.Ask()
	}
}

// takeLedger returns the ledger if it is urgent, or with all in any case. It reports whether one is left.
func (l *Lane) takeLedger(all bool) (g ledger, left bool) {
	waits := l.inheritance.waits()
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.removed.Load(): // If the rule comes back, all that follows its last stored mark is replayed.
		l.ledger.held.release()
		l.ledger = ledger{}
	case waits:
	case l.ledger.urgent || all && (len(l.ledger.marks) > 0 || time.Since(l.takenAt) >= recordPause):
		if g, l.ledger = l.ledger, (ledger{}); !g.isEmpty() {
			l.takenAt, l.storing = time.Now(), true
		}
	}
	return g, !l.ledger.isEmpty()
}

// noteStored lets go of a ledger that has been stored.
func (l *Lane) noteStored(g ledger) {
	l.mu.Lock()
	defer l.mu.Unlock()
	g.held.release()
	l.storing = false
}

// putBack takes back a ledger that could not be stored.
func (l *Lane) putBack(g ledger) {
	l.mu.Lock()
	defer l.mu.Unlock()
	g.add(l.ledger)
	l.ledger, l.storing = g, false
}
