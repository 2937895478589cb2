package status

import (
	"cmp"
	"fmt"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rebuilder/rebuilder/bloomsync"
	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild"
)

const (
	answering    = "answering"
	findTheStage = "Look below for a stage that has stopped or has a backlog."
)

func (j *judgement) rule(i int) Rule {
	written := j.cfg.Rules[i]
	r := Rule{
		Name: written.Name, Table: written.Table, Pattern: written.Tables, Keys: written.Keys, Rebuild: string(cmp.Or(written.Rebuild, rebuild.Never)),
		Level: OK, State: "up to date",
	}
	if j.versions != nil && j.cfg.IsSharded(i) {
		r.countTables(j.versions[i])
	}
	if j.redisErr != nil {
		r.Level, r.State = Warning, unknown
		return r
	}
	f := j.rules[i]
	if !f.Watermark.IsZero() {
		r.Watermark, r.Lag = f.Watermark, seconds(j.age(i, f.Watermark))
	}
	if done := f.Jobs[state.Sweep].DoneAt; !done.IsZero() {
		r.Swept = seconds(f.ReadAt.Sub(done))
	}
	r.Dirty, r.Found = f.Tally.Dirty, f.Tally.Found
	doubts := f.Doubts()
	if label, problem, fix := j.trouble(i, len(doubts) > 0); label != "" {
		r.State = label
		j.findOf(&r, Failing, problem, fix)
	} else if f.Unproven() {
		j.judgeUnproven(&r, i)
	} else if holder := holdingJob(f.Status); holder != "" && holder != state.Prefixes {
		r.State = waitingFor(holder) // Prefixes come and go with ordinary changes.
	}
	for _, d := range doubts {
		if r.Level != Failing {
			r.State = cmp.Or(lacking(d.Missing), r.State)
		}
		j.findOf(&r, Failing, d.Problem+".", sentence(d.Fix)).Missing = d.Missing
	}
	if j.cfg.IsSharded(i) {
		j.judgeTables(&r, i)
	}
	if f.Tally.Unmet(j.cfg.Rules[i].Rebuild == rebuild.Always) {
		j.findOf(&r, Warning, "many of its rows have changed, and none of their keys was in Redis.",
			"The rule's key may be mistyped. Compare it with a real one, or run rebuilder doctor, which looks for similar keys.")
	}
	if r.Index = f.Indexing(); f.Live() {
		if cause, fix := whyItWalks(r.Index); cause != "" {
			j.findOf(&r, Warning, "finding its keys with a * takes a slow SCAN of Redis, because "+cause+".", fix)
		}
	}
	if f.Registered && !f.Disputed && j.versions != nil && len(j.versions[i].Unreached) == 0 && !j.isRunning(i) {
		j.findOf(&r, Warning, "the service has another version of this rule than the config file does.",
			"This report is about the service's version. Reload or restart the service to apply the file.")
	}
	if written.Bloom != nil {
		r.Filter = describeFilter(f.filter)
		if r.Filter.State != answering && r.Level != Failing && !f.Unproven() {
			j.findOf(&r, Warning, "its bloom filter is not ready, so lookups of rows that do not exist still reach MySQL.",
				"The service builds the filter by itself. Run rebuilder bloom status to follow it.")
		}
	}
	return r
}

// whyItWalks returns no cause for an index that is ready or soon will be, or that the operator has turned off.
func whyItWalks(index state.Indexing) (cause, fix string) {
	switch index {
	case state.IndexRefused:
		return "Redis refuses CLIENT TRACKING", "Run rebuilder doctor for the fix, or set limits.index_bytes to 0 to accept the scans."
	case state.IndexFull:
		return "their names need more memory than limits.index_bytes allows", "Raise limits.index_bytes. Run rebuilder doctor for an estimate."
	case state.IndexUnreachable:
		return "a worker cannot reach every Redis master", "Make every master reachable, including those with no slots."
	default:
		return "", ""
	}
}

// isRunning reports whether the service was last started with a rule as the config has it.
func (j *judgement) isRunning(i int) bool {
	return j.redisErr == nil && j.versions != nil && j.rules[i].Means(j.versions[i].Version, j.versions[i].Meaning)
}

