//go:build !byaddress

package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/bloomsync"
	"github.com/rebuilder/rebuilder/internal/keyspace"
)

const (
	// A reader reads the keys of idsAtOnce ids, at most once in readPace.
	idsAtOnce = 200
	readPace  = 200 * time.Millisecond
	// watchPace is that of the looks at the canaries.
	watchPace = 100 * time.Millisecond
	// lookups is how many ids the filter is asked for each time, and again as many of the newest.
	lookups = 20
	// recheckMoves is how often a watermark moves, at twice a second, before a recheck is surely done. That allows for
	// plainRecheck, and for a worker that is behind. Time does not count while the watermark stands, since a worker may be frozen.
	recheckMoves = 12
	// filteredRule has a bloom filter.
	filteredRule = "leased"
)

// reads counts what the readers have seen. Each read is in one count.
type reads struct {
	// Checked returned something, under a known watermark, and was right. Lookups are the same for the filter.
	Checked, Lookups int64
	// Missed found no key, or a filter that could not say. Unbounded found one while the watermark was unknown.
	Missed, Unbounded, Failed int64
	// InLoss was old before a loss of writes was replayed, and BeforeRecheck before the recheck of the rule without leases.
	InLoss, BeforeRecheck int64
}

func (r *reads) add(more reads) {
	*r = reads{
		r.Checked + more.Checked, r.Lookups + more.Lookups, r.Missed + more.Missed, r.Unbounded + more.Unbounded, r.Failed + more.Failed,
		r.InLoss + more.InLoss, r.BeforeRecheck + more.BeforeRecheck,
	}
}

// bound is a watermark, which is zero if it is unknown, and a time before it was read.
type bound struct{ watermark, read time.Time }

// readers check each of their reads against the record, from the first round to the last.
type readers struct {
	name   string
	app    *application
	record *record
	losses *losses
	probes []probe
	// report is told of each stale read.
	report func(string)
	// hurried sets a second and faster reader to work.
	hurried atomic.Bool

	mu sync.Mutex
	// highest has the last watermarks of each rule that were higher than all before. The promise holds for them ever after.
	highest map[string][]bound
	seen    reads
	// checked counts by probe.
	checked []int64
}

func newReaders(w *world, report func(string)) *readers {
	rules := w.Config.RuleNames(w.t)
	probes := slices.DeleteFunc(append(entryProbes(), w.shop.probes()...), func(p probe) bool { return !slices.Contains(rules, p.rule) })
	return &readers{
		name: w.Name, app: w.app, record: w.shop.record(), losses: newLosses(w), probes: probes, report: report,
		highest: map[string][]bound{}, checked: make([]int64, len(probes)),
	}
}

// run reads until the context ends.
func (r *readers) run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { repeat(ctx, readPace, r.readSome) })
	running.Go(func() {
		repeat(ctx, readPace/2, func(ctx context.Context) {
			if r.hurried.Load() {
				r.readSome(ctx)
			}
		})
	})
	repeat(ctx, watchPace, func(ctx context.Context) {
		r.losses.watch(ctx)
		r.app.lagging.Store(!r.passed(time.Now().Add(-pastTimeouts)))
	})
	running.Wait()
}

func repeat(ctx context.Context, pace time.Duration, step func(context.Context)) {
	for ticks := time.Tick(pace); ctx.Err() == nil; <-ticks {
		step(ctx)
	}
}

func (r *readers) counts() reads {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.seen
}

// passed reports whether every watermark has been seen past a time.
func (r *readers) passed(at time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, highest := range r.highest {
		if len(highest) == 0 || !highest[len(highest)-1].watermark.After(at) {
			return false
		}
	}
	return true
}

// unchecked returns those of some rules that have a probe which never found anything, and those that have no probe.
func (r *readers) unchecked(rules []string) (inVain, unread []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, p := range r.probes {
		if rules = slices.DeleteFunc(rules, func(rule string) bool { return rule == p.rule }); r.checked[i] == 0 {
			inVain = append(inVain, p.rule)
		}
	}
	return inVain, rules
}

