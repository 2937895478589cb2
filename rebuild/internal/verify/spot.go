package verify

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/internal/bigkey"
	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/telemetry"
)

// spotInterval is the time from one round of continuous verification to the next.
const spotInterval = 10 * time.Second

// Continuously compares up to rate keys a second of the rules that rebuild by SQL with MySQL, round after
// round: some that changed recently, and the rest from a SCAN that takes a step in each round.
func Continuously(ctx context.Context, all []*Verifier, rate int) error {
	rules, _ := plan.Divide(all, func(v *Verifier) bool { return v.bound().Compares() })
	budget := rate * int(spotInterval/time.Second)
	if budget <= 0 || len(rules) == 0 {
		return nil
	}
	var sample []string
	pages := 0
	round := func() error {
		spotCheck(ctx, choose(rules, sample, budget))
		sample, pages = nil, 0
		return outage.Sleep(ctx, spotInterval)
	}
	for err := outage.Sleep(ctx, spotInterval); err == nil; err = round() {
		// After a failure it starts over, and the scheduler reports the outage.
		_ = keyspace.Scan(ctx, rules[0].Redis, "*", func(page []string) error {
			sample = append(sample, slices.DeleteFunc(page, func(name string) bool { return verifierOf(rules, name) == nil })...)
			if pages++; len(sample) < budget && pages < 20 {
				return nil
			}
			return round()
		})
	}
	return ctx.Err()
}

// verifierOf returns that of the rule which loads a key, or nil.
func verifierOf(rules []*Verifier, name string) *Verifier {
	for _, v := range rules {
		if rule := v.bound(); rule.Loads() && rule.Owns(name) {
			return v
		}
	}
	return nil
}

// choose spends up to half of a budget on keys that changed, and the rest on cached ones.
func choose(rules []*Verifier, cached []string, budget int) map[*Verifier][]plan.Key {
	chosen, seen := map[*Verifier][]plan.Key{}, map[string]bool{}
	add := func(v *Verifier, k plan.Key) {
		if !k.IsOpaque() && !seen[k.Name] {
			chosen[v], seen[k.Name] = append(chosen[v], plan.Key{Name: k.Name, Rows: &plan.Rows{Values: k.Rows.Values}}), true
		}
	}
	for _, i := range rand.Perm(len(rules)) {
		for _, k := range rules[i].Recent() {
			if len(seen) < budget-budget/2 {
				add(rules[i], k)
			}
		}
	}
	for _, i := range rand.Perm(len(cached)) {
		if v := verifierOf(rules, cached[i]); v != nil && len(seen) < budget {
			add(v, v.bound().Templates[0].Parse(cached[i]))
		}
	}
	return chosen
}

func spotCheck(ctx context.Context, chosen map[*Verifier][]plan.Key) {
	var checks sync.WaitGroup
	for v, keys := range chosen {
		checks.Go(func() {
			if err := v.spotCheck(ctx, keys); err != nil && ctx.Err() == nil {
				v.Telemetry.Log.Debug("a round of continuous verification failed", "error", err)
			}
		})
	}
	checks.Wait()
}

// spotCheck verifies and repairs some keys. It leaves out bigkeys, and a rule whose watermark is not moving.
func (v *Verifier) spotCheck(ctx context.Context, keys []plan.Key) error {
	rule, t := v.bound(), v.Telemetry
	s, err := v.Stored.Status(ctx)
	if err != nil || !rule.Loads() || !v.Stored.IsCurrent(s) || !s.Advancing() {
		return err
	}
	sizes, err := bigkey.Measure(ctx, v.Redis, plan.Names(keys))
	if err != nil {
		return err
	}
	var small []plan.Key
	for i, size := range sizes {
		if size.Type != "none" && !(bigkey.Limits{StringBytes: v.Writer.Limits.StringBytes, Members: v.Writer.Limits.Members}).IsBig(size) {
			small = append(small, keys[i])
		}
	}
	q := check{Verifier: v, rule: rule, template: rule.Templates[0], progress: &telemetry.Progress{}, live: true}
	suspects, err := q.examine(ctx, small)
	if err != nil {
		return err
	}
	wrong, err := q.confirm(ctx, suspects)
	if err != nil {
		return err
	}
	if t.Counter(t.Verified).Add(float64(len(small))); len(wrong) == 0 {
		return nil
	}
	t.Counter(t.Wrong).Add(float64(len(wrong)))
	if twice := len(keysWith(wrong, Duplicate)); twice > 0 {
		t.Log.Warn("continuous verification found keys whose one row is in two tables; to list them, run: rebuilder verify "+rule.Name, "keys", twice)
		if twice == len(wrong) {
			return nil
		}
	}
	t.Log.Warn("continuous verification found wrong keys, and repairs them; to find the rest, run: rebuilder verify "+rule.Name, "checked", len(small), "wrong", len(wrong))
	return q.repair(ctx, wrong)
}
