package rebuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/repair"
	"github.com/rebuilder/rebuilder/rebuild/internal/telemetry"
	"github.com/rebuilder/rebuilder/rebuild/internal/verify"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// ErrNothingToLoad is the error for a backfill of a rule that only deletes.
var ErrNothingToLoad = errors.New("the rule only deletes, so there is nothing to load")

// ErrRowFilter is wrapped by the error for a mistake in a backfill's Where.
var ErrRowFilter = errors.New("the row filter cannot be used")

// ErrLoader is wrapped by the error for a call of a rule's [Loader] that failed. It concerns no other rule.
var ErrLoader = write.ErrEndpoint

// BackfillOptions narrows a backfill.
type BackfillOptions struct {
	// Where is an SQL condition on the rule's table. Only the keys of rows that meet it are loaded.
	Where string
	// DryRun counts the keys, and writes nothing.
	DryRun bool
	// Restart begins again where an unfinished backfill would be resumed.
	Restart bool
	// Progress may be nil.
	Progress func(Progress)
}

// Backfill loads the key of every row. Calls with the same rule and Where share the work,
// in any number of processes, and go on from where an interrupted one stopped.
func (w *Worker) Backfill(ctx context.Context, rule string, o BackfillOptions) (Summary, error) {
	chosen, err := w.choose(rule)
	if err != nil {
		return Summary{}, err
	}
	bound := w.db.Plan().Rules[chosen[0].Index]
	if !bound.Rebuilds() {
		return Summary{Rule: rule}, ErrNothingToLoad
	}
	if mistake, err := w.db.CheckCondition(ctx, bound, o.Where); mistake != nil {
		return Summary{Rule: rule}, fmt.Errorf("%w: %w", ErrRowFilter, mistake)
	} else if err != nil {
		return Summary{Rule: rule}, err
	}
	p, err := w.command(ctx, chosen, !o.DryRun, o.Progress, func(p *telemetry.Progress) error {
		return chosen[0].Backfill(ctx, repair.Fill{Purpose: "command", Where: o.Where, Restart: o.Restart, DryRun: o.DryRun}, p)
	})
	return summarize(rule, p), err
}

// Sweep makes every key of a rule dirty, and then loads an Always rule's missing keys.
// If it is cut short, a running service finishes it. Progress may be nil.
func (w *Worker) Sweep(ctx context.Context, rule string, progress func(Progress)) (Summary, error) {
	chosen, err := w.choose(rule)
	if err != nil {
		return Summary{}, err
	}
	p, err := w.command(ctx, chosen, true, progress, func(p *telemetry.Progress) error { return chosen[0].Sweep(ctx, p) })
	return summarize(rule, p), err
}

// command runs one on some rules, unless their keys hold a format that it would break, or are another deployment's. If it
// writes, it then frees the bigkeys that it has set aside, in case no service is running to do that.
func (w *Worker) command(ctx context.Context, rules []*repair.Jobs, writes bool, report func(Progress), run func(*telemetry.Progress) error) (*telemetry.Progress, error) {
	statuses := make([]state.Status, len(rules))
	for i, j := range rules {
		var err error
		if statuses[i], err = j.Status(ctx); err != nil {
			return &telemetry.Progress{}, err
		}
		if rule := w.db.Plan().Rules[j.Index]; writes && rule.Rebuilds() && statuses[i].HasServerBeside(j.Stored.Version) {
			return &telemetry.Progress{}, fmt.Errorf("rule %q: the service has it on a server that this config lacks, so its keys would be made without that server's rows; "+
				"use the service's config, or start the service with this one first", rule.Name)
		}
	}
	if writes {
		if err := w.CheckOwner(ctx); err != nil {
			return &telemetry.Progress{}, err
		}
	}
	if err := verify.CheckFormats(ctx, plan.Map(rules, func(j *repair.Jobs) *verify.Verifier { return w.verifiers[j.Index] }), statuses); err != nil {
		return &telemetry.Progress{}, exported(err)
	}
	p, stop := follow(ctx, report)
	defer stop()
	err := run(p)
	if writes && (err == nil || errors.As(err, new(*cdc.GoneError))) {
		err = cmp.Or(w.scheduler.Collect(ctx), err)
	}
	return p, err
}
