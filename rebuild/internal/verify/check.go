package verify

import (
	"context"
	"slices"

	"github.com/rebuilder/rebuilder/bloomsync"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/telemetry"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// check looks for wrong keys of one template, and repairs them.
type check struct {
	*Verifier
	rule     *plan.Rule
	template *plan.Template
	progress *telemetry.Progress
	// live says that a service was following the rule when the check began.
	live bool
}

// examine finds the faults in values. One that cannot be compared can only lack its row, or be missing.
func (q check) examine(ctx context.Context, keys []plan.Key) (faulty []comparison, err error) {
	if q.rule.Compares() {
		return q.compare(ctx, q.rule, keys)
	}
	if q.rule.IsRowKey(q.template) {
		if faulty, err = q.rowless(ctx, keys); err != nil {
			return nil, err
		}
	}
	if q.rule.Rebuild != plan.Always {
		return faulty, nil
	}
	missing, err := q.missing(ctx, keys)
	return append(faulty, missing...), err
}

// rowless returns the keys that are cached and have no row.
func (q check) rowless(ctx context.Context, keys []plan.Key) ([]comparison, error) {
	rowless, err := q.DB.WithoutRow(ctx, q.rule, q.template, keys, false)
	if err != nil {
		return nil, err
	}
	_, cached, err := q.divideByPresence(ctx, rowless)
	return plan.Map(cached, func(k plan.Key) comparison { return comparison{key: k, fault: NoRow, cached: 1} }), err
}

// missing returns the keys that are not cached, and for which the rule's loader has a value.
func (q check) missing(ctx context.Context, keys []plan.Key) ([]comparison, error) {
	absent, _, err := q.divideByPresence(ctx, keys)
	if err != nil {
		return nil, err
	}
	faulty, err := q.compare(ctx, q.rule, absent)
	return plan.Map(keysWith(faulty, Missing), func(k plan.Key) comparison { return comparison{key: k, fault: Missing, truth: 1} }), err
}

func (q check) divideByPresence(ctx context.Context, keys []plan.Key) (absent, present []plan.Key, err error) {
	found, err := q.Store.Peek(ctx, plan.Spec{}, keys)
	for i, p := range found {
		if p.Cached {
			present = append(present, keys[i])
		} else {
			absent = append(absent, keys[i])
		}
	}
	return absent, present, err
}

// denied returns the keys that the filter calls absent, and counts those of which it cannot say.
func (q check) denied(ctx context.Context, keys []plan.Key) (faulty []comparison, unknown int, err error) {
	if len(keys) == 0 {
		return nil, 0, nil
	}
	answers, err := q.Filter.Check(ctx, plan.Names(keys)...)
	for i, answer := range answers {
		switch answer {
		case bloomsync.Absent:
			faulty = append(faulty, comparison{key: keys[i], fault: Denied})
		case bloomsync.Unknown:
			unknown++
		}
	}
	return faulty, unknown, err
}

// unchanged returns the suspects that compare as they did.
func (q check) unchanged(ctx context.Context, suspects []comparison) ([]comparison, error) {
	values, err := q.examine(ctx, keysWith(suspects, Differs, NoRow, Missing, Duplicate))
	if err != nil {
		return nil, err
	}
	denied, _, err := q.denied(ctx, keysWith(suspects, Denied))
	if err != nil {
		return nil, err
	}
	gone, err := q.DB.WithoutRow(ctx, q.rule, q.template, keysWith(denied, Denied), false)
	now := map[comparison]bool{}
	for _, c := range slices.Concat(values, denied) {
		now[c] = true
	}
	for _, k := range gone {
		delete(now, comparison{key: k, fault: Denied})
	}
	same, _ := plan.Divide(suspects, func(c comparison) bool { return now[c] })
	return same, err
}

// repair makes wrong keys dirty, as a change to their rows would.
func (q check) repair(ctx context.Context, wrong []comparison) error {
	denied := keysWith(wrong, Denied)
	work := &plan.Work{Rule: q.rule, Added: plan.Names(denied)}
	for _, k := range keysWith(wrong, Differs, NoRow, Missing) {
		work.Add(k)
	}
	for _, k := range denied {
		work.AddRow(q.rule, k.Name, k.Rows.Values, k.Rows.From)
	}
	return q.Writer.Apply(ctx, work, write.Pass{Throttled: true, Reload: true}, nil) // It has no patterns.
}
