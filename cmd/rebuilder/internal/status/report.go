// Package status says whether a deployment's cache can be trusted, from what MySQL, Kafka and Redis show.
// It writes nothing, and a report holds no row data, cache key or secret.
package status

import (
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog"
	"github.com/rebuilder/rebuilder/internal/state"
)

// Verdict says whether the cache can be trusted.
type Verdict string

// The verdicts.
const (
	// Trusted says that changes flow, and that every rule's watermark is recent.
	Trusted   Verdict = "trusted"
	Untrusted Verdict = "untrusted"
	// Unknown says that Redis, which holds the watermarks, could not be read, or that nothing is wrong but the lack of a heartbeat.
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

// Report is a deployment at one moment. Its JSON is described in docs/json.md.
type Report struct {
	Verdict Verdict `json:"verdict"`
	// Summary gives the ground for the verdict in a sentence.
	Summary string    `json:"summary"`
	Name    string    `json:"name"`
	Time    time.Time `json:"time"`
	// Findings has the failing ones first, and causes before their effects.
	Findings    []Finding   `json:"findings"`
	Stages      []Stage     `json:"stages"`
	Rules       []Rule      `json:"rules"`
	Jobs        []Job       `json:"jobs"`
	Consistency Consistency `json:"consistency"`
	// Servers is set only where mysql is a list. Stages then sums them up.
	Servers []Server `json:"servers,omitempty"`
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

// Server is the state of one MySQL server of a list, and of its changes on their way.
type Server struct {
	Name  string   `json:"name"`
	Hosts []string `json:"hosts"`
	Level Level    `json:"level"`
	State string   `json:"state"`
	// Reader is the state of that stage.
	Reader   string       `json:"reader"`
	Position string       `json:"position,omitempty"`
	Fence    binlog.Fence `json:"fence,omitempty"`
	// Replicas counts those in the config, and PassedOver lists those of them that cannot be waited for.
	Replicas   int      `json:"replicas"`
	PassedOver []string `json:"passed_over,omitempty"`
	Backlog    *int64   `json:"backlog,omitempty"`
	// Mark is the oldest that a rule has from it, or zero while that is unknown. Lag is then nil, and otherwise its age.
	Mark time.Time `json:"mark,omitzero"`
	Lag  *Seconds  `json:"lag_seconds,omitempty"`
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

	// Pattern is the rule's tables. The rest is set only for a rule that may have many, once they are known.
	Pattern    string `json:"tables,omitempty"`
	TableCount *int   `json:"table_count,omitempty"`
	// Unreached lists the servers whose tables are not counted.
	Unreached []string `json:"unreached,omitempty"`
	// Misfits has the first of the MisfitCount tables that do not fit.
	MisfitCount int      `json:"misfit_count,omitempty"`
	Misfits     []Misfit `json:"misfits,omitempty"`
}

// Misfit is a table that does not fit its rule, while the others go on.
type Misfit struct {
	Server  string `json:"server,omitempty"`
	Table   string `json:"table"`
	Problem string `json:"problem"`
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
