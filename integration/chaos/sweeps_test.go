//go:build !byaddress

package chaos_test

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
)

// sweepKind is a cause of sweeps, which is known by the reasons that rebuilder gives.
type sweepKind struct {
	reasons, cause, why string
}

func sweepKinds() []sweepKind {
	return []sweepKind{
		{cameBackEmpty, "A Redis master came back without its canary", "Nothing shows how old its keys are"},
		{"lost the rule's state|no state was found", "Redis lost a rule's state", "A flush, an eviction or an empty restart took the watermark"},
		{"restarted or failed over|did not answer for a while", "A Redis master lost writes, and had no checkpoint to replay from", "It lost a sweep too, or the watermark was unknown"},
		{"some changes were not applied|could not be replayed|were not published", "Missed changes could not be replayed", "Their start was unknown, or their server was down"},
		{unseenByReader, "MySQL failed over while no reader kept up", "The old primary's last transactions are unknown"},
		{"lacks transactions|failover lost transactions", "A MySQL failover lost transactions", "Redis may hold rows that no longer exist"},
		{"binlog never showed|binlog file", "MySQL took writes that its binlog lacks", "No change names their rows"},
		{"saved position|position (is|was)", "The reader's position was lost", "Without Kafka it is kept in Redis"},
		{"was (renamed|dropped|truncated|created)|took its name|is gone|has appeared|can be read now", "A table came, went or was emptied", "The statement names no rows"},
		{"were altered|definition has changed|rule is broken|works again|does not fit", "A rule's columns changed, or could not be read", "Any value may differ"},
		{"rule changed|rolled back|last version|out of the config", "A reload changed a rule", "Its keys were stored under the other version"},
		{"logged as text", "A write was logged as a statement", "The log has no rows of it"},
		{"finds changed keys failed|cannot be looked up", "A lookup of dependent keys failed", "The keys of that change are unknown"},
	}
}

// kindOfSweep keeps a reason that it does not know as its own cause.
func kindOfSweep(reason string) sweepKind {
	for _, kind := range sweepKinds() {
		if regexp.MustCompile(kind.reasons).MatchString(reason) {
			return kind
		}
	}
	return sweepKind{cause: reason, why: "Not explained"}
}

var sweepBegins = regexp.MustCompile(`msg="sweep begins".* reason=("(?:[^"\\]|\\.)*")`)

// sweeps counts those that the members have begun, one for each rule, by their reasons.
type sweeps struct {
	reasons map[string]int
	// read is how much of each running process's log has been counted.
	read map[*rig.Process]int
}

// count reads on in the logs of the processes that ran at the last call, and of those that run now.
func (s *sweeps) count(w *world) {
	running := map[*rig.Process]int{}
	for _, p := range w.processes() {
		running[p], s.read[p] = 0, max(0, s.read[p])
	}
	for p, from := range s.read {
		log := p.Log(w.t)
		log = log[:strings.LastIndexByte(log, '\n')+1]
		for _, line := range sweepBegins.FindAllStringSubmatch(log[from:], -1) {
			reason, _ := strconv.Unquote(line[1]) // slog has quoted it.
			s.reasons[reason]++
		}
		if _, runs := running[p]; runs {
			running[p] = len(log)
		}
	}
	s.read = running
}
