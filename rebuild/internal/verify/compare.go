package verify

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// comparison is one of a key with MySQL. Its fault may be only a change that is on its way.
type comparison struct {
	key           plan.Key
	fault         Fault
	cached, truth sum
}

// keysWith returns the keys that have one of these faults.
func keysWith(all []comparison, faults ...Fault) (keys []plan.Key) {
	for _, c := range all {
		if slices.Contains(faults, c.fault) {
			keys = append(keys, c.key)
		}
	}
	return keys
}

func isMissing(c comparison) bool { return c.fault == Missing }

// compare reads keys of a rule that loads, first in Redis and then in MySQL, and returns those that differ. No key may be opaque.
func (v *Verifier) compare(ctx context.Context, rule *plan.Rule, keys []plan.Key) (faulty []comparison, err error) {
	for chunk := range slices.Chunk(keys, rule.KeysPerQuery()) {
		cached, err := readSums(ctx, v.Redis, rule.RedisType(), plan.Names(chunk))
		if err != nil {
			return nil, err
		}
		truths, err := v.truths(ctx, rule, chunk)
		if err != nil {
			return nil, err
		}
		for i, k := range chunk {
			if fault := judge(rule.Spec, cached[i], truths[k.Name]); fault != "" {
				faulty = append(faulty, comparison{k, fault, cached[i], truths[k.Name]})
			}
		}
	}
	return faulty, nil
}

func judge(rule plan.Spec, cached, truth sum) Fault {
	switch {
	case cached == truth:
		return ""
	case cached == 0 && rule.Rebuild == plan.Always:
		return Missing
	case cached == 0:
		return ""
	case truth == 0:
		return NoRow
	}
	return Differs
}

// load reads the rows of keys from where the write path does, but leaves it the rule's share of the slots.
func (v *Verifier) load(ctx context.Context, rule *plan.Rule, keys []plan.Key, visit func(at int, items []string) error) error {
	enter := v.DB.Slot
	if v.Endpoint != nil {
		enter = func(ctx context.Context, p write.Priority) (func(), error) { return v.Endpoint.Enter(ctx, rule, p) }
	}
	leave, err := enter(ctx, write.Background)
	if err != nil {
		return err
	}
	defer leave()
	return v.Writer.Loader.Load(ctx, rule, keys, false, visit)
}

// truths returns the sums of the values that a rebuild would store now.
func (v *Verifier) truths(ctx context.Context, rule *plan.Rule, keys []plan.Key) (map[string]sum, error) {
	digests, sizes := make([]digest, len(keys)), make([]write.Size, len(keys))
	err := v.load(ctx, rule, keys, func(at int, items []string) error {
		if sizes[at].Add(rule, v.Writer.Limits, items); sizes[at].Uncacheable == "" {
			digests[at].add(rule.RedisType(), items)
		}
		return nil
	})
	if errors.Is(err, write.ErrTooMuch) {
		return v.truthsInHalves(ctx, rule, keys)
	}
	sums := make(map[string]sum, len(keys))
	for i, k := range keys {
		// Of a key that is listed twice, only one place has the rows.
		if sizes[i].Uncacheable == "" && sizes[i].Rows > 0 {
			sums[k.Name] = digests[i].sum()
		}
	}
	return sums, err
}

// truthsInHalves is for keys that are too much for one load. A key that is so alone has no value.
func (v *Verifier) truthsInHalves(ctx context.Context, rule *plan.Rule, keys []plan.Key) (map[string]sum, error) {
	sums := map[string]sum{}
	if len(keys) == 1 {
		return sums, nil
	}
	for half := range slices.Chunk(keys, (len(keys)+1)/2) {
		some, err := v.truths(ctx, rule, half)
		if err != nil {
			return nil, err
		}
		maps.Copy(sums, some)
	}
	return sums, nil
}

// Unproven returns the keys that cannot be shown to be right after a cascade. It fails if they could be later.
func (v *Verifier) Unproven(ctx context.Context, rule *plan.Rule, t *plan.Template, keys []plan.Key) (unproven []plan.Key, err error) {
	opaque, readable := plan.Divide(keys, plan.Key.IsOpaque)
	switch {
	case rule.Loader != nil:
		return keys, nil
	case rule.Loads():
		var faulty []comparison
		faulty, err = v.compare(ctx, rule, readable)
		unproven = keysWith(faulty, Differs, NoRow, Missing)
	case rule.Fits() && rule.IsRowKey(t):
		// A row that a cascade deleted is gone, and one that it set to NULL shows that.
		unproven, err = v.DB.WithoutRow(ctx, rule, t, readable, true)
	default:
		return keys, nil
	}
	if schema.Refusal(err) != nil && !schema.IsDenied(err) {
		return keys, nil
	}
	return append(opaque, unproven...), err
}
