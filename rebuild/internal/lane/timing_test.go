package lane

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/internal/consistency"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

type window struct{ consistency.Window }

func (w *window) UpdateWindow(_ context.Context, edit func(*consistency.Window, time.Time)) error {
	edit(&w.Window, time.Now())
	return nil
}

func TestACommitIsTimedByThePassesOfItsOwnRules(t *testing.T) {
	slowly := func(d time.Duration) func(*plan.Work, write.Pass) error {
		return func(*plan.Work, write.Pass) error { time.Sleep(d); return nil }
	}
	for name, c := range map[string]struct {
		// write is rule b's first pass. Rule a's takes no time.
		write      func(*plan.Work, write.Pass) error
		confirming time.Duration
		late       [4]int64
	}{
		"at once":                   {write: slowly(0)},
		"slow":                      {write: slowly(50 * time.Millisecond), late: [4]int64{1}},
		"outlasts the wait":         {write: slowly(5 * time.Second), late: [4]int64{1, 1, 1}},
		"a pattern confirmed later": {write: slowly(0), confirming: 500 * time.Millisecond},
		"set aside":                 {write: func(*plan.Work, write.Pass) error { return outage.Trouble{Problem: "locked"} }, late: [4]int64{1, 1, 1, 1}},
		"left to a job":             {write: func(_ *plan.Work, p write.Pass) error { p.Progress.Postpone(); return nil }, late: [4]int64{1, 1, 1, 1}},
		"swept":                     {write: func(w *plan.Work, _ write.Pass) error { w.Ask(plan.Request{}); return nil }, late: [4]int64{1, 1, 1, 1}},
	} {
		follow(t, []time.Duration{time.Second, time.Second}, func(f *fixture) {
			f.confirming, f.write = c.confirming, func(work *plan.Work, p write.Pass) error {
				if work.Rule.Index == 0 || p.Revoked {
					return nil
				}
				return c.write(work, p)
			}
			ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
			defer cancel()
			time.AfterFunc(time.Second/2, func() { f.send("a1", "b2") })
			var w window
			_ = f.metrics.Consistency.Run(ctx, &w, consistency.Clocks{"": func(ctx context.Context) (time.Time, error) { return time.Now(), ctx.Err() }})
			counts, _ := w.Counts(time.Now())
			assert.Equal(t, consistency.Counts{Commits: 2, Samples: 2, Late: c.late}, counts, name)
		})
	}
}
