package state

import (
	"time"

	"github.com/rebuilder/rebuilder/cdc"
)

// rollbackAfter is how long a registration has to show in the marks.
const rollbackAfter = 5 * time.Second

// unknown, as a watermark's ceiling, leaves it unknown. It is before every other time.
var unknown time.Time

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// oldestMark is unknown unless every partition has one from the rule as it is now.
func (s *Status) oldestMark() time.Time {
	if s.partitions == 0 {
		return unknown
	}
	oldest := s.marks[0].time
	for partition := range s.partitions {
		m := s.marks[partition]
		if m.by.Identity != s.Fingerprint.Identity || s.uncovered[partition] {
			return unknown
		}
		oldest = earlier(oldest, m.time)
	}
	return oldest
}

// setWatermark ends every change of the status.
func (s *Status) setWatermark() {
	s.Stream = s.oldestMark()
	s.Watermark = s.Stream
	for kind, j := range s.Jobs {
		if j.Asked && kind.HoldsWatermark() {
			s.Watermark = earlier(s.Watermark, j.askedCeiling)
		}
		if j.Running && kind.HoldsWatermark() {
			s.Watermark = earlier(s.Watermark, j.runningCeiling)
		}
	}
}

// recordMark notes that a worker with one version of the rule has applied a partition up to a mark.
func (s *Status) recordMark(partition int, m cdc.Mark, by Fingerprint, covered bool) {
	s.MarkedAt = s.ReadAt
	if partition == 0 {
		s.sourceDoubts = m.Doubts
	}
	if !covered {
		// The stored mark stays, so the next one that covers the rule shows the gap.
		s.uncovered[partition] = true
		return
	}
	delete(s.uncovered, partition)
	if s.ActiveSince.IsZero() && len(m.Doubts) > 0 { // A new rule's watermark would begin at its registration, unearned.
		return
	}

	since, until := m.Since.Truncate(time.Millisecond), m.Time.Truncate(time.Millisecond)
	start := since
	if s.ActiveSince.IsZero() {
		start = s.activate(until)
	}
	s.resize(max(m.Partitions, partition+1), start, until)

	last := s.marks[partition]
	if since.After(last.time) {
		s.askCatchUp("some changes were not applied to the rule", last.time, unknown)
	}
	switch {
	case last.by == Fingerprint{}:
	case last.by.Values != by.Values:
		s.ask(Sweep, "the rule changed", unknown)
	case last.by.Identity != by.Identity:
		s.ask(Refill, "the rule changed", unknown)
		if grown := s.meaning.Grown; !grown.IsZero() && last.time.After(grown) {
			s.askCatchUp("some workers lacked a new template", grown, unknown)
		}
	}
	// A mark that is delivered again moves nothing back. One from a clock that was set back must.
	if !since.After(until) {
		until = later(last.time, until)
	}
	s.marks[partition] = mark{until, by}
	s.noticeRollback(by)
}

// activate returns the time from which changes flow for the rule. Nothing is promised about earlier ones.
func (s *Status) activate(firstMark time.Time) time.Time {
	s.ActiveSince = later(firstMark, s.RegisteredAt)
	s.ask(Refill, "the rule is new", unknown)
	// An earlier sweep, as after a flush, has not seen what changed between it and this mark.
	if sweep := s.Jobs[Sweep]; !sweep.BegunAt.IsZero() {
		s.ask(Sweep, onAllMasters(sweep.Reason), unknown)
	}
	return s.ActiveSince
}

// resize follows the number of partitions. An added one begins where the mark does. A topic made anew may have fewer.
func (s *Status) resize(partitions int, start, until time.Time) {
	for ; s.partitions < partitions; s.partitions++ {
		s.marks[s.partitions] = mark{time: start}
	}
	// A mark from before partitions were added is older than theirs. A newer one shows that they are gone.
	oldest, newest := until, unknown
	for dropped := partitions; dropped < s.partitions; dropped++ {
		oldest, newest = earlier(oldest, s.marks[dropped].time), later(newest, s.marks[dropped].time)
	}
	if partitions == s.partitions || !until.After(newest) {
		return
	}
	for ; s.partitions > partitions; s.partitions-- {
		delete(s.marks, s.partitions-1)
		delete(s.uncovered, s.partitions-1)
		delete(s.indexing, s.partitions-1)
	}
	s.askCatchUp("there are fewer partitions than before", oldest, unknown)
}

// noticeRollback makes another version of the rule the current one when every partition
// agrees on it for a while: the worker that registered last is then gone.
func (s *Status) noticeRollback(by Fingerprint) {
	if by.Identity == s.Fingerprint.Identity {
		s.disputedAt = time.Time{}
		return
	}
	if s.disputedAt.IsZero() {
		s.disputedAt = s.ReadAt
	}
	for partition := range s.partitions {
		if s.marks[partition].by.Identity != by.Identity {
			return
		}
	}
	if s.ReadAt.Sub(s.disputedAt) > rollbackAfter {
		if s.Fingerprint.Values != by.Values {
			s.ask(Sweep, "a changed rule was rolled back", unknown)
		}
		s.Fingerprint = by
	}
}

// register records the version of the rule that a worker starts with. The time is MySQL's.
func (s *Status) register(v Version, rebuilds bool, now time.Time) {
	version, meaning := s.fingerprintFor(v, now)
	switch {
	case !s.Registered:
		s.Registered, s.RegisteredAt = true, now
	case s.Fingerprint.Values != version.Values:
		// The marks ask again, after the last old worker of a rolling deployment. They
		// do not show a version that only ran jobs, as a standby does.
		s.ask(Sweep, "the rule changed", unknown)
		s.Tally = Tally{}
	}
	meaning.Of = version
	s.Fingerprint, s.meaning, s.Rebuilds = version, meaning, rebuilds
}

func (s *Status) setBroken(reason string) {
	switch {
	case s.Broken == "" && reason != "":
		s.ask(Sweep, "the rule is broken", s.oldestMark())
	case s.Broken != "" && reason == "":
		s.ask(Sweep, "the rule works again", s.oldestMark())
	}
	s.Broken = reason
}
