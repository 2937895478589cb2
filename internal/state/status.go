package state

import (
	"strconv"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/scope"
)

// Status is a rule's stored hash, less its queues. docs/formats.md lists the fields.
type Status struct {
	// Registered is false if Redis knows nothing of the rule.
	Registered bool
	// Fingerprint and Rebuilds describe the current version of the rule.
	Fingerprint Fingerprint
	Rebuilds    bool
	// Pattern is the [Rule.Pattern] of the worker that registered last, or empty if it was of an earlier release.
	Pattern string
	// RegisteredAt is when a worker first had the rule, and ActiveSince when changes began to flow for it.
	RegisteredAt, ActiveSince time.Time
	// Broken says why the rule cannot load, if it cannot.
	Broken string
	// Hidden lists tables whose rows the rule lacks.
	Hidden []HiddenTable
	// Watermark is zero while it is unknown. Stream is what it would be with no
	// requests pending. These and the times above are by MySQL's clock.
	Watermark, Stream time.Time
	// Uncovered says that the reader does not publish all that the rule needs.
	Uncovered bool
	// Disputed says that workers have different versions of the rule.
	Disputed bool
	// MarkedAt is when a worker last recorded a mark, and ReadAt when the status was read, both by Redis's clock.
	MarkedAt, ReadAt time.Time
	Jobs             map[Kind]JobStatus
	// Tally is since the rule's values last changed.
	Tally Tally

	meaning storedMeaning
	// swept is a [Swept] as JSON, since it is seldom needed.
	swept string
	// trouble is the last that the rule was set aside for.
	trouble outage.Trouble
	servers servers
	// streams are by server id.
	streams map[string]*stream
	// disputedAt is since when marks have come from another version of the rule.
	disputedAt time.Time
	settling   settling
}

// JobStatus is the state of one kind of request.
type JobStatus struct {
	// Asked says that a request waits, and Running that a job has begun and not finished.
	Asked, Running bool
	Reason         string
	// BegunAt and DoneAt are by Redis's clock. Pause is how long after DoneAt the next job waits.
	BegunAt, DoneAt time.Time
	Pause           time.Duration

	askedAt time.Time
	// The ceilings are the most that the watermark may be until the waiting requests, or the running job, are answered.
	askedCeiling, runningCeiling time.Time
	// askedFrom and runningFrom are where a catch-up begins.
	askedFrom, runningFrom time.Time
	// askedScope and runningScope say which keys the waiting requests, and the running job, are for.
	askedScope, runningScope scope.Scope
	// outdatedScopes is their stored text, from when that no longer holds until the next request.
	outdatedScopes string
	cause          string
	causePartition int
	// token is that of the running job.
	token string
}

// Pending reports whether a request is unanswered.
func (j JobStatus) Pending() bool { return j.Asked || j.Running }

// Live reports whether a worker is following the rule's changes now.
func (s Status) Live() bool { return s.ReadAt.Sub(s.MarkedAt) < 5*time.Second }

// Advancing reports whether [Status.Reached] is known and follows the stream, held by no job and no doubt of the source.
func (s Status) Advancing() bool {
	return s.Live() && !s.Held() && !s.Stream.IsZero() && s.Reached().Equal(s.Stream)
}

// Aside returns the trouble for which the rule is set aside, if it is: its catch-up has not been done.
func (s Status) Aside() (outage.Trouble, bool) {
	catchUp := s.Jobs[Catchup]
	return s.trouble, catchUp.Pending() && s.trouble.Problem != "" && catchUp.Reason == s.trouble.Problem
}

func decodeStatus(f fields, now time.Time) Status {
	s := Status{
		Registered: f.number("v") == formatVersion, Fingerprint: Fingerprint{f["values"], f["identity"]}, Rebuilds: f["rebuilds"] == "1", Pattern: f["pattern"],
		RegisteredAt: f.time("registered"), ActiveSince: f.time("born"), Broken: f["broken"], Hidden: decodeHidden(f["hidden"]),
		Watermark: f.time(keyspace.WatermarkField), Stream: f.time("stream"), MarkedAt: f.time("marked_at"), ReadAt: now, Jobs: map[Kind]JobStatus{},
		Tally: Tally{f.number("dirty"), f.number("found")}, meaning: decodeMeaning(f["meaning"]), disputedAt: f.time("disputed_at"),
		trouble: outage.Trouble{Problem: f["trouble"], Fix: f["trouble_fix"]}, swept: f["swept"], settling: decodeSettling(f["settling"]),
		servers: decodeServers(f["servers"], f["identity"]), streams: map[string]*stream{},
	}
	s.decodeStreams(f)
	for _, kind := range Kinds() {
		s.Jobs[kind] = decodeJob(f, string(kind)+":")
	}
	return s
}

