package repair

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// canaries is what this process saw at its last reading of them.
type canaries struct {
	readings []state.Reading
	// unseen are the canaries whose master was down when this process first looked.
	unseen []string
	// firstSeen gives, for each replication id so far, the canary that first showed it.
	firstSeen map[string]string
	// statuses may show jobs whose record Redis has lost along with their writes.
	statuses []state.Status
	// told is what the operator was last told that they cannot show.
	told state.Sight
}

// noteSilence is for a look at Redis that has failed, as one does during a failover.
func (c *canaries) noteSilence() {
	for i := range c.readings {
		c.readings[i].Silent = true
	}
}

func (c *canaries) remember(readings []state.Reading, statuses []state.Status) {
	statuses = slices.Clone(statuses)
	for i := range min(len(statuses), len(c.statuses)) {
		if isUnread(statuses[i]) {
			statuses[i] = c.statuses[i]
		}
	}
	if c.readings, c.statuses = readings, statuses; c.firstSeen == nil {
		c.firstSeen = map[string]string{}
	}
	for _, r := range readings {
		if c.firstSeen[r.ReplID] == "" {
			c.firstSeen[r.ReplID] = r.Key
		}
	}
}

// clone leaves out the statuses, which are of one scheduler's rules.
func (c *canaries) clone() canaries {
	return canaries{readings: slices.Clone(c.readings), unseen: slices.Clone(c.unseen), firstSeen: maps.Clone(c.firstSeen), told: c.told}
}

// Inherit takes over what the canaries have shown to a running scheduler, without which a canary whose slot has
// just migrated looks like a loss. It precedes Prepare, so that no status is older than those readings.
func (s *Scheduler) Inherit(running *Scheduler) {
	if c := running.lastLook.Load(); c != nil {
		s.canaries = c.clone()
	}
}

// placeCanaries is for a start at which no rule has state. They name the rules that are to be swept, in case the start fails.
func (s *Scheduler) placeCanaries(ctx context.Context, swept []string) error {
	readings, err := s.readCanaries(ctx)
	if err != nil {
		return err
	}
	return s.acceptAll(ctx, readings, nil, swept)
}

func (s *Scheduler) readCanaries(ctx context.Context) ([]state.Reading, error) {
	readings, err := s.State.ReadCanaries(ctx)
	if len(readings) == 0 {
		s.canaries.noteSilence()
		return nil, err
	}
	sight := state.Sight{Hidden: readings[0].Spread, Blind: slices.ContainsFunc(readings, isBlind)}
	if found, unnoticed, fix := sight.Gap(); found != "" && sight != s.canaries.told {
		s.canaries.told = sight
		s.Log.Warn(found+", so "+unnoticed, "fix", fix)
	}
	return readings, err
}

// acceptAll stores checkpoints. Each canary also gets an unknown one for those of some rules that it does not name yet.
func (s *Scheduler) acceptAll(ctx context.Context, readings []state.Reading, checkpoints map[string]state.Checkpoint, rules []string) error {
	return s.State.Accept(ctx, readings, func(r state.Reading) map[string]state.Checkpoint {
		own := map[string]state.Checkpoint{}
		for _, rule := range rules {
			if !r.Names(rule) {
				own[rule] = state.Checkpoint{}
			}
		}
		maps.Copy(own, checkpoints)
		return own
	})
}

// watchCanaries notices a master that has gone back in time, and asks for what undoes that.
// If none has, it records the statuses, which were read before this call, as checkpoints.
func (s *Scheduler) watchCanaries(ctx context.Context, statuses []state.Status) error {
	defer func() { s.lastLook.Store(new(s.canaries.clone())) }()
	var troubles outage.Troubles
	readings, err := s.readCanaries(ctx)
	if err := troubles.Pass(err); err != nil || len(readings) == 0 {
		return troubles.End(err)
	}
	unread, read := plan.Divide(readings, func(r state.Reading) bool { return r.ReplID == "" })
	// A master that is down is judged when it is back, against what it showed last.
	readings = slices.Clone(read)
	for _, r := range unread {
		if last, known := s.canaries.lastOfKey(r); known {
			last.Written, last.Silent = last.ReplID, true // Whatever that showed has been dealt with.
			readings = append(readings, last)
		} else if !slices.Contains(s.canaries.unseen, r.Key) {
			s.canaries.unseen = append(s.canaries.unseen, r.Key)
		}
	}
	checkpoints := map[string]state.Checkpoint{}
	if l := s.canaries.judge(readings); l.cause != "" {
		s.doubted = time.Now()
		if err := s.undoLoss(ctx, l, statuses); err != nil {
			return err
		}
	} else if !s.canaries.knows(readings) { // The statuses may be from before a loss that another worker has accepted.
		s.doubted = time.Now()
	} else {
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
	return troubles.End(s.acceptAll(ctx, readings[:len(read)], checkpoints, started))
}

func (s *Scheduler) undoLoss(ctx context.Context, l loss, statuses []state.Status) error {
	var troubles outage.Troubles
	for i, r := range s.rules {
		seen := []state.Status{statuses[i]}
		if s.canaries.statuses != nil {
			seen = append(seen, s.canaries.statuses[i])
		}
		for _, q := range l.remedy(r.rule().Name, seen) {
			q.Reason, q.Unbounded = cmp.Or(q.Reason, l.cause), true
			// A rule that is not registered yet is judged when it is.
			if err := troubles.Pass(r.Stored.AskOnce(ctx, q)); err != nil && !errors.Is(err, state.ErrMissing) {
				return err
			}
		}
	}
	if troubles.First != nil { // The loss is found again at the next look.
		return troubles.First
	}
	s.Log.Warn("Redis may have lost writes, so rebuilder repeats them", "cause", l.cause)
	s.Metrics.Losses.Inc()
	return s.Store.Recover(ctx)
}
