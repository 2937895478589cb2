package repair

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/scope"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/telemetry"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// replayPatterns is how many of a rule's patterns a replay gathers before it stops to remove their keys.
const replayPatterns = 100_000

// Replayed is what a replay has done for one rule, and has left to do.
type Replayed struct {
	Jobs     *Jobs
	Progress telemetry.Progress
	// Sweep is the reason for one, and scope what it is for.
	Sweep string
	scope scope.Scope
	// from has, by server, the time from which changes concern a catch-up.
	from    map[string]time.Time
	cleanup bool
	alone   atomic.Pointer[plan.Plan]
	// gathering guards patterns, since partitions are replayed side by side.
	gathering sync.Mutex
	patterns  plan.KeySet

	// job is nil unless this is a catch-up. obstacle is set if that has met trouble.
	job      *state.Job
	obstacle *obstacle
	swept    state.Swept
}

// errAllTroubled ends a catch-up that no rule is left in.
var errAllTroubled = errors.New("every rule has met trouble")

// Replay applies again, to some rules, the changes that run delivers, and counts them in p. It leaves the
// watermark alone. If run returns a [*cdc.GoneError], Replay finishes and then returns it.
func Replay(ctx context.Context, db Database, rules []*Replayed, run func(context.Context, cdc.Sink) error, p *telemetry.Progress) error {
	gone := run(ctx, &replayer{db: db, rules: rules, command: true, changes: p})
	if gone != nil && !errors.As(gone, new(*cdc.GoneError)) {
		return gone
	}
	var unloaded error
	for _, r := range rules {
		if err := r.finish(ctx, p); errors.Is(err, write.ErrEndpoint) {
			unloaded = errors.Join(unloaded, err)
		} else if err != nil {
			return err
		}
	}
	if unloaded != nil {
		return errors.Join(unloaded, gone)
	}
	return gone
}

func (r *Replayed) finish(ctx context.Context, p *telemetry.Progress) error {
	j := r.Jobs
	if r.Sweep != "" {
		p.Hold("sweeping " + j.rule().Name + ": " + r.Sweep)
		defer p.Hold("")
		if err := j.sweep(ctx, "", r.scope, &r.Progress); err != nil {
			return err
		}
		var fill telemetry.Progress
		defer func() { r.Progress.Stored.Add(fill.Stored.Load()) }()
		if err := j.fillIfAlways(ctx, sweepFill.in(r.scope), &fill); err != nil || r.scope == scope.Whole {
			return err
		}
	}
	if err := r.removeGathered(ctx, write.Pass{Throttled: true, Progress: &r.Progress}); err != nil || !r.cleanup {
		return err
	}
	return j.cleanUp(ctx, &r.Progress)
}

// replayer is the sink for past changes. They get one pass, and the scans that they call for are gathered for the end.
type replayer struct {
	db Database
	// command says that an operator runs it, and not the service.
	command bool
	changes *telemetry.Progress

	// mu guards what the rules have left to do.
	mu    sync.Mutex
	rules []*Replayed
}

