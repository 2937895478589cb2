package state

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"github.com/rebuilder/rebuilder/internal/keyspace"
)

// Trace is what Redis holds of one rule, beside its cached keys.
type Trace struct {
	Rule string
	// FilterKeys counts the keys of its bloom filter, which [Store.Erase] leaves to package bloomsync.
	FilterKeys int

	backfills, canaries []string
}

// Remembered returns the rules that the canaries name: each that a worker has started, until it is erased. It writes nothing.
func (s *Store) Remembered(ctx context.Context) ([]string, error) {
	readings, err := s.ReadCanaries(ctx)
	var rules []string
	for _, r := range readings {
		rules = slices.AppendSeq(rules, maps.Keys(r.Checkpoints))
	}
	slices.Sort(rules)
	return slices.Compact(rules), err
}

// traces are by rule.
type traces map[string]*Trace

func (all traces) of(rule string) *Trace {
	if all[rule] == nil {
		all[rule] = &Trace{Rule: rule}
	}
	return all[rule]
}

// Traces walks Redis, at so many SCANs a second, for every rule of which the deployment has stored anything.
// They are in the order of their names. It writes nothing.
func (s *Store) Traces(ctx context.Context, pace rate.Limit) (found []Trace, err error) {
	all, seen, limiter := traces{}, map[string]bool{}, rate.NewLimiter(pace, 1)
	err = keyspace.Scan(ctx, s.rdb, keyspace.Escape(s.key(""))+"*", func(keys []string) error {
		for _, key := range keys {
			if !seen[key] {
				if err := s.trace(ctx, all, key); err != nil {
					return err
				}
			}
			seen[key] = true
		}
		return limiter.Wait(ctx)
	})
	if err != nil {
		return nil, err
	}
	listed, err := s.ownEntries(ctx)
	for _, d := range listed {
		for rule := range d.Rules {
			all.of(rule)
		}
	}
	for _, rule := range slices.Sorted(maps.Keys(all)) {
		found = append(found, *all[rule])
	}
	return found, err
}

// trace notes one of the deployment's keys. No rule has a colon in its name.
func (s *Store) trace(ctx context.Context, all traces, key string) error {
	kind, rest, _ := strings.Cut(strings.TrimPrefix(key, s.key("")), ":")
	switch rule, _, more := strings.Cut(rest, ":"); {
	case kind == "rule" && !more:
		all.of(rule)
	case kind == "backfill" && more:
		all.of(rule).backfills = append(all.of(rule).backfills, key)
	case kind == "bloom" && more:
		all.of(rule).FilterKeys++
	case kind == "canary": // Also one that is no longer in its master's highest slot, since it may come back into use.
		return swapOne(ctx, s.rdb, key, func(f fields, _ time.Time) (patch, error) {
			for name := range f {
				if field, rule, _ := strings.Cut(name, ":"); field == "rule" || field == "former" {
					all.of(rule).canaries = append(all.of(rule).canaries, key)
				}
			}
			return patch{}, nil
		})
	}
	return nil
}

// ownEntries returns the listed deployments of this name. An ACL may have only the deployment's own keys, and there are none then.
func (s *Store) ownEntries(ctx context.Context) ([]Deployment, error) {
	listed, err := s.Deployments(ctx)
	if redis.IsPermissionError(err) {
		return nil, nil
	}
	return slices.DeleteFunc(listed, func(d Deployment) bool { return d.Name != s.name }), err
}

// LastRun returns when a worker last showed that it has a rule, or zero, and the present time. Both are by Redis's clock.
// A worker shows that at least once in each [Lapse].
func (s *Store) LastRun(ctx context.Context, rule string) (last, now time.Time, err error) {
	status, err := s.Rule(rule, Version{}).Status(ctx)
	if err != nil {
		return last, now, err
	}
	listed, err := s.ownEntries(ctx)
	last = status.MarkedAt
	for _, d := range listed {
		if announced := d.Rules[rule]; announced > 0 && time.UnixMilli(announced).After(last) {
			last = time.UnixMilli(announced)
		}
	}
	return last, status.ReadAt, err
}

// Erase removes a rule's state. It is safe to repeat, and works on a full Redis. A worker that still has the rule takes that for a loss, and sweeps it.
func (s *Store) Erase(ctx context.Context, t Trace) error {
	for _, key := range append(slices.Clone(t.backfills), keyspace.RuleState(s.name, t.Rule)) {
		if err := s.rdb.Unlink(ctx, key).Err(); err != nil {
			return err
		}
	}
	if err := s.unlist(ctx, t.Rule); err != nil && !redis.IsPermissionError(err) {
		return err
	}
	// These go last, so that Remembered has the rule as long as anything else of it is left.
	for _, key := range slices.Compact(slices.Clone(t.canaries)) {
		if err := s.rdb.HDel(ctx, key, "rule:"+t.Rule, "former:"+t.Rule).Err(); err != nil {
			return err
		}
	}
	return nil
}

// unlist takes a rule out of the deployment's entries. Their templates stay, since the keys that it wrote do.
func (s *Store) unlist(ctx context.Context, rule string) error {
	return swapOne(ctx, s.rdb, deploymentsKey, func(f fields, now time.Time) (patch, error) {
		after := maps.Clone(f)
		for _, d := range decodeDeployments(f, now) {
			if _, has := d.Rules[rule]; has && d.Name == s.name {
				delete(d.Rules, rule)
				delete(d.LeftOut, rule)
				text, _ := json.Marshal(d) // It cannot fail for this type.
				after["is:"+d.id] = string(text)
			}
		}
		return patch{before: f, after: after}, nil
	})
}
