package lane

import (
	"time"

	"github.com/rebuilder/rebuilder/internal/consistency"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// timing is what a first pass tells of how soon its commits were right.
type timing struct {
	commits consistency.Commits
	// postponed is the lane's count from before the pass. Where passes overlap, all take the blame for one.
	postponed int64
	// written is when it had handled all its keys. It stays zero if a catch-up or a sweep is needed for some.
	written time.Time
}

func (l *Lane) beginTiming(work *plan.Work) timing {
	return timing{commits: work.Commits, postponed: l.progress.Postponed()}
}

// endTiming follows the confirmation of the pass's patterns, which shows that they were right when they were written.
func (l *Lane) endTiming(t timing) {
	if t.written.IsZero() || l.progress.Postponed() != t.postponed {
		l.telemetry.Consistency.Late(t.commits)
	} else {
		l.telemetry.Consistency.Right(t.commits, t.written)
	}
}
