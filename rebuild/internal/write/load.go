package write

import (
	"cmp"
	"context"
	"errors"

	"github.com/rebuilder/rebuilder/internal/lease"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

const (
	// loadBytes is the most that one load keeps in memory, short of a single value.
	loadBytes = 32 << 20
	// stageItems is how many items of a big collection are gathered before they are sent.
	stageItems = 2000
)

// partial is a value being loaded.
type partial struct {
	Size
	items []string
	// stage holds the earlier items of a collection that is big. lost says that it cannot be finished.
	stage Stage
	lost  bool
}

// load loads and stores the whole values of claimed keys. It calls leave once it needs the loader no more.
func (a *attempt) load(ctx context.Context, token string, places []int, leave func()) error {
	if len(places) == 0 {
		return nil
	}
	partials := make([]partial, len(places))
	abandon := func() {
		for _, d := range partials {
			if d.stage != nil {
				d.stage.Abandon(ctx)
			}
		}
		clear(partials)
	}
	defer abandon()
	unanswered, err := sortOut(a.gather(ctx, token, a.pick(places), partials), partials)
	if BlamesRows(err) && len(places) == 1 {
		a.w.telemetry.WarnOnce("MySQL cannot compute a key's value from its rows, so the key is deleted", "error", err)
		partials[0].Uncacheable, err = QueryFailed, nil
	}
	if errors.Is(err, ErrTooMuch) && len(places) == 1 {
		partials[0].Uncacheable, err = TooBig, nil
	}
	if errors.Is(err, ErrTooMuch) || BlamesRows(err) {
		abandon()
		half := len(places) / 2
		if err := a.load(ctx, token, places[:half], func() {}); err != nil {
			return err
		}
		return a.load(ctx, token, places[half:], leave)
	}
	if err != nil {
		return err
	}
	leave()
	return cmp.Or(a.put(ctx, token, places, partials), unanswered)
}

// sortOut takes a load's error. If only some values are incomplete, it marks those, and returns the cause in place of an error.
func sortOut(err error, partials []partial) (unanswered, rest error) {
	incomplete, ok := errors.AsType[*IncompleteError](err)
	if !ok {
		return nil, err
	}
	for _, at := range incomplete.Unanswered {
		partials[at].lost = true
	}
	for _, at := range incomplete.Unfit {
		partials[at].Uncacheable = Misfit
	}
	return incomplete.Err, nil
}

func (a *attempt) gather(ctx context.Context, token string, keys []plan.Key, partials []partial) error {
	b, limits, held := a.rule, a.w.Limits, 0
	send := func(at int) error {
		d := &partials[at]
		if d.stage == nil {
			d.stage = a.w.cache.Stage(token, keys[at].Name)
		}
		err := d.stage.Append(ctx, d.items)
		for _, item := range d.items {
			held -= len(item)
		}
		d.items = nil
		if d.lost = errors.Is(err, ErrRefused); d.lost && len(keys) > 1 {
			return nil
		}
		return err
	}
	err := a.w.Loader.Load(ctx, b, keys, Reading{Priority: a.pass.Priority}, func(at int, items []string) error {
		d := &partials[at]
		if d.Uncacheable != "" || d.lost {
			return nil
		}
		bytes := d.Add(b, limits, items)
		if d.Uncacheable != "" {
			return nil
		}
		d.items, held = append(d.items, items...), held+bytes
		switch {
		case !b.IsGroup() && held > loadBytes && len(keys) > 1:
			return ErrTooMuch
		case !b.IsGroup():
		case held > loadBytes:
			for at := range partials {
				if len(partials[at].items) > 0 {
					if err := send(at); err != nil {
						return err
					}
				}
			}
		case d.stage == nil && d.Rows > limits.Members, d.stage != nil && len(d.items) >= stageItems:
			return send(at)
		}
		return nil
	})
	if errors.Is(err, ErrRefused) {
		return nil // The only key is lost, so the rest of its rows were not read.
	}
	return err
}

func (a *attempt) put(ctx context.Context, token string, places []int, partials []partial) error {
	small, smallPlaces := make([]Value, 0, len(places)), make([]int, 0, len(places))
	for i := range partials {
		d, value := &partials[i], a.value(places[i], partials[i].items)
		a.report(d)
		switch {
		case d.lost:
		case d.Uncacheable == "" && d.stage != nil:
			outcome, err := d.stage.Finish(ctx, value)
			if a.record(places[i:i+1], []Outcome{outcome}, false); err != nil {
				return err
			}
			d.stage = nil
		default:
			if d.Uncacheable != "" {
				value.Items = nil
			}
			small, smallPlaces = append(small, value), append(smallPlaces, places[i])
		}
	}
	outcomes, err := a.w.cache.Put(ctx, token, small)
	a.w.note(a.pass.Receipts, small, outcomes)
	a.record(smallPlaces, outcomes, false)
	return err
}

func (a *attempt) value(at int, items []string) Value {
	return Value{Key: a.keys[at].Name, Items: items, TTL: lease.Jitter(a.rule.TTL, a.rule.Jitter)}
}

// report tells the operator of values that are a trouble. It names no key, since keys are made of row data.
func (a *attempt) report(d *partial) {
	b, limits, t := a.rule, a.w.Limits, a.w.telemetry
	switch {
	case d.Uncacheable == SeveralRows:
		t.WarnOnce("a key has several rows, so it is deleted instead of rebuilt; make the key unique, or give the rule a type that holds a group")
	case d.Uncacheable == NoEntry:
		t.WarnOnce("the loader's reply has neither base64 nor null for a key, so the key is deleted instead of rebuilt")
	case d.Uncacheable == TooBig && b.Sharded && d.Rows == 0:
		t.WarnOnce("a collection has too many rows to put them in order across tables, so its key is deleted; put more columns in the key")
	case d.Uncacheable == TooBig:
		t.WarnOnce("a value is too big to cache, so its key is deleted; narrow the rule, or raise bigkeys.max_bytes or bigkeys.max_members",
			"max_bytes", limits.MaxBytes, "max_members", limits.MaxMembers)
	case b.IsGroup() && d.Rows > limits.Members:
		t.WarnOnce("the rule makes bigkeys; spread a hash or set with split, or put more columns in the key", "members", d.Rows)
		t.Counter(t.Bigkeys).Inc()
	case b.Loader != nil && d.Bytes > limits.StringBytes:
		t.WarnOnce("the rule's loader makes bigkeys; have it serialise less", "bytes", d.Bytes)
		t.Counter(t.Bigkeys).Inc()
	case !b.IsCollection() && d.Bytes > limits.StringBytes:
		t.WarnOnce("the rule makes bigkeys; list fewer columns, or use type: hash so that readers can fetch single fields", "bytes", d.Bytes)
		t.Counter(t.Bigkeys).Inc()
	}
	if d.Uncacheable != "" {
		t.Counter(t.Uncacheable, string(d.Uncacheable)).Inc()
	}
}

// patch loads and stores only the dirty members of claimed keys.
func (a *attempt) patch(ctx context.Context, token string, places []int) error {
	if len(places) == 0 {
		return nil
	}
	keys, found := a.pick(places), make([]partial, len(places))
	err := a.w.Loader.Load(ctx, a.rule, keys, Reading{Patch: true, Priority: a.pass.Priority}, func(at int, items []string) error {
		if d := &found[at]; d.Uncacheable == "" {
			d.Add(a.rule, a.w.Limits, items)
			d.items = append(d.items, items...)
		}
		return nil
	})
	unanswered, err := sortOut(err, found)
	if err != nil {
		return err
	}
	for i, k := range keys {
		if found[i].Uncacheable != "" || found[i].lost {
			if err := a.put(ctx, token, places[i:i+1], found[i:i+1]); err != nil {
				return err
			}
			continue
		}
		outcome, err := a.w.cache.Patch(ctx, token, a.value(places[i], found[i].items), a.rule.Gone(k.Rows.Members, found[i].items))
		if err != nil {
			return err
		}
		a.record(places[i:i+1], []Outcome{outcome}, true)
	}
	return unanswered
}
