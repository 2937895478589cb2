package repair

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rebuilder/rebuilder/bloomsync"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/state"
)

// FilterKeys returns the keys to build the rule's filter from.
func (j *Jobs) FilterKeys() bloomsync.Keys {
	rule := j.rule()
	if !rule.Sharded {
		return j.DB.FilterKeys(rule)
	}
	return movingKeys{j.DB.FilterKeys(rule), j}
}

// movingKeys are those of several tables. A row that moves from one not yet walked to one that
// has been is missed by the walk, and reaches the new filter only with its change.
type movingKeys struct {
	bloomsync.Keys
	jobs *Jobs
}

// Walk returns once the watermark has passed its end. With no service to move that, it has the next one build the filter again.
func (m movingKeys) Walk(ctx context.Context, visit func(keys []string) error) error {
	if err := m.Keys.Walk(ctx, visit); err != nil {
		return err
	}
	j := m.jobs
	end, err := j.DB.Now(ctx, j.rule())
	if err != nil {
		return err
	}
	return outage.Poll(ctx, 100*time.Millisecond, func() (bool, error) {
		s, err := j.Stored.Status(ctx)
		if err = cmp.Or(err, j.needNoneHidden(s)); err != nil || s.Live() {
			return err != nil || s.Reached().After(end), err
		}
		if err = j.Stored.AskOnce(ctx, state.Request{Kind: state.Refill, Reason: "the filter was built while no changes flowed", Stays: true}); errors.Is(err, state.ErrMissing) {
			return true, nil
		}
		return true, err
	})
}