// read is the reply for one key, or an answer of the filter.
type read struct {
	*probe
	n   int
	key string
	got []item
	// count is where it belongs if it is right.
	count, ofProbe *int64
}

// readSome also reads some ids that the window has left, and some that have no row yet.
func (r *readers) readSome(ctx context.Context) {
	const beyond = 20
	r.readFrom(ctx, max(0, int(r.app.first.Load())-beyond+rand.IntN(window+2*beyond-idsAtOnce)))
}

// readFrom reads the watermarks, then the keys of some ids, and then judges those.
func (r *readers) readFrom(ctx context.Context, first int) {
	patient, began := ctx, time.Now()
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	masters, err := r.losses.masters(ctx)
	if err != nil {
		return
	}
	var seen reads
	checked := make([]int64, len(r.probes))
	bounds := r.readBounds(ctx, masters, began)
	found := append(r.readKeys(ctx, masters, first, &seen, checked), r.askFilter(ctx, masters, first, &seen)...)
	r.judge(patient, found, bounds, &seen)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.seen.add(seen)
	for i, n := range checked {
		r.checked[i] += n
	}
}

// bounds are what a rule's keys are held to.
type bounds struct {
	// present is what Redis has just shown. highest is the same or later, and rechecked is recheckMoves before that.
	present, highest, rechecked bound
}

func (r *readers) readBounds(ctx context.Context, masters redis.UniversalClient, began time.Time) map[string]*bounds {
	pipe, replies := masters.Pipeline(), map[string]*redis.StringCmd{}
	for _, p := range r.probes {
		if replies[p.rule] == nil {
			replies[p.rule] = pipe.HGet(ctx, keyspace.RuleState(r.name, p.rule), keyspace.WatermarkField)
		}
	}
	_, _ = pipe.Exec(ctx) // Each reply has its own error.
	r.mu.Lock()
	defer r.mu.Unlock()
	all := map[string]*bounds{}
	for rule, reply := range replies {
		b, highest := &bounds{}, r.highest[rule]
		if millis, err := reply.Int64(); err == nil {
			b.present = bound{time.UnixMilli(millis), began}
			if len(highest) == 0 || b.present.watermark.After(highest[len(highest)-1].watermark) {
				highest = append(highest[max(0, len(highest)-recheckMoves):], b.present)
			}
		}
		if len(highest) > 0 {
			b.highest = highest[len(highest)-1]
		}
		if len(highest) > recheckMoves {
			b.rechecked = highest[0]
		}
		all[rule], r.highest[rule] = b, highest
	}
	return all
}

func (r *readers) readKeys(ctx context.Context, masters redis.UniversalClient, first int, seen *reads, checked []int64) (found []read) {
	_, oneByOne := masters.(*redis.ClusterClient)
	pipe, asked := masters.Pipeline(), make([]read, 0, len(r.probes)*idsAtOnce)
	for i := range r.probes {
		p := &r.probes[i]
		var keys []string
		for n := first / p.ids; n <= (first+idsAtOnce-1)/p.ids; n++ {
			keys = append(keys, p.key(n))
			asked = append(asked, read{probe: p, n: n, key: keys[len(keys)-1], count: &seen.Checked, ofProbe: &checked[i]})
		}
		p.ask(ctx, pipe, keys, oneByOne)
	}
	replies, _ := pipe.Exec(ctx) // Each has its own error.
	found = asked[:0]
	for _, reply := range replies {
		err := reply.Err()
		for _, got := range itemsOf(reply) {
			next := asked[0]
			switch asked, next.got = asked[1:], got; {
			case err != nil && !errors.Is(err, redis.Nil):
				seen.Failed++
			case len(got) == 0 || next.only != "" && got[0].value != next.only:
				seen.Missed++
			default:
				found = append(found, next)
			}
		}
	}
	return found
}

