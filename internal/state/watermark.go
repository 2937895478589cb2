package state

import (
	"cmp"
	"slices"
	"time"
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

// oldestMark is unknown unless every partition of every server has one from the rule as it is now.
func (s *Status) oldestMark() (oldest time.Time) {
	for i, server := range s.servers.IDs {
		if at := s.StreamOf(server); i == 0 || at.Before(oldest) {
			oldest = at
		}
	}
	return oldest
}

// setWatermark ends every change of the status.
func (s *Status) setWatermark() {
	s.Stream = s.oldestMark()
	if s.Watermark = s.settling.advance(s.heldBack(), s.ReadAt); s.Unproven() {
		s.Watermark = unknown
	}
}

// Reached is what jobs wait for: the watermark or, where marks are unproven or lookups delay it, what that would be otherwise.
func (s Status) Reached() time.Time {
	if s.Unproven() || s.settling.on {
		return s.heldBack()
	}
	return s.Watermark
}

// heldBack returns the stream's time, or the ceiling of a pending job if that is lower.
func (s *Status) heldBack() time.Time {
	at := s.Stream
	for kind, j := range s.Jobs {
		if j.Asked && kind.HoldsWatermark() {
			at = earlier(at, j.askedCeiling)
		}
		if j.Running && kind.HoldsWatermark() {
			at = earlier(at, j.runningCeiling)
		}
	}
	return at
}

// prove follows whether a partition's marks are proven. It reports whether m is the first that is.
func (s *Status) prove(from *stream, m Mark) bool {
	switch {
	case m.Unproven:
		from.unproven[m.Number] = true
	case from.unproven[m.Number]:
		delete(from.unproven, m.Number)
		for kind, j := range s.Jobs { // Their ceilings may be later than the commits that they are for.
			j.askedCeiling, j.runningCeiling = unknown, unknown
			s.Jobs[kind] = j
		}
		return true
	}
	return false
}

// recordMark notes that a worker with one version of the rule has applied a partition up to a mark.
func (s *Status) recordMark(m Mark, by Fingerprint, v Version) {
	s.MarkedAt = s.ReadAt
	if !slices.Contains(s.servers.IDs, m.Server) { // That worker still loads rows from it.
		s.ask(Sweep, serverLeft, unknown)
		s.noticeRollback(by, v)
		return
	}
	from, partition := s.stream(m.Server), m.Number
	if from.indexing[partition] = m.Indexing; partition == 0 {
		from.doubts = m.Doubts
	}
	if !m.Covered {
		// The stored mark stays, so the next one that covers the rule shows the gap.
		from.uncovered[partition] = true
		return
	}
	interrupted := m.Interrupted || from.uncovered[partition]
	delete(from.uncovered, partition)
	if from.partitions == 0 && len(m.Doubts) > 0 && !m.Unproven { // A new rule's watermark would begin at its registration, unearned.
		return
	}
	since, until := m.Since.Truncate(time.Millisecond), m.Time.Truncate(time.Millisecond)
	start := since
	if from.partitions == 0 {
		start = s.activate(m.Server, until)
	}
	s.resize(from, max(m.Partitions, partition+1), start, until)
	last := from.marks[partition]
	gap := since.After(last.time) || interrupted && last.by != Fingerprint{}
	switch missed := "some changes were not applied to the rule"; {
	case gap && from.unproven[partition]: // Earlier commits may have been missing too.
		s.ask(Sweep, missed, unknown)
	case gap:
		s.askCatchUp(missed, last.time, unknown)
	}
	s.noticeVersion(last, by)
	// A mark that is delivered again moves nothing back. One from a clock that was set back must, as must the first that is proven.
	if proves := s.prove(from, m); !proves && !since.After(until) {
		until = later(last.time, until)
	}
	from.marks[partition] = mark{until, by}
	s.noticeRollback(by, v)
}

// noticeVersion asks for what undoes the work of a partition's last worker, if that had another version of the rule.
func (s *Status) noticeVersion(last mark, by Fingerprint) {
	switch {
	case last.by == Fingerprint{}:
	case last.by.Values != by.Values:
		s.ask(Sweep, "the rule changed", unknown)
	case last.by.Identity != by.Identity:
		s.ask(Refill, "the rule changed", unknown)
		if grown := s.meaning.Grown; !grown.IsZero() && last.time.After(grown) {
			s.askCatchUp("some workers did not have a new key yet", grown, unknown)
		}
		s.askForServers()
	}
}

// activate returns the time from which a server's changes flow for the rule. Nothing is promised about earlier ones.
func (s *Status) activate(server string, firstMark time.Time) time.Time {
	from := s.stream(server)
	from.born = later(firstMark, s.RegisteredAt)
	s.ActiveSince = cmp.Or(s.ActiveSince, from.born)
	// One backfill does for all, once the changes of the last server flow.
	if !slices.ContainsFunc(s.servers.IDs, func(id string) bool { return id != server && s.ActiveOn(id).IsZero() }) {
		s.ask(Refill, "the rule is new", unknown)
	}
	// An earlier sweep, as after a flush, has not seen what changed between it and this mark.
	if sweep := s.Jobs[Sweep]; slices.Contains(s.servers.Joined, server) {
		s.askForServers()
	} else if !sweep.BegunAt.IsZero() {
		s.ask(Sweep, onAllMasters(sweep.Reason), unknown)
	}
	return from.born
}

// resize follows the number of partitions. An added one begins where the mark does. A topic made anew may have fewer.
func (s *Status) resize(from *stream, partitions int, start, until time.Time) {
	for ; from.partitions < partitions; from.partitions++ {
		from.marks[from.partitions] = mark{time: start}
	}
	// A mark from before partitions were added is older than theirs. A newer one shows that they are gone.
	oldest, newest := until, unknown
	for dropped := partitions; dropped < from.partitions; dropped++ {
		oldest, newest = earlier(oldest, from.marks[dropped].time), later(newest, from.marks[dropped].time)
	}
	if partitions == from.partitions || !until.After(newest) {
		return
	}
	for ; from.partitions > partitions; from.partitions-- {
		delete(from.marks, from.partitions-1)
		delete(from.uncovered, from.partitions-1)
		delete(from.unproven, from.partitions-1)
		delete(from.indexing, from.partitions-1)
	}
	s.askCatchUp("the Kafka topic has fewer partitions than before", oldest, unknown)
}

// noticeRollback makes another version of the rule the current one when every partition of its
// servers agrees on it for a while: the worker that registered last is then gone.
func (s *Status) noticeRollback(by Fingerprint, v Version) {
	if by.Identity == s.Fingerprint.Identity {
		s.disputedAt = time.Time{}
		return
	}
	if s.disputedAt.IsZero() {
		s.disputedAt = s.ReadAt
	}
	for _, server := range orOnly(v.Servers) {
		for partition, from := 0, s.streams[server]; from != nil && partition < from.partitions; partition++ {
			if from.marks[partition].by.Identity != by.Identity {
				return
			}
		}
	}
	if s.ReadAt.Sub(s.disputedAt) > rollbackAfter {
		if s.Fingerprint.Values != by.Values {
			s.ask(Sweep, "a changed rule was rolled back", unknown)
		}
		s.Fingerprint = by
		s.setServers(v)
	}
}

// register records the version of the rule that a worker starts with. The time is MySQL's.
func (s *Status) register(v Version, rebuilds bool, now time.Time) {
	version, meaning := s.fingerprintFor(v, now)
	if !s.Registered || version.Identity != s.Fingerprint.Identity {
		s.setServers(v)
	}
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
