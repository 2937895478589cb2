// Package repair runs the work that cannot be done within a batch: sweeps, cleanups after
// cascades, backfills, and replays of what Redis has lost. [Jobs] does it for one rule,
// and a [Scheduler] starts the jobs that the rules' stored state asks for.
package repair

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/bloomsync"
	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/lease"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/scope"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/index"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/store"
	"github.com/rebuilder/rebuilder/rebuild/internal/telemetry"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// longestPause caps the pause between two jobs of a kind, where keys wait for it and a job does no harm to the others.
func longestPause(kind state.Kind) time.Duration {
	switch {
	case isQueue(kind):
		return 250 * time.Millisecond
	case kind == state.Cleanup:
		return time.Second
	}
	return time.Hour
}

// Database is what jobs need of MySQL. Package sqldb documents the methods.
type Database interface {
	Plan() *plan.Plan
	Rebind(ctx context.Context, rules ...*plan.Rule) bool
	RebindIn(ctx context.Context, rule *plan.Rule, part scope.Scope)
	Reread(ctx context.Context, server string, tables []cdc.Table)
	Settle(ctx context.Context, rules ...*plan.Rule)
	Unsettled(rule *plan.Rule) bool
	Servers() []plan.Server

	Reconnect() error
	Answers(ctx context.Context) bool
	Busy(ctx context.Context, rule *plan.Rule) string
	Now(ctx context.Context, rule *plan.Rule) (time.Time, error)
	Earliest(ctx context.Context) (time.Time, error)
	HasRows(ctx context.Context, rule *plan.Rule, server string) (bool, error)
	Identify(ctx context.Context) (schema.Identity, error)

	NextRange(ctx context.Context, s plan.TableScan, from []cdc.Value) (to []cdc.Value, err error)
	RangeKeys(ctx context.Context, s plan.TableScan, from, to []cdc.Value) ([]plan.Key, error)
	ScanKeys(ctx context.Context, s plan.TableScan, visit func([]plan.Key) error) error
	EstimateKeys(ctx context.Context, s plan.TableScan) int64
	FilterKeys(rule *plan.Rule) bloomsync.Keys
}

// Servers are what the jobs of all rules share.
type Servers struct {
	Redis redis.UniversalClient
	State *state.Store
	Store *store.Store
	DB    Database
	// Names has those of the keys with a *.
	Names *index.Index
}

// Jobs repairs one rule's keys.
type Jobs struct {
	Servers
	// Index is the rule's place in the plan.
	Index     int
	Stored    *state.Rule
	Writer    *write.Writer
	Telemetry *telemetry.Rule
	// Filter is set for every rule, so that a filter which was turned off can be dropped.
	Filter *bloomsync.Filter
	// Unproven returns those of a template's keys that cannot be shown to be right.
	Unproven func(ctx context.Context, rule *plan.Rule, t *plan.Template, keys []plan.Key) ([]plan.Key, error)

	// replays says that the scheduler can replay changes.
	replays bool
	// retries counts the jobs that have begun to retry a loader's keys.
	retries atomic.Int64
	misfits misfits
}

// OpenState opens the state of a rule, as it is bound when the process starts.
func OpenState(all *state.Store, rule *plan.Rule) *state.Rule {
	values, identity := rule.Fingerprint()
	stored := all.Rule(rule.Name, state.Version{
		Text: state.Fingerprint{Values: values, Identity: identity}, Meaning: state.Meaning(rule.Meaning()), Servers: rule.ServerIDs(), Databases: rule.Databases(),
	})
	stored.LooksUp = slices.ContainsFunc(rule.DependsOn, func(d plan.Dependency) bool { return d.Keys != "" })
	if rule.Loader != nil { // No key's format is checked, so it must be if the loader is taken away.
		stored.Pattern = "none"
	} else if rule.HasTemplates() {
		stored.Pattern = rule.Templates[0].Pattern()
	}
	return stored
}

// rule returns the rule as it is bound now.
func (j *Jobs) rule() *plan.Rule { return j.DB.Plan().Rules[j.Index] }

// Run runs the job for one kind of request, after the pause that its last run, as the status shows it, calls for.
func (j *Jobs) Run(ctx context.Context, kind state.Kind, s state.Status) error {
	last := s.Jobs[kind]
	pause := min(last.Pause, longestPause(kind))
	if err := outage.Sleep(ctx, min(pause, last.DoneAt.Add(pause).Sub(s.ReadAt))); err != nil {
		return err
	}
	begun := false
	run := func(ctx context.Context) error {
		begun = true
		if kind == state.Fill {
			if err := j.restartFillIfAsked(ctx); err != nil {
				return err
			}
		}
		job, err := j.begin(ctx, kind)
		if err != nil || job == nil {
			return err
		}
		if err := j.perform(ctx, job); err != nil {
			return err
		}
		return j.finish(ctx, job)
	}
	err := lease.Exclusive(ctx, j.Redis, j.Stored.JobName(kind), run)
	if outage.IsTrouble(err) && !begun && kind != state.Fill { // The lock, whose master is down, only saves work.
		return run(ctx)
	}
	return err
}