// askFilter asks for some of the ids, and for the newest rows.
func (r *readers) askFilter(ctx context.Context, masters redis.UniversalClient, first int, seen *reads) (found []read) {
	var ids []int
	var keys []string
	for i := range lookups {
		ids = append(ids, first+i*idsAtOnce/lookups, int(r.app.first.Load())+window-i)
	}
	for _, id := range ids {
		keys = append(keys, fmt.Sprint(filteredRule, ":", id))
	}
	answers, err := bloomsync.New(bloomsync.Options{Redis: masters, Name: r.name, Rule: filteredRule}).Check(ctx, keys...)
	filter := &probe{rule: filteredRule, fits: func(p past, id int, got []item) bool {
		return got[0].value != bloomsync.Absent.String() || mayBeAbsent(p(entryID(id)))
	}}
	for i, answer := range answers {
		switch {
		case err != nil:
			seen.Failed++
		case answer == bloomsync.Unknown:
			seen.Missed++
		default: // The answer rests on keys of several masters, so it has none of its own.
			found = append(found, read{probe: filter, n: ids[i], got: []item{{keys[i], answer.String()}}, count: &seen.Lookups, ofProbe: new(int64)})
		}
	}
	return found
}

// suspect is a read that is older than some watermarks allow.
type suspect struct {
	read
	broken []bound
}

func (r *readers) judge(ctx context.Context, found []read, bounds map[string]*bounds, seen *reads) {
	var suspects []suspect
	forgotten := time.Now().Add(-remembered + time.Minute)
	r.record.consult(func(since func(time.Time) past) {
		for _, got := range found {
			b := bounds[got.rule]
			breaks := func(b bound) bool {
				return b.watermark.After(forgotten) && !got.fits(since(b.watermark), got.n, got.got)
			}
			switch old := breaks(b.highest); {
			case old && got.unleased && breaks(b.rechecked):
				suspects = append(suspects, suspect{got, []bound{b.rechecked}})
			case old && got.unleased:
				seen.BeforeRecheck++
			case old && breaks(b.present):
				suspects = append(suspects, suspect{got, []bound{b.highest, b.present}})
			case old:
				suspects = append(suspects, suspect{got, []bound{b.highest}})
			case b.present.watermark.After(forgotten):
				*got.count++
				*got.ofProbe++
			default:
				seen.Unbounded++
			}
		}
	})
	for _, s := range suspects {
		noticed := r.losses.noticedBy(ctx, s.key)
		if i := slices.IndexFunc(s.broken, func(b bound) bool { return b.read.After(noticed) }); i < 0 {
			seen.InLoss++
		} else if ctx.Err() == nil {
			r.report(r.describe(s.read, s.broken[i], bounds[s.rule].present))
		}
	}
}

// describe shows a stale read beside what the rows that it was judged by have lately been.
func (r *readers) describe(got read, broken, present bound) string {
	stamp := func(t time.Time) string { return t.Format("15:04:05.000") }
	text := fmt.Sprintf("%s: rule %s shows %q as %v, though its watermark had reached %s, and last read %s",
		stamp(time.Now()), got.rule, got.key, got.got, stamp(broken.watermark), stamp(present.watermark))
	r.record.consult(func(since func(time.Time) past) {
		got.fits(func(id rowID) []version {
			all, allowed := since(broken.watermark.Add(-remembered))(id), since(broken.watermark)(id)
			from := max(0, len(all)-len(allowed)-1)
			if got.ids > 1 && all[from].until.Before(broken.watermark.Add(-time.Minute)) { // Of many rows, only those that have changed.
				return allowed
			}
			for _, v := range all[from:min(len(all), from+3)] {
				text += fmt.Sprintf("\n  %v until %s: %v", id, stamp(v.until), v.row)
			}
			return allowed
		}, got.n, got.got)
	})
	return text
}
