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
			switch truth := truths[k.Name]; {
			case truth.twice:
				faulty = append(faulty, comparison{key: k, fault: Duplicate})
			case !truth.unknown:
				if fault := judge(rule.Spec, cached[i], truth.sum); fault != "" {
					faulty = append(faulty, comparison{k, fault, cached[i], truth.sum})
				}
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

// load reads the rows of keys from where the write path does, but leaves it the rule's share of the slots. Every is as in [write.Reading].
func (v *Verifier) load(ctx context.Context, rule *plan.Rule, keys []plan.Key, every func(int, *plan.Shard), visit func(at int, items []string) error) (unfit []int, err error) {
	enter := v.DB.Slot
	if v.Endpoint != nil {
		enter = v.Endpoint.Enter
	}
	leave, err := enter(ctx, rule, write.Background)
	if err != nil {
		return nil, err
	}
	defer leave()
	err = v.Writer.Loader.Load(ctx, rule, keys, write.Reading{Every: every}, visit)
	if incomplete, ok := errors.AsType[*write.IncompleteError](err); ok {
		return incomplete.Unfit, incomplete.Err
	}
	return nil, err
}

// truth is what the tables say of a key.
type truth struct {
	// sum is that of the value which a rebuild would store now.
	sum sum
	// twice says that two tables each have the key's one row, and unknown that one which does not fit the rule has some.
	twice, unknown bool
}

func (v *Verifier) truths(ctx context.Context, rule *plan.Rule, keys []plan.Key) (map[string]truth, error) {
	digests, sizes, tables := make([]digest, len(keys)), make([]write.Size, len(keys)), make([]int, len(keys))
	unfit, err := v.load(ctx, rule, keys, func(at int, _ *plan.Shard) { tables[at]++ }, func(at int, items []string) error {
		if sizes[at].Add(rule, v.Writer.Limits, items); sizes[at].Uncacheable == "" {
			digests[at].add(rule.RedisType(), items)
		}
		return nil
	})
	if errors.Is(err, write.ErrTooMuch) {
		return v.truthsInHalves(ctx, rule, keys)
	}
	all := make(map[string]truth, len(keys))
	for i, k := range keys {
		// Of a key that is listed twice, only one place has the rows.
		if twice := tables[i] > 1 && mayDuplicate(rule); twice || sizes[i].Uncacheable == "" && sizes[i].Rows > 0 {
			all[k.Name] = truth{sum: digests[i].sum(), twice: twice}
		}
	}
	for _, at := range unfit {
		all[keys[at].Name] = truth{unknown: true}
	}
	return all, err
}

// truthsInHalves is for keys that are too much for one load. A key that is so alone has no value.
func (v *Verifier) truthsInHalves(ctx context.Context, rule *plan.Rule, keys []plan.Key) (map[string]truth, error) {
	sums := map[string]truth{}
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
	case rule.Loader != nil || len(rule.Misfits) > 0:
		return keys, nil
	case rule.Loads():
		var faulty []comparison
		faulty, err = v.compare(ctx, rule, readable)
		unproven = keysWith(faulty, Differs, NoRow, Missing, Duplicate)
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
