package repair

import (
	"context"

	"github.com/rebuilder/rebuilder/internal/state"
)

// canaries is what this process saw at its last reading of them.
type canaries struct {
	readings []state.Reading
	// firstSeen gives, for each replication id so far, the canary that first showed it.
	firstSeen map[string]string
	// statuses may show jobs whose record Redis has lost along with their writes.
	statuses []state.Status
	// warned says that the operator has been told that INFO is withheld.
	warned bool
}

func (c *canaries) remember(readings []state.Reading, statuses []state.Status) {
	if c.readings, c.statuses = readings, statuses; c.firstSeen == nil {
		c.firstSeen = map[string]string{}
	}
	for _, r := range readings {
		if c.firstSeen[r.ReplID] == "" {
			c.firstSeen[r.ReplID] = r.Key
		}
	}
}

// placeCanaries is for a first start, when there is nothing that Redis could have lost.
func (s *Scheduler) placeCanaries(ctx context.Context) error {
	readings, err := s.readCanaries(ctx)
	if err != nil {
		return err
	}
	return acceptAll(ctx, readings, nil)
}

func (s *Scheduler) readCanaries(ctx context.Context) ([]state.Reading, error) {
	all, err := s.State.Canaries(ctx)
	if err != nil {
		return nil, err
	}
	readings := make([]state.Reading, len(all))
	for i, canary := range all {
		if readings[i], err = canary.Read(ctx); err != nil {
			return nil, err
		}
		if readings[i].ReplID == state.UnknownReplID && !s.canaries.warned {
			s.canaries.warned = true
			s.Log.Warn("Redis withholds INFO, so a failover or restart that loses writes can go unnoticed; allow this user +info, or sweep after each")
		}
	}
	return readings, nil
}

func acceptAll(ctx context.Context, readings []state.Reading, checkpoints map[string]state.Checkpoint) error {
	for _, r := range readings {
		if err := r.Accept(ctx, checkpoints); err != nil {
			return err
		}
	}
	return nil
}

// watchCanaries notices a master that has gone back in time, and asks for what undoes that.
// If none has, it records the statuses, which were read before this call, as checkpoints.
func (s *Scheduler) watchCanaries(ctx context.Context, statuses []state.Status) error {
	readings, err := s.readCanaries(ctx)
	if err != nil {
		return err
	}
	checkpoints := map[string]state.Checkpoint{}
	if l := s.canaries.judge(readings); l.cause != "" {
		if err := s.undoLoss(ctx, l, statuses); err != nil {
			return err
		}
	} else if s.canaries.knows(readings) { // Otherwise the statuses may be from before a loss that another worker has accepted.
		for i, status := range statuses {
			if !status.Watermark.IsZero() {
				checkpoints[s.rules[i].rule().Name] = state.Checkpoint{Watermark: status.Watermark, At: status.ReadAt}
			}
		}
	}
	s.canaries.remember(readings, statuses)
	return acceptAll(ctx, readings, checkpoints)
}

func (s *Scheduler) undoLoss(ctx context.Context, l loss, statuses []state.Status) error {
	for i, r := range s.rules {
		seen := []state.Status{statuses[i]}
		if s.canaries.statuses != nil {
			seen = append(seen, s.canaries.statuses[i])
		}
		for _, q := range l.remedy(r.rule().Name, seen) {
			q.Reason, q.Unbounded = l.cause, true
			if err := r.Stored.AskOnce(ctx, q); err != nil {
				return err
			}
		}
	}
	s.Log.Warn("Redis may have lost writes, so they are made again", "cause", l.cause)
	s.Metrics.Losses.Inc()
	return s.Store.Recover(ctx)
}
