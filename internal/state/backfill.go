package state

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// RangeTTL is how long a range stays with its process, unless that renews it.
const RangeTTL = 5 * time.Second

// Backfill is the progress of one scan of a table. Processes that open the
// same one share its work, and it outlives them by a day.
type Backfill struct {
	rdb redis.UniversalClient
	key string
}

// Backfill opens the scan of a rule. The id tells apart scans that must not be mixed.
func (s *Store) Backfill(rule, id string) *Backfill {
	return &Backfill{rdb: s.rdb, key: s.key("backfill:" + rule + ":" + id)}
}

// progress is a backfill's stored hash.
type progress struct {
	// cursor is the end of the last range that was handed out, and last says that this was the table's end.
	cursor     string
	last, done bool
	keys       int64
	// ranges has, for each that is under way, the time at which another process may take it over.
	ranges map[string]time.Time
}

func decodeProgress(f fields) progress {
	p := progress{cursor: f["cursor"], last: f["last"] != "", done: f["done"] != "", keys: f.number("keys"), ranges: map[string]time.Time{}}
	for name := range f {
		if span, ok := strings.CutPrefix(name, "range:"); ok {
			p.ranges[span] = f.time(name)
		}
	}
	return p
}

func (p progress) encode() fields {
	f := fields{}
	f.set("cursor", p.cursor)
	f.set("keys", strconv.FormatInt(p.keys, 10))
	if p.last {
		f["last"] = "1"
	}
	if p.done {
		f["done"] = "1"
	}
	for span, until := range p.ranges {
		f["range:"+span] = millis(until)
	}
	return f
}

func (b *Backfill) update(ctx context.Context, apply func(p *progress, now time.Time)) error {
	return swapOne(ctx, b.rdb, b.key, func(f fields, now time.Time) (patch, error) {
		p := decodeProgress(f)
		change := patch{before: p.encode(), ttl: 24 * time.Hour}
		if apply(&p, now); p.done {
			change.ttl = time.Minute
		}
		if change.after = p.encode(); f["v"] == "" {
			change.after["v"] = strconv.Itoa(formatVersion)
		}
		return change, nil
	})
}

// Action is what a process that asks for work is to do.
type Action int

// The answers of Next.
const (
	// Advance is to find the range after the cursor in Step.Place, and Claim it.
	Advance Action = iota
	// TakeOver is to load the range in Step.Place, which its process has left undone.
	TakeOver
	// Wait is for the ranges that other processes are loading.
	Wait
	// Done says that every range is loaded.
	Done
)

// Step is the next piece of work.
type Step struct {
	Action Action
	Place  string
	// Keys is how many keys all processes have loaded so far.
	Keys int64
}

// Join starts the scan, unless one is unfinished and restart is false. It returns the keys loaded so far.
func (b *Backfill) Join(ctx context.Context, restart bool) (keys int64, err error) {
	err = b.update(ctx, func(p *progress, _ time.Time) {
		if restart || p.done {
			*p = progress{}
		}
		keys = p.keys
	})
	return keys, err
}

// Next says what to do next.
func (b *Backfill) Next(ctx context.Context) (step Step, err error) {
	err = b.update(ctx, func(p *progress, now time.Time) { step = p.next(now) })
	return step, err
}

func (p *progress) next(now time.Time) Step {
	for _, span := range slices.Sorted(maps.Keys(p.ranges)) {
		if p.ranges[span].Before(now) {
			p.ranges[span] = now.Add(RangeTTL)
			return Step{TakeOver, span, p.keys}
		}
	}
	switch {
	case !p.last:
		return Step{Advance, p.cursor, p.keys}
	case len(p.ranges) > 0:
		return Step{Wait, "", p.keys}
	}
	p.done = true
	return Step{Done, "", p.keys}
}

// Claim takes the range that moves the cursor from one place to another. It reports false if another process was first.
func (b *Backfill) Claim(ctx context.Context, from, to, span string, last bool) (ours bool, err error) {
	err = b.update(ctx, func(p *progress, now time.Time) {
		if ours = p.cursor == from && !p.last; ours {
			p.cursor, p.last, p.ranges[span] = to, last, now.Add(RangeTTL)
		}
	})
	return ours && err == nil, err
}

// Renew keeps other processes from taking over a range for another [RangeTTL].
func (b *Backfill) Renew(ctx context.Context, span string) error {
	return b.update(ctx, func(p *progress, now time.Time) {
		if _, open := p.ranges[span]; open {
			p.ranges[span] = now.Add(RangeTTL)
		}
	})
}

// Complete records that a range is loaded.
func (b *Backfill) Complete(ctx context.Context, span string, keys int) error {
	return b.update(ctx, func(p *progress, _ time.Time) {
		if _, open := p.ranges[span]; open {
			delete(p.ranges, span)
			p.keys += int64(keys)
		}
	})
}
