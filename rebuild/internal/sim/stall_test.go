package sim

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

const (
	// longStall is how long the first rule stalls in a run that is about nothing else.
	longStall = 8 * time.Second
	// mostBehind is how old the watermarks of the other rules may be meanwhile.
	mostBehind = 3 * time.Second
)

// stall is a time in which the first rule's keys cannot be written: its calls hang, or are refused.
type stall struct {
	until time.Time
	hangs bool
}

func (w *world) stallFor(d time.Duration) {
	s := &stall{time.Now().Add(d), w.chance(0.5)}
	w.stall.Store(s)
	w.log("fault", "%s stalls, hanging: %t", w.plan.Rules[0].Name, s.hangs)
	w.after(d, func() { w.log("fault", "%s may go on", w.plan.Rules[0].Name) })
}

// stalling is the cache of the first rule.
type stalling struct {
	write.Cache
	w    *world
	from *process
}

func (c stalling) hinder(ctx context.Context, keys []string) error {
	s := c.w.stall.Load()
	switch {
	case s == nil || !time.Now().Before(s.until):
		return nil
	case !s.hangs:
		return outage.Trouble{Problem: "it stalls"}
	}
	return c.w.wait(ctx, &call{
		from: c.from, to: toNothing, what: func() string { return fmt.Sprint("the end of the stall for ", keys) },
		when: func() bool { return !time.Now().Before(s.until) }, effect: func(bool) string { return "" },
	})
}

func (c stalling) Invalidate(ctx context.Context, keys []string) (int, error) {
	if err := c.hinder(ctx, keys); err != nil {
		return 0, err
	}
	return c.Cache.Invalidate(ctx, keys)
}

func (c stalling) Claim(ctx context.Context, claim write.Claim, keys []string) ([]write.Outcome, int, error) {
	if err := c.hinder(ctx, keys); err != nil {
		return nil, 0, err
	}
	return c.Cache.Claim(ctx, claim, keys)
}

// playStall has changes go on through a long stall, with no other fault.
func (w *world) playStall() error {
	w.stallFor(longStall)
	for range 30 {
		w.after(w.upTo(longStall), func() { w.write(w.chance(0.05)) })
		w.after(w.upTo(longStall), w.read)
	}
	w.every(100*time.Millisecond, func() {
		for _, rule := range w.plan.Rules[1:] {
			if age := time.Since(w.watermark(rule)); age > mostBehind && time.Now().Before(w.stall.Load().until) {
				w.stopped.Store(new(fmt.Errorf("the watermark of %s is %s old, because another rule stalls", rule.Name, age)))
			}
		}
	})
	return w.settle(time.Now().Add(longStall))
}

func TestTheOthersGoOnWhileARuleStalls(t *testing.T) {
	eachSeed(t, max(4, *seeds/10), func(s simulator, seed uint64) {
		s.onlyStalls = true
		if err := s.run(seed, nil); err != nil {
			s.t.Errorf("seed %d: %v", seed, err)
		}
	})
}
