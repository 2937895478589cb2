package repair

import (
	"context"
	"time"

	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// obstacle is the work on which a catch-up met trouble.
type obstacle struct {
	work    *plan.Work
	trouble outage.Trouble
	// inMySQL says that its keys could not be found.
	inMySQL bool
	// until is set if it was the patterns gathered so far that failed. Nothing short of another replay can try those.
	until time.Time
}

// stands tries the step that failed, and no other, since the keys that could be written need not go again.
func (o *obstacle) stands(ctx context.Context, w *write.Writer) bool {
	if !o.until.IsZero() {
		return time.Now().Before(o.until)
	}
	if !o.inMySQL {
		return outage.IsTrouble(w.Apply(ctx, o.work, write.Pass{}, func([]string, bool) error { return nil }))
	}
	_, asked := o.work.Split()
	return asked != nil && outage.IsTrouble(w.Resolve(ctx, asked, write.Background, func(*plan.Work) error { return nil }))
}