// Apply implements [cdc.Sink].
func (p *replayer) Apply(ctx context.Context, batch cdc.Batch) error {
	if _, err := plan.ServerNamed(p.db.Servers(), batch.Source); err != nil {
		return err
	}
	current := p.db.Plan()
	err := write.InParallel(ctx, p.rules, -1, func(ctx context.Context, r *Replayed) error {
		for _, work := range r.planOf(current).Dirty(batch.Source, r.concerning(batch.Changes)) {
			if err := p.apply(ctx, r, work); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if batch.Mark != nil {
		p.checkPublished(current, batch.Source, batch.Mark)
	}
	p.changes.Add(0, 0, len(batch.Changes))
	batch.Ack()
	return nil
}

// planOf returns that of the rule alone.
func (r *Replayed) planOf(all *plan.Plan) *plan.Plan {
	rule, alone := all.Rules[r.Jobs.Index], r.alone.Load()
	if alone == nil || alone.Rules[0] != rule {
		alone = plan.New([]*plan.Rule{rule})
		r.alone.Store(alone)
	}
	return alone
}

// concerning leaves out two kinds of change that could sweep a rule for nothing when it rejoins:
//   - Those that a finished sweep has covered.
//   - Schema changes that list their columns. The lane has judged them, and the replay knows less of what
//     the columns were. One that repairs the replay's own rows has no such list.
func (r *Replayed) concerning(changes []cdc.Change) []cdc.Change {
	if r.job == nil || !r.job.Bounded {
		return changes
	}
	_, others := plan.Divide(changes, func(c cdc.Change) bool {
		// Another producer may give no position, and a time that is too early. A gap is placed by its time alone.
		placed := c.Origin.File != "" || c.Table == cdc.Table{}
		return placed && r.swept.Covers(c.Origin) || c.Op == cdc.OpSchema && c.Changed != nil
	})
	return others
}

func (p *replayer) apply(ctx context.Context, r *Replayed, work *plan.Work) error {
	if r.job != nil { // The lane may never have seen them, or Redis has lost what it did.
		r.Jobs.Telemetry.Consistency.Late(work.Commits.Since(r.job.From))
	}
	p.mu.Lock()
	droppedOut := r.obstacle != nil
	p.mu.Unlock()
	if droppedOut {
		return nil
	}
	var (
		err   error
		until time.Time
	)
	apply := func() error {
		// Rules share a catch-up, so it must not go at the pace of one rule's application.
		pass := write.Pass{Throttled: p.command, Reload: p.command, Hurried: !p.command && work.Rule.Loader != nil, Progress: &r.Progress}
		if err := r.Jobs.Writer.Apply(ctx, work, pass, r.gatherPatterns); err != nil || !r.hasEnoughPatterns() {
			return err
		}
		err := r.removeGathered(ctx, pass)
		if until = time.Now().Add(failurePause); err != nil && !p.command && !outage.IsTrouble(err) { // Failing the replay would sweep all its rules.
			return outage.Trouble{Problem: "a SCAN of Redis for its keys with a * failed", Fix: "wait for the next try"}.Of(err)
		}
		return err
	}
	if p.command {
		err = persist(ctx, p.changes, apply)
	} else {
		err = apply()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	trouble, troubled := errors.AsType[outage.Trouble](err)
	if !troubled || p.command {
		r.gather(work)
		return err
	}
	r.obstacle = &obstacle{work: work, trouble: trouble, inMySQL: errors.As(err, new(write.QueryError)), until: until}
	if !slices.ContainsFunc(p.rules, func(r *Replayed) bool { return r.obstacle == nil }) {
		return errAllTroubled
	}
	return nil
}

func (r *Replayed) gather(work *plan.Work) {
	for _, q := range work.Requests {
		if q.Job == plan.Cleanup {
			r.cleanup = true
		} else {
			r.sweepFor(q.Reason, q.Scope)
		}
	}
}

func (r *Replayed) sweepFor(reason string, part scope.Scope) {
	if r.Sweep != "" {
		part = r.scope.With(part)
	}
	r.Sweep, r.scope = reason, part
}

func (r *Replayed) gatherPatterns(patterns []string, _ bool) error {
	r.gathering.Lock()
	defer r.gathering.Unlock()
	for _, pattern := range patterns {
		r.patterns.Add(plan.Opaque(pattern))
	}
	return nil
}

func (r *Replayed) hasEnoughPatterns() bool {
	r.gathering.Lock()
	defer r.gathering.Unlock()
	return len(r.patterns.Keys) >= replayPatterns
}

// removeGathered removes the keys of the patterns so far. If it fails, they stay gathered.
func (r *Replayed) removeGathered(ctx context.Context, p write.Pass) error {
	r.gathering.Lock()
	patterns := plan.Names(r.patterns.Keys)
	r.patterns = plan.KeySet{}
	r.gathering.Unlock()
	err := r.Jobs.RemoveMatching(ctx, patterns, p)
	if err != nil {
		_ = r.gatherPatterns(patterns, false) // It cannot fail.
	}
	return err
}

// checkPublished notices a time in which a rule's table was not published at all. A missing column shows in the changes themselves.
func (p *replayer) checkPublished(current *plan.Plan, server string, mark *cdc.Mark) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.rules {
		for table := range current.Rules[r.Jobs.Index].Need[server] {
			if _, published := mark.Watch[table]; !published && mark.Time.After(r.from[server]) {
				r.sweepFor("changes to "+strings.TrimPrefix(table.String(), ".")+" were not published at the time", scope.Whole)
			}
		}
	}
}
