package rebuild

import (
	"context"
	"time"

	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/rebuild/internal/telemetry"
)

// Progress says how far a command has come. It is reported a few times a second, one call at a time, and at the end.
type Progress struct {
	// Done counts keys, or for a replay changes. Resumed is the part of it that other runs did.
	Done, Resumed int64
	// Total is an estimate, or zero if there is none.
	Total int64
	// Holding says why the command is waiting, if it is.
	Holding string
}

// Summary says what a command did to one rule's keys.
type Summary struct {
	Rule string `json:"rule"`
	// Keys counts those that were handled: stored, deleted or found to have no row, or
	// left to a live change. In a dry run, it counts those that would be.
	Keys    int64 `json:"keys"`
	Stored  int64 `json:"stored"`
	Deleted int64 `json:"deleted"`
	// Resumed counts the keys of a backfill that earlier runs and other copies handled.
	Resumed int64 `json:"resumed,omitempty"`
	// Swept is the reason for which a replay swept the rule, if it did.
	Swept string `json:"swept,omitempty"`
}

func summarize(rule string, p *telemetry.Progress) Summary {
	return Summary{Rule: rule, Keys: p.Handled(), Stored: p.Stored.Load(), Deleted: p.Deleted.Load(), Resumed: p.Resumed.Load()}
}

// follow returns the counts for a command, and reports them until stop is called. Report may be nil.
func follow(ctx context.Context, report func(Progress)) (p *telemetry.Progress, stop func()) {
	if p = new(telemetry.Progress); report == nil {
		return p, func() {}
	}
	tick := func(context.Context) {
		resumed := p.Resumed.Load()
		report(Progress{Done: p.Handled() + resumed, Resumed: resumed, Total: p.Total.Load(), Holding: p.Holding()})
	}
	stopTicks := outage.Tick(ctx, 100*time.Millisecond, tick)
	return p, func() { stopTicks(); tick(ctx) }
}