// lacking returns a rule's state for want of some evidence. A rule that is not intact shows its job instead.
func lacking(e cdc.Evidence) string {
	return map[cdc.Evidence]string{
		cdc.Applied: "not applied", cdc.Logged: "not logged", cdc.Fenced: "not fenced", cdc.Heard: "not heard",
		cdc.Published: "not published", cdc.Agreed: "disputed",
	}[e]
}

func sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + text[size:] + "."
}

// ageOn is that of a time on a server's clock, as the answer is given. Without that clock, Redis's stands in.
func (j *judgement) ageOn(server int, f ruleFacts, t time.Time) time.Duration {
	if skew := j.servers[server].skew; skew != nil {
		return j.time.Add(*skew).Sub(t)
	}
	return f.ReadAt.Sub(t) + j.time.Sub(f.seen)
}

// age is that of a rule's watermark or stream, which is on the clock of the server with the oldest mark.
// Clocks differ, so the mark of another may be older by its own.
func (j *judgement) age(rule int, t time.Time) (age time.Duration) {
	f, oldest := j.rules[rule], -1
	for server, mark := range f.marks {
		if !mark.IsZero() && j.waitsFor(rule, server) {
			age = max(age, j.ageOn(server, f, mark))
			if oldest < 0 || mark.Before(f.marks[oldest]) {
				oldest = server
			}
		}
	}
	return max(age, j.ageOn(max(0, oldest), f, t))
}

// trouble gives the first reason not to trust a rule's keys, or no label if there is none or its doubts give it.
func (j *judgement) trouble(rule int, doubted bool) (label, problem, fix string) {
	f := j.rules[rule]
	isRecent := func(t time.Time) bool { return !t.IsZero() && j.age(rule, t) <= j.maxLag }
	holder := holdingJob(f.Status)
	aside, isAside := f.Aside()
	switch {
	case !f.Registered:
		return "not started", "the service has never run with this rule, or Redis has lost rebuilder's record of it.", "Start the service with this config."
	case f.Broken != "":
		return "broken", f.Broken + ".", "Mend the table, or change the rule and reload the service. Until then its keys are deleted and not rebuilt."
	case isAside:
		return "set aside", aside.Problem + ".", sentence(aside.Fix) + " The rule then replays the changes that it missed."
	case doubted || isRecent(f.Watermark) || f.Unproven() && isRecent(f.Reached()):
		return "", "", ""
	case holder != "" && isRecent(f.Stream):
		problem, fix = f.WaitFor(holder)
		return waitingFor(holder), problem + ".", sentence(fix)
	case f.Unproven() && !f.Stream.IsZero():
		return "behind", fmt.Sprintf("it has not caught up with the Kafka topics for more than %v.", j.maxLag), findTheStage
	case f.Watermark.IsZero():
		return "no watermark", "it has not heard from all of its sources yet, so its lag is unknown.",
			"This is normal just after a start. If it lasts, read the service's log, and check that no other rebuilder on this Kafka has the same name."
	default:
		return "behind", fmt.Sprintf("it is more than %v behind MySQL.", j.maxLag), findTheStage
	}
}

func waitingFor(kind state.Kind) string { return "waiting for " + string(kind) }

// holdingJob returns a kind of job that holds the watermark back, or "".
func holdingJob(s state.Status) state.Kind {
	for _, kind := range state.Kinds() {
		if kind != state.Fill && kind != state.Retry && s.Jobs[kind].Pending() {
			return kind
		}
	}
	return ""
}

func (j *judgement) jobs(i int) (jobs []Job) {
	if j.redisErr != nil {
		return nil
	}
	f := j.rules[i]
	for _, kind := range state.Kinds() {
		if s := f.Jobs[kind]; s.Pending() {
			job := Job{Rule: j.cfg.Rules[i].Name, Kind: string(kind), Reason: s.Reason}
			// A job that was cut short still counts as begun.
			if s.Running && f.Live() {
				job.Running = seconds(f.ReadAt.Sub(s.BegunAt))
			}
			jobs = append(jobs, job)
		}
	}
	return jobs
}

func describeFilter(s bloomsync.Status) *Filter {
	f := &Filter{State: "not answering", Keys: s.Keys, Rate: s.Rate}
	if s.Answering {
		f.State = answering
	} else if s.Building {
		f.State = "building"
	}
	return f
}
