package rebuild

import (
	"context"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/repair"
	"github.com/rebuilder/rebuilder/rebuild/internal/telemetry"
)

// ReplaySummary says what a replay did.
type ReplaySummary struct {
	Changes int64     `json:"changes"`
	Rules   []Summary `json:"rules"`
}

// Replay applies again, to the named rules or to all, the changes that run delivers to its sink.
// It leaves the position and the watermark alone. A rule whose keys cannot be known from
// the changes is swept. If run returns a [*cdc.GoneError], Replay finishes and then returns it.
func (w *Worker) Replay(ctx context.Context, rules []string, run func(context.Context, cdc.Sink) error, progress func(Progress)) (ReplaySummary, error) {
	chosen, err := w.choose(rules...)
	if err != nil {
		return ReplaySummary{}, err
	}
	var replayed []*repair.Replayed
	p, err := w.command(ctx, chosen, true, progress, func(p *telemetry.Progress) error {
		replayed = plan.Map(chosen, func(j *repair.Jobs) *repair.Replayed { return &repair.Replayed{Jobs: j} })
		return repair.Replay(ctx, w.db, replayed, run, p)
	})
	return ReplaySummary{Changes: p.Handled(), Rules: plan.Map(replayed, func(r *repair.Replayed) Summary {
		s := summarize(r.Jobs.Telemetry.Name, &r.Progress)
		s.Swept = r.Sweep
		return s
	})}, err
}
