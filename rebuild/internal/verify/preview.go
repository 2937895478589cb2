package verify

import (
	"cmp"
	"context"
	"slices"

	"github.com/rebuilder/rebuilder/internal/keytmpl"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/store"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// ListedKeys is the most keys that an [Effect] names.
const ListedKeys = 100

// Effect is what some changes would do to one rule's keys. Package rebuild documents the fields.
type Effect struct {
	Rule                     string
	Dirty                    int
	Keys, Prefixes           []string
	Sweep                    string
	Cached, Rebuilt, Queries int
	Patterns                 []string
}

// Preview runs the work's lookups and returns its effect. Only withCost does it ask Redis, and then waits out an outage.
func (v *Verifier) Preview(ctx context.Context, work *plan.Work, withCost bool) (Effect, error) {
	e := Effect{Rule: work.Rule.Name}
	loads := 0
	visit := func(keys []plan.Key) error {
		e.Dirty += len(keys)
		e.Keys = append(e.Keys, plan.Map(plan.Names(keys[:min(len(keys), ListedKeys-len(e.Keys))]), work.Rule.Text)...)
		if !withCost {
			return nil
		}
		n, err := v.countCached(ctx, work.Rule, keys, &e)
		loads += n
		return err
	}
	// Rows that were left out of an image are read only once.
	once, known := work.Unread.Queries(plan.RowsPerQuery), len(work.Keys)
	err := v.Writer.Resolve(ctx, work, write.Live, func(found *plan.Work) error {
		e.addPatterns(found)
		return visit(found.Keys)
	})
	if outage.IsTrouble(err) {
		v.Telemetry.WarnOnce("some dirty keys cannot be found now; a service would set the rule aside, and replay them", "cause", err)
		err = nil
	}
	// The first pass loads the keys that are known apart from those that it has asked for, and the recheck all together.
	if err == nil {
		err = cmp.Or(visit(work.Keys[:known]), visit(work.Keys[known:]))
	}
	if lookups, perQuery := work.Lookups.Queries(plan.LookupsPerQuery), work.Rule.KeysPerQuery(); withCost {
		if e.Queries = once + lookups + loads; work.Rule.Recheck > 0 {
			e.Queries += lookups + min(loads, (e.Dirty+perQuery-1)/perQuery)
		}
	}
	if e.addPatterns(work); len(work.Requests) > 0 {
		e.Sweep = work.Requests[0].Reason
	}
	return e, err
}

func (e *Effect) addPatterns(of *plan.Work) {
	for _, pattern := range plan.Names(of.Patterns.Keys) {
		e.Patterns = append(e.Patterns, pattern)
		if prefix, ok := keytmpl.AsPrefix(pattern); ok {
			e.Prefixes = append(e.Prefixes, prefix)
		}
	}
}

// countCached adds to an effect what Redis says of keys, and returns how many queries would load them.
func (v *Verifier) countCached(ctx context.Context, rule *plan.Rule, keys []plan.Key, e *Effect) (loads int, err error) {
	for chunk := range slices.Chunk(keys, rule.KeysPerQuery()) {
		var found []store.Presence
		err := v.Writer.Outage.Retry(ctx, func() (err error) {
			found, err = v.Store.Peek(ctx, rule.Spec, chunk)
			return err
		})
		if err != nil {
			return loads, err
		}
		before := e.Rebuilt
		for i, p := range found {
			if p.Cached {
				e.Cached++
			}
			if rule.Loads() && !chunk[i].IsOpaque() && (rule.Rebuild == plan.Always || p.Wanted) {
				e.Rebuilt++
			}
		}
		loads += min(1, e.Rebuilt-before)
	}
	return loads, nil
}
