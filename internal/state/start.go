package state

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/internal/keyspace"
)

// FirstStart says what a worker does about the cached keys when it finds no state at all.
type FirstStart string

// The choices. The zero value is FirstAuto, which sweeps only where the state may have been evicted.
const (
	FirstAuto  FirstStart = "auto"
	FirstKeep  FirstStart = "keep"
	FirstSweep FirstStart = "sweep"
)

const lostState = "Redis lost the rule's state"

// Start is what a worker that starts now must make of the rules that have no state.
type Start struct {
	// None says that no rule has state, and First that nothing else is left of the deployment either.
	None, First bool
	// Sweeps gives, by rule, the reason to sweep one. The others are new.
	Sweeps map[string]string
}

// JudgeStart tells lost state from a first start, for the rules with some names and the servers with some ids. It writes nothing.
func (s *Store) JudgeStart(ctx context.Context, rules, servers []string, policy FirstStart) (Start, error) {
	readings, err := s.ReadCanaries(ctx)
	if err != nil {
		return Start{}, err
	}
	placed := false
	for _, server := range orOnly(servers) {
		position, err := s.Position(server).LoadPosition(ctx)
		if err != nil {
			return Start{}, err
		}
		placed = placed || position != nil
	}
	// The rules are read last, because a worker that is starting too writes them first.
	reads := make([]change, len(rules))
	for i, name := range rules {
		reads[i].rule = s.Rule(name, Version{})
	}
	statuses, errs := s.update(ctx, reads...)
	if err := cmp.Or(errs...); err != nil {
		return Start{}, err
	}
	named := slices.ContainsFunc(readings, func(r Reading) bool { return len(r.Checkpoints) > 0 })
	none := !slices.ContainsFunc(statuses, func(s Status) bool { return s.Registered })
	start, reason := Start{None: none, First: none && !named && !placed, Sweeps: map[string]string{}}, ""
	switch {
	case start.First:
		if reason, err = s.whySweepFirst(ctx, policy); err != nil {
			return Start{}, err
		}
	case none && !named:
		reason = lostState
	}
	for i, rule := range rules {
		switch {
		case statuses[i].Registered:
		case slices.ContainsFunc(readings, func(r Reading) bool { return r.Names(rule) }):
			start.Sweeps[rule] = lostState
		case reason != "":
			start.Sweeps[rule] = reason
		}
	}
	return start, nil
}

func (s *Store) whySweepFirst(ctx context.Context, policy FirstStart) (string, error) {
	switch policy {
	case FirstKeep:
		return "", nil
	case FirstSweep:
		return "no state was found, and first_start is sweep", nil
	}
	masters, err := keyspace.Masters(ctx, s.rdb)
	if err != nil {
		return "", err
	}
	for _, master := range masters {
		info, err := keyspace.Info(ctx, master, "memory", "stats")
		if err != nil && !keyspace.IsWithheld(err) {
			return "", err
		}
		if strings.HasPrefix(info["maxmemory_policy"], "allkeys-") && info["evicted_keys"] != "0" {
			return "no state was found, and Redis may have evicted it", nil
		}
	}
	return "", nil
}