func decodeJob(f fields, kind string) JobStatus {
	j := JobStatus{
		Asked: f[kind+"asked"] != "", Running: f[kind+"running"] != "", Reason: f[kind+"reason"],
		BegunAt: f.time(kind + "begun_at"), DoneAt: f.time(kind + "done_at"), Pause: time.Duration(f.number(kind+"pause")) * time.Millisecond,
		askedAt: f.time(kind + "asked_at"), askedCeiling: f.time(kind + "asked"), runningCeiling: f.time(kind + "running"),
		askedFrom: f.time(kind + "from"), runningFrom: f.time(kind + "running_from"),
		cause: f[kind+"cause"], causePartition: int(f.number(kind + "cause_partition")), token: f[kind+"token"],
	}
	j.decodeScopes(f[kind+"scope"])
	return j
}

func (s Status) encode() fields {
	if !s.Registered {
		return fields{}
	}
	f := fields{
		"v": strconv.Itoa(formatVersion), "values": s.Fingerprint.Values, "identity": s.Fingerprint.Identity, "rebuilds": "0",
		"registered": millis(s.RegisteredAt), "stream": millis(s.Stream),
	}
	if s.Rebuilds {
		f["rebuilds"] = "1"
	}
	f.set("born", millis(s.ActiveSince))
	f.set("broken", s.Broken)
	f.set("hidden", encodeHidden(s.Hidden))
	f.set(keyspace.WatermarkField, millis(s.Watermark))
	f.set("marked_at", millis(s.MarkedAt))
	f.set("disputed_at", millis(s.disputedAt))
	f.set("pattern", s.Pattern)
	f.set("meaning", s.meaning.encode())
	f.set("trouble", s.trouble.Problem)
	f.set("trouble_fix", s.trouble.Fix)
	f.set("swept", s.swept)
	f.set("settling", s.settling.encode())
	f.set("dirty", strconv.FormatInt(s.Tally.Dirty, 10))
	f.set("found", strconv.FormatInt(s.Tally.Found, 10))
	f.set("servers", s.servers.encode(s.Fingerprint.Identity))
	s.encodeStreams(f)
	for kind, j := range s.Jobs {
		if j != (JobStatus{}) {
			j.encode(f, kind)
		}
	}
	return f
}

func (j JobStatus) encode(f fields, k Kind) {
	kind := string(k) + ":"
	f[kind+"reason"] = j.Reason
	f.set(kind+"begun_at", millis(j.BegunAt))
	f.set(kind+"done_at", millis(j.DoneAt))
	f.set(kind+"pause", strconv.FormatInt(j.Pause.Milliseconds(), 10))
	if j.cause != "" {
		f[kind+"cause"], f[kind+"cause_partition"] = j.cause, strconv.Itoa(j.causePartition)
	}
	if j.Asked {
		f[kind+"asked"], f[kind+"asked_at"] = millis(j.askedCeiling), millis(j.askedAt)
	}
	if j.Running {
		f[kind+"running"], f[kind+"token"] = millis(j.runningCeiling), j.token
	}
	f.set(kind+"scope", j.encodeScopes())
	if k == Catchup && j.Asked {
		f[kind+"from"] = millis(j.askedFrom)
	}
	if k == Catchup && j.Running {
		f[kind+"running_from"] = millis(j.runningFrom)
	}
}

// encodeScopes ties them to the reason. An earlier release, whose requests are all for the whole rule, replaces that and leaves them.
func (j JobStatus) encodeScopes() string {
	if j.askedScope == scope.Whole && j.runningScope == scope.Whole {
		return j.outdatedScopes
	}
	return string(j.askedScope) + "|" + string(j.runningScope) + "|" + j.Reason
}

func (j *JobStatus) decodeScopes(text string) {
	if parts := strings.SplitN(text, "|", 3); len(parts) == 3 && parts[2] == j.Reason {
		j.askedScope, j.runningScope = scope.Scope(parts[0]), scope.Scope(parts[1])
	} else {
		j.outdatedScopes = text
	}
}
