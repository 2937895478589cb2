package verify

import (
	"context"
	"math/rand/v2"

	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

const (
	// suspectsAtOnce is how many suspects are gathered before they are looked at again.
	suspectsAtOnce = 20_000
	// opaqueKeys is the most keys that are remembered until the scan of the table tells their rows.
	opaqueKeys = 1_000_000
)

// fullCheck verifies the keys of one template: first those in Redis, and then those of the table.
type fullCheck struct {
	check
	options  Options
	verdict  *Verdict
	suspects []comparison
	// listed keeps a key that comes twice from being reported twice.
	listed map[finding]bool
	// opaque holds the cached keys whose text does not say which rows they are for, until a row gives them.
	opaque    map[string]bool
	anyOpaque bool
	// duplicates has the keys that were reported as such. Each comes once for every table.
	duplicates map[string]bool
}

type finding struct {
	key   string
	fault Fault
}

func (v *fullCheck) run(ctx context.Context) error {
	if err := v.scanRedis(ctx); err != nil {
		return err
	}
	if coversRows(v.rule) || v.anyOpaque {
		if err := v.scanTable(ctx); err != nil {
			return err
		}
	}
	if err := v.settle(ctx); err != nil {
		return err
	}
	if len(v.opaque) == 0 || v.options.Sample > 0 {
		v.verdict.NotComparable += int64(len(v.opaque))
		return nil
	}
	wrong, err := v.confirmOpaque(ctx, v.opaque)
	if err != nil {
		return err
	}
	return v.report(ctx, wrong)
}

func (v *fullCheck) scanRedis(ctx context.Context) error {
	visit := func(keys []plan.Key) error {
		return v.Writer.Throttle(ctx, keys, 1, func(step []plan.Key) error { return v.checkCached(ctx, step) })
	}
	if v.options.Sample <= 0 {
		return v.Store.Scan(ctx, v.template.Pattern(), func(names []string) error { return visit(v.template.Owned(names)) })
	}
	sample, err := v.sampleCached(ctx, v.options.Sample)
	if err != nil {
		return err
	}
	return visit(sample)
}

// sampleCached draws up to n of the template's keys evenly from all that are in Redis.
func (v *fullCheck) sampleCached(ctx context.Context, n int) (sample []plan.Key, err error) {
	v.progress.Hold("drawing the sample")
	defer v.progress.Hold("")
	seen := 0
	err = v.Store.Scan(ctx, v.template.Pattern(), func(names []string) error {
		for _, k := range v.template.Owned(names) {
			if seen++; len(sample) < n {
				sample = append(sample, k)
			} else if at := rand.IntN(seen); at < n {
				sample[at] = k
			}
		}
		return nil
	})
	return sample, err
}

func (v *fullCheck) checkCached(ctx context.Context, keys []plan.Key) error {
	v.verdict.Keys += int64(len(keys))
	v.progress.Add(0, 0, len(keys))
	opaque, readable := plan.Divide(keys, plan.Key.IsOpaque)
	if v.rule.Compares() {
		v.remember(opaque)
	} else {
		v.verdict.NotComparable += int64(len(keys))
	}
	faulty, err := v.examine(ctx, readable)
	if err != nil {
		return err
	}
	// A key that has gone since the SCAN is for the scan of the table to judge.
	_, faulty = plan.Divide(faulty, isMissing)
	return v.suspect(ctx, faulty)
}

func (v *fullCheck) remember(opaque []plan.Key) {
	for _, k := range opaque {
		if v.anyOpaque = true; len(v.opaque) < opaqueKeys {
			v.opaque[k.Name] = true
		} else {
			v.verdict.NotComparable++
		}
	}
}

func (v *fullCheck) scanTable(ctx context.Context) error {
	visit := func(keys []plan.Key) error {
		return v.Writer.Throttle(ctx, keys, 1, func(step []plan.Key) error { return v.checkRows(ctx, step) })
	}
	// The filter holds the keys of the rows that fail the rule's where too.
	table := v.Writer.TableScan(v.rule)
	if v.options.Sample > 0 {
		return v.DB.SampleKeys(ctx, table, v.options.Sample, visit)
	}
	return v.DB.ScanKeys(ctx, table, visit)
}

func (v *fullCheck) checkRows(ctx context.Context, keys []plan.Key) (err error) {
	v.verdict.Rows += int64(len(keys))
	v.progress.Add(0, 0, len(keys))
	unread, others := plan.Divide(keys, func(k plan.Key) bool { return v.anyOpaque && v.template.Parse(k.Name).IsOpaque() })
	for _, k := range unread {
		delete(v.opaque, k.Name)
	}
	var absent []plan.Key
	if v.rule.Rebuild == plan.Always || mayDuplicate(v.rule) {
		if absent, _, err = v.divideByPresence(ctx, others); err != nil {
			return err
		}
	}
	faulty, err := v.examine(ctx, append(unread, absent...))
	if err != nil {
		return err
	}
	if v.rule.Bloom != nil {
		denied, unknown, err := v.denied(ctx, v.unsplit(keys))
		if err != nil {
			return err
		}
		faulty, v.verdict.FilterUnknown = append(faulty, denied...), v.verdict.FilterUnknown+int64(unknown)
	}
	return v.suspect(ctx, faulty)
}

// unsplit turns the parts of split keys into the keys that the filter holds.
func (v *fullCheck) unsplit(keys []plan.Key) []plan.Key {
	var set plan.KeySet
	for _, k := range keys {
		key, _ := v.template.Render(k.Rows.Values)
		set.Add(plan.Key{Name: key, Rows: k.Rows})
	}
	return set.Keys
}

func (v *fullCheck) suspect(ctx context.Context, faulty []comparison) error {
	for _, l := range faulty {
		if c := (finding{l.key.Name, l.fault}); !v.listed[c] && !v.duplicates[c.key] {
			v.listed[c] = true
			v.suspects = append(v.suspects, l)
		}
	}
	if len(v.suspects) < suspectsAtOnce {
		return nil
	}
	return v.settle(ctx)
}

func (v *fullCheck) settle(ctx context.Context) error {
	wrong, err := v.confirm(ctx, v.suspects)
	if err != nil {
		return err
	}
	v.suspects = nil
	clear(v.listed)
	return v.report(ctx, wrong)
}

func (v *fullCheck) report(ctx context.Context, wrong []comparison) error {
	if !v.rule.Compares() {
		v.verdict.NotComparable -= int64(len(keysWith(wrong, NoRow)))
	}
	v.verdict.Wrong += int64(len(wrong))
	for _, l := range wrong {
		if l.fault == Duplicate && len(v.duplicates) < opaqueKeys {
			v.duplicates[l.key.Name] = true
		}
		if v.options.Found != nil {
			v.options.Found(v.rule.Text(l.key.Name), l.fault)
		}
	}
	if !v.options.Repair {
		return nil
	}
	if err := v.repair(ctx, wrong); err != nil {
		return err
	}
	v.verdict.Repaired += int64(len(wrong) - len(keysWith(wrong, Duplicate)))
	return nil
}
