package repair

import (
	"context"
	"maps"
	"slices"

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

// placeCanaries is for a start at which no rule has state. They name the rules that are to be swept, in case the start fails.
func (s *Scheduler) placeCanaries(ctx context.Context, swept []string) error {
	readings, err := s.readCanaries(ctx)
	if err != nil {
		return err
	}
	return acceptAll(ctx, readings, nil, swept)
}

func (s *Scheduler) readCanaries(ctx context.Context) ([]state.Reading, error) {
	readings, err := s.State.ReadCanaries(ctx)
	if !s.canaries.warned && slices.ContainsFunc(readings, func(r state.Reading) bool { return r.ReplID == state.UnknownReplID }) {
		s.canaries.warned = true
		s.Log.Warn("Redis withholds INFO, so a failover or restart that loses writes can go unnoticed; allow this user +info, or sweep after each")
	}
	return readings, err
}

// acceptAll stores checkpoints. Each canary also gets an unknown one for those of some rules that it does not name yet.
func acceptAll(ctx context.Context, readings []state.Reading, checkpoints map[string]state.Checkpoint, rules []string) error {
	for _, r := range readings {
		own := map[string]state.Checkpoint{}
		for _, rule := range rules {
			if !r.Names(rule) {
				own[rule] = state.Checkpoint{}
			}
		}
		maps.Copy(own, checkpoints)
		if err := r.Accept(ctx, own); err != nil {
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
	// If one of these loses its state, only the canaries can tell that from a new rule.
	var started []string
	for i, status := range statuses {
		if !status.ActiveSince.IsZero() || status.Jobs[state.Sweep].Pending() {
			started = append(started, s.rules[i].rule().Name)
		}
	}
	return acceptAll(ctx, readings, checkpoints, started)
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
