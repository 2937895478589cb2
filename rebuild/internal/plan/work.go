package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/consistency"
	"github.com/rebuilder/rebuilder/internal/scope"
)

// Work is what some changes ask of one rule.
type Work struct {
	Rule *Rule
	KeySet
	// Patterns are what the templates with a * give. Every key that matches one is dirty.
	Patterns KeySet
	// Added are the keys that are new to the rule's filter.
	Added []string
	// Lookups are the parameters to run each dependency's SELECT with.
	Lookups Tuples
	// Unread are the primary keys of rows whose image left out a column that leads to the key.
	Unread Tuples
	// Requests has at most one for each job.
	Requests []Request
	// Hidden is in the order of the changes.
	Hidden []Sighting
	// Commits are those of the changes that the rule has noticed.
	Commits consistency.Commits
}

// Sighting says that a table of [Rule.Hidden] may have rows, or else that a table or a whole database is gone.
type Sighting struct {
	cdc.Table
	HasRows bool
}

func (w *Work) noteHidden(table cdc.Table, hasRows bool) {
	if s, n := (Sighting{table, hasRows}), len(w.Hidden); n == 0 || w.Hidden[n-1] != s {
		w.Hidden = append(w.Hidden, s)
	}
}

// Job is what a [Request] asks for.
type Job uint8

// The jobs.
const (
	// Sweep is for dirty keys that cannot be known.
	Sweep Job = iota
	// Cleanup is a Sweep that may spare the keys which can be shown to be right.
	Cleanup
	// Fill loads the keys of an always rule.
	Fill
)

// Request asks for what cannot be done within a batch.
type Request struct {
	Job Job
	// Scope is whole for a Cleanup.
	Scope scope.Scope
	// Reason is for operators. Cause, if set, identifies the statement.
	Reason, Cause string
	// UnlessOlder, if set, is the change's time. A rule that is younger than that needs no sweep.
	UnlessOlder time.Time
	// After, if set, is a change that asks for this whenever it is delivered. One that is delivered again may have been fenced only then.
	After cdc.Origin
}

// Tuples holds lists of values for each trigger, each list once.
type Tuples []*TriggerTuples

// TriggerTuples are those of one trigger.
type TriggerTuples struct {
	Trigger *Trigger
	Lists   [][]cdc.Value
	seen    map[string]bool
}

func (ts *Tuples) add(t *Trigger, values []cdc.Value) {
	at := slices.IndexFunc(*ts, func(have *TriggerTuples) bool { return have.Trigger == t })
	if at < 0 {
		at, *ts = len(*ts), append(*ts, &TriggerTuples{Trigger: t, seen: map[string]bool{}})
	}
	kept := slices.Clone(values) // Printing the original would move every caller's values to the heap.
	if of, text := (*ts)[at], fmt.Sprintf("%q", kept); !of.seen[text] {
		of.Lists, of.seen[text] = append(of.Lists, kept), true
	}
}

// Queries counts those that it takes to handle so many lists at a time.
func (ts Tuples) Queries(perQuery int) (n int) {
	for _, of := range ts {
		n += (len(of.Lists) + perQuery - 1) / perQuery
	}
	return n
}

// Count counts the keys and the patterns.
func (w *Work) Count() int { return len(w.Keys) + len(w.Patterns.Keys) }

func (w *Work) isEmpty() bool {
	return w.Count()+len(w.Lookups)+len(w.Unread)+len(w.Requests)+len(w.Hidden) == 0
}

// Split returns the part of the work whose keys are known, and the part for which MySQL must be asked. Either is nil if it is empty. Neither has the requests.
func (w *Work) Split() (known, asked *Work) {
	if len(w.Lookups)+len(w.Unread) > 0 {
		asked = &Work{Rule: w.Rule, Lookups: w.Lookups, Unread: w.Unread, Commits: w.Commits}
	}
	if w.Count() > 0 {
		known = &Work{Rule: w.Rule, KeySet: w.KeySet, Patterns: w.Patterns, Added: w.Added, Commits: w.Commits}
	}
	return known, asked
}

// Ask keeps the request of its kind that is least likely to be dropped.
func (w *Work) Ask(q Request) {
	at := slices.IndexFunc(w.Requests, func(have Request) bool { return have.Job == q.Job })
	if at < 0 {
		w.Requests = append(w.Requests, q)
		return
	}
	have := &w.Requests[at]
	if have.Scope = have.Scope.With(q.Scope); have.Cause != q.Cause {
		have.Cause = ""
	}
	if !q.After.Time.Before(have.After.Time) {
		have.After = q.After
	}
	if q.UnlessOlder.IsZero() || !have.UnlessOlder.IsZero() && q.UnlessOlder.After(have.UnlessOlder) {
		have.UnlessOlder = q.UnlessOlder
	}
}

// AddRead dirties the keys of a row of a trigger's RowsQuery.
func (w *Work) AddRead(t *Trigger, row []cdc.Value) { w.values(t, row, cdc.Value{}, true) }

// Shrink drops what only the first pass needed.
func (w *Work) Shrink() {
	w.index, w.Patterns.index, w.Added, w.Commits = nil, nil, nil, consistency.Commits{}
	if cap(w.Keys) > 2*len(w.Keys) {
		w.Keys = slices.Clone(w.Keys)
	}
}

// Repeat adds the keys and lookups of work of the same rule that has had its first pass.
func (w *Work) Repeat(done *Work) {
	for _, k := range done.Keys {
		w.Add(k)
	}
	for _, pattern := range done.Patterns.Keys {
		w.Patterns.Add(pattern)
	}
	for _, of := range done.Lookups {
		for _, values := range of.Lists {
			w.Lookups.add(of.Trigger, values)
		}
	}
}
