// Package status says whether a deployment's cache can be trusted, from what MySQL, Kafka and Redis show.
// It writes nothing, and a report holds no row data, cache key or secret.
package status

import (
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/state"
)

// Verdict says whether the cache can be trusted.
type Verdict string

// The verdicts.
const (
	// Trusted says that changes flow, and that every rule's watermark is recent.
	Trusted   Verdict = "trusted"
	Untrusted Verdict = "untrusted"
	// Unknown says that Redis, which holds the watermarks, could not be read.
	Unknown Verdict = "unknown"
)

// Level grades a row or a finding. Anything Failing takes the trust away.
type Level string

// The levels.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Failing Level = "failing"
)

// Report is a deployment at one moment. Its JSON is described in docs/operations.md.
type Report struct {
	Verdict Verdict `json:"verdict"`
	// Summary gives the ground for the verdict in a sentence.
	Summary string    `json:"summary"`
	Name    string    `json:"name"`
	Time    time.Time `json:"time"`
	// Findings has the failing ones first, and causes before their effects.
	Findings []Finding `json:"findings"`
	Stages   []Stage   `json:"stages"`
	Rules    []Rule    `json:"rules"`
	Jobs     []Job     `json:"jobs"`
	// ValidFor is how long after Time a Trusted verdict holds without a new look.
	ValidFor time.Duration `json:"-"`
}

// Finding is something that is wrong, and what to do about it.
type Finding struct {
	Level Level `json:"level"`
	// Rules lists those that it is true of, and is empty for a finding about a stage.
	Rules   []string `json:"rules,omitempty"`
	Problem string   `json:"problem"`
	Fix     string   `json:"fix,omitempty"`
	// Missing is the evidence that the watermark waits for, if that is the problem.
	Missing cdc.Evidence `json:"missing,omitempty"`
}

// Stage is one step on the way from MySQL to Redis.
type Stage struct {
	// Name is mysql, reader, kafka, workers or redis.
	Name   string `json:"name"`
	Level  Level  `json:"level"`
	State  string `json:"state"`
	Detail string `json:"detail,omitempty"`
	// Backlog counts the messages that the workers have yet to finish. Only kafka has it.
	Backlog *int64 `json:"backlog,omitempty"`
}

// Rule is the state of one rule.
type Rule struct {
	Name    string   `json:"name"`
	Table   string   `json:"table"`
	Keys    []string `json:"templates"`
	Rebuild string   `json:"rebuild"`
	Level   Level    `json:"level"`
	State   string   `json:"state"`
	// Watermark is zero while it is unknown. Lag is then nil, and otherwise its age.
	Watermark time.Time `json:"watermark,omitzero"`
	Lag       *Seconds  `json:"lag_seconds,omitempty"`
	// Swept is how long ago the last sweep ended, or nil if none has.
	Swept  *Seconds `json:"swept_seconds_ago,omitempty"`
	Filter *Filter  `json:"filter,omitempty"`
	// Dirty counts the keys that changes have made dirty, and Found those of them that were in Redis.
	Dirty int64 `json:"dirty_keys"`
	Found int64 `json:"found_keys"`
	// Index is empty unless the rule has a key with a *.
	Index state.Indexing `json:"index,omitempty"`
}

// Filter is the state of a rule's bloom filter.
type Filter struct {
	// State is answering, building or not answering.
	State string `json:"state"`
	// Keys and Rate, the share of false positives, are estimates.
	Keys uint64  `json:"keys"`
	Rate float64 `json:"rate"`
}

// Job is background work that is asked for or under way.
type Job struct {
	Rule string `json:"rule"`
	Kind string `json:"kind"`
	// Running is how long ago it began, or nil while it waits.
	Running *Seconds `json:"running_seconds,omitempty"`
	Reason  string   `json:"reason"`
}
