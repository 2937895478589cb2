package state

import (
	"fmt"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/scope"
)

// Kind is a kind of background work that can be requested for a rule.
type Kind string

// The kinds of request.
const (
	// Sweep makes every key dirty.
	Sweep Kind = "sweep"
	// Cleanup is a sweep that spares the keys that it can show are right.
	Cleanup Kind = "cleanup"
	// Prefixes removes the keys of the patterns in its queue.
	Prefixes Kind = "prefixes"
	// Catchup replays the changes since a time.
	Catchup Kind = "catchup"
	// Refill starts the filter and the backfill afresh.
	Refill Kind = "refill"
	// Fill backfills the rule.
	Fill Kind = "fill"
	// Retry loads its queue's keys if they are missing.
	Retry Kind = "retry"
	// Join asks for a Sweep if a server that has joined the rule has brought rows.
	Join Kind = "join"
)

// Kinds lists every kind of request.
func Kinds() []Kind { return []Kind{Sweep, Cleanup, Prefixes, Catchup, Refill, Fill, Retry, Join} }

// HoldsWatermark reports whether keys may be stale until such a request is answered.
func (k Kind) HoldsWatermark() bool { return k != Fill && k != Retry }

// Renewal is the reason for a backfill that only keeps keys from expiring.
const Renewal = "keys would soon expire"

// Emptied is the reason for a sweep after a master has come back without its canary.
const Emptied = "a master came back without rebuilder's keys"

// emptiedMaster is the reason for a sweep of one master alone. Since any other request replaces the reason, also that
// of an earlier release, such a sweep cannot come to stand for a whole one.
const emptiedMaster = "the master of slot %d came back without rebuilder's keys"

// EmptiedMaster returns the reason for a sweep of only the master that has a slot.
func EmptiedMaster(slot int) string { return fmt.Sprintf(emptiedMaster, slot) }

// OnlySlot returns a slot of the only master that a sweep with this reason concerns, if there is one.
func OnlySlot(reason string) (slot int, only bool) {
	_, err := fmt.Sscanf(reason, emptiedMaster, &slot)
	return slot, err == nil
}

func onAllMasters(reason string) string {
	if _, only := OnlySlot(reason); only {
		return Emptied
	}
	return reason
}

// Request asks for background work.
type Request struct {
	Kind Kind
	// Reason is shown to operators.
	Reason string
	// Cause, if set, drops a request that another partition has just made with the same one.
	Cause string
	// After, if set, is the change that a Sweep is for. See [Swept].
	After cdc.Origin
	// Unbounded says that keys may have been stale since before the watermark, which is then unknown until the answer.
	Unbounded bool
	// Stays holds the watermark where it is, though the marks are further.
	Stays bool
	// From is where a Catchup begins. Zero means that the point is unknown.
	From time.Time
	// Trouble, in place of Reason, is what a rule is set aside for until its Catchup.
	Trouble outage.Trouble
	// UnlessOlder, if set, is the time of a change in Partition. The request is
	// dropped if that change came before the rule did.
	UnlessOlder time.Time
	Partition   Partition
	// Scope narrows a Sweep or a Fill.
	Scope scope.Scope
}

// Absorb makes one request of this and a later one of its kind.
func (q *Request) Absorb(next Request) {
	if next.Cause != q.Cause {
		q.Cause = ""
	}
	// Which partition a change came down matters only for a single one.
	if next.UnlessOlder.IsZero() || next.Partition != q.Partition {
		q.UnlessOlder = time.Time{}
	} else if !q.UnlessOlder.IsZero() {
		q.UnlessOlder = later(q.UnlessOlder, next.UnlessOlder)
	}
	if !next.After.Time.Before(q.After.Time) {
		q.After = next.After
	}
	q.From, q.Trouble, q.Unbounded = earlier(q.From, next.From), next.Trouble, q.Unbounded || next.Unbounded
	q.Scope = q.Scope.With(next.Scope)
}

// Job is the answer under way to the requests made before it began.
type Job struct {
	Kind   Kind
	Reason string
	From   time.Time
	Scope  scope.Scope
	// Bounded says that the watermark has stayed where it was, so that nothing from before it is in doubt.
	Bounded bool
	token   string
}