// begin takes up a kind of request, and returns nil if none is pending.
func (j *Jobs) begin(ctx context.Context, kind state.Kind) (*state.Job, error) {
	job, err := j.Stored.Begin(ctx, kind)
	if err != nil || job == nil || isQueue(kind) {
		return job, err
	}
	// A failover may be what asked for it, and this process may have seen no change that tells of one.
	return job, j.DB.Reconnect()
}

// isQueue reports whether a kind's jobs are short and frequent, and cover only the keys that were queued for them.
func isQueue(kind state.Kind) bool { return kind == state.Prefixes || kind == state.Retry }

func (j *Jobs) finish(ctx context.Context, job *state.Job) error {
	j.Telemetry.Counter(j.Telemetry.Jobs, string(job.Kind)).Inc()
	return j.Stored.Finish(ctx, job)
}

func (j *Jobs) perform(ctx context.Context, job *state.Job) error {
	switch job.Kind {
	case state.Sweep:
		return j.logged("sweep", job, func(p *telemetry.Progress) error { return j.sweepJob(ctx, job, p) })
	case state.Cleanup:
		return j.logged("cleanup", job, func(p *telemetry.Progress) error { return j.cleanUp(ctx, p) })
	case state.Fill:
		return j.logged("backfill", job, func(p *telemetry.Progress) error { return j.fillIfAlways(ctx, serviceFill.in(job.Scope), p) })
	case state.Join:
		return j.join(ctx)
	case state.Prefixes, state.Retry:
		return j.emptyQueue(ctx, job.Kind)
	default:
		if err := j.resetFilter(ctx); err != nil {
			return err
		}
		return j.askFill(ctx, job.Reason, scope.Whole)
	}
}

// logged logs the beginning and the end of a job that may take long.
func (j *Jobs) logged(name string, job *state.Job, run func(*telemetry.Progress) error) error {
	j.Telemetry.Log.Info(name+" begins", "reason", job.Reason)
	began, p := time.Now(), &telemetry.Progress{}
	if err := run(p); err != nil {
		return err
	}
	j.Telemetry.Log.Info(name+" is done", "stored", p.Stored.Load(), "deleted", p.Deleted.Load(), "took", time.Since(began).Round(time.Millisecond))
	return nil
}

// sweepIfSuperseded asks for a sweep if a job has outlasted its version of the rule, and so may have written behind the new version's sweep.
func (j *Jobs) sweepIfSuperseded(ctx context.Context) error {
	if !j.rule().Rebuilds() {
		return nil
	}
	s, err := j.Stored.Status(ctx)
	if err != nil || !s.Registered || s.Fingerprint.Values == j.Stored.Fingerprint().Values {
		return err
	}
	return j.Stored.Ask(ctx, state.Request{Kind: state.Sweep, Reason: "a job ran under the rule's last version", Unbounded: true})
}

// resetFilter makes the filter answer unknown until it is built again, or drops one that the rule no longer keeps.
func (j *Jobs) resetFilter(ctx context.Context) error {
	if j.rule().Bloom != nil {
		return j.Filter.Invalidate(ctx)
	}
	if s, err := j.Filter.Status(ctx); err != nil || s.Generation == "" && !s.Building {
		return err
	}
	return j.Filter.Drop(ctx)
}

// syncBroken makes the stored state and the log agree with the binding on whether the rule is broken.
func (j *Jobs) syncBroken(ctx context.Context, s state.Status) error {
	rule := j.rule()
	// A binding that is out of date must not undo what another worker has found.
	if rule.Broken == s.Broken || rule.Broken == "" && j.DB.Unsettled(rule) && rule.Trouble == (plan.Trouble{}) {
		return nil
	}
	if err := j.Stored.SetBroken(ctx, rule.Broken); err != nil {
		return err
	}
	if rule.Broken != "" {
		j.Telemetry.Log.Error("the rule is broken: its keys are deleted, and none is loaded until it fits its tables again", "cause", rule.Broken)
	} else {
		j.Telemetry.Log.Info("the rule works again")
	}
	return nil
}
