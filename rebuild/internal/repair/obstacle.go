package repair

import (
	"context"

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
}

// stands tries the step that failed, and no other, since the keys that could be written need not go again.
func (o *obstacle) stands(ctx context.Context, w *write.Writer) bool {
	if !o.inMySQL {
		return outage.IsTrouble(w.Apply(ctx, o.work, write.Pass{}, func([]string, bool) error { return nil }))
	}
	_, asked := o.work.Split()
	return asked != nil && outage.IsTrouble(w.Resolve(ctx, asked, write.Background, func(*plan.Work) error { return nil }))
}