// submit stores a request unless it is not needed.
func (s *Status) submit(q Request) {
	// Changes published before a rule existed lack its columns, and are not its concern.
	if !q.UnlessOlder.IsZero() && s.isOlder(q.UnlessOlder, q.Partition) {
		return
	}
	// One statement comes down every partition, and the first to bring it speaks for all.
	if j := s.Jobs[q.Kind]; q.Cause != "" {
		if j.cause == q.Cause && j.causePartition != q.Partition.Number {
			return
		}
		j.cause, j.causePartition = q.Cause, q.Partition.Number
		s.Jobs[q.Kind] = j
	}
	ceiling := s.oldestMark()
	switch {
	case q.Unbounded:
		ceiling = unknown
	case q.Stays:
		ceiling = earlier(ceiling, s.Watermark)
	}
	if q.Trouble.Problem != "" {
		s.trouble, q.Reason = q.Trouble, q.Trouble.Problem
	}
	if q.Kind == Sweep && q.Scope == scope.Whole {
		s.noteSwept(q.After)
	}
	if q.Kind == Catchup {
		s.askCatchUp(q.Reason, q.From, ceiling)
	} else {
		s.askIn(q.Scope, q.Kind, q.Reason, ceiling)
	}
}

// isOlder reports whether a change in a partition came before the rule did.
func (s *Status) isOlder(at time.Time, p Partition) bool {
	born := s.ActiveOn(p.Server)
	if born.IsZero() {
		return true
	}
	m, marked := s.streams[p.Server].marks[p.Number]
	return marked && m.by == Fingerprint{} && at.Before(born)
}

// ask stores a request. The watermark stays at or below ceiling until it is answered.
func (s *Status) ask(kind Kind, reason string, ceiling time.Time) {
	s.askIn(scope.Whole, kind, reason, ceiling)
}

// askIn is ask for a part of the rule.
func (s *Status) askIn(part scope.Scope, kind Kind, reason string, ceiling time.Time) {
	j := s.Jobs[kind]
	if j.Pending() && j.Reason != reason {
		reason = onAllMasters(reason)
	}
	if !j.Asked {
		j.Asked, j.askedAt, j.askedCeiling, j.askedScope = true, s.ReadAt, ceiling, part
	}
	j.Reason, j.askedCeiling = reason, earlier(j.askedCeiling, ceiling)
	j.askedScope, j.outdatedScopes = j.askedScope.With(part), ""
	s.Jobs[kind] = j
}

func (s *Status) askCatchUp(reason string, from, ceiling time.Time) {
	j := s.Jobs[Catchup]
	if j.Asked {
		from = earlier(from, j.askedFrom)
	}
	j.askedFrom = from
	s.Jobs[Catchup] = j
	s.ask(Catchup, reason, ceiling)
}

// begin takes up the requests made so far, and those of a job that was cut short. It returns nil if there are none.
func (s *Status) begin(kind Kind, token string) *Job {
	j := s.Jobs[kind]
	if !j.Pending() {
		return nil
	}
	if j.Asked {
		if !j.Running {
			j.runningCeiling, j.runningFrom, j.runningScope = j.askedCeiling, j.askedFrom, j.askedScope
		}
		j.runningCeiling, j.runningFrom = earlier(j.runningCeiling, j.askedCeiling), earlier(j.runningFrom, j.askedFrom)
		j.runningScope, j.askedScope = j.runningScope.With(j.askedScope), scope.Whole
		j.Pause = j.nextPause()
		if kind != Fill || j.runningScope == scope.Whole { // The other keys' TTLs are not renewed.
			j.BegunAt = s.ReadAt
		}
	}
	j.Asked, j.Running, j.token = false, true, token
	s.Jobs[kind] = j
	return &Job{Kind: kind, Reason: j.Reason, From: j.runningFrom, Scope: j.runningScope, Bounded: !j.runningCeiling.IsZero(), token: token}
}

// nextPause doubles while requests keep coming soon after the last job.
func (j JobStatus) nextPause() time.Duration {
	if !j.askedAt.Before(j.DoneAt.Add(2*j.Pause + time.Second)) {
		return 0
	}
	longest := 30 * time.Second
	if j.runningScope != scope.Whole { // The next is likely for another tenant, as in a migration.
		longest = time.Second
	}
	return min(max(2*j.Pause, 125*time.Millisecond), longest)
}

// finish answers the requests that a job took up, unless another job has begun since.
func (s *Status) finish(job *Job) {
	if j := s.Jobs[job.Kind]; j.token == job.token {
		j.Running, j.token, j.DoneAt, j.runningScope = false, "", s.ReadAt, scope.Whole
		if s.Jobs[job.Kind] = j; !s.Jobs[Catchup].Pending() {
			s.trouble = outage.Trouble{}
		}
	}
}
