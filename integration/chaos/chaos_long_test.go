//go:build long && !byaddress

package chaos_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"
)

var (
	seedFlag     = flag.Uint64("seed", 1, "chooses the faults and the writes; 0 draws one")
	faultsFlag   = flag.Int("faults", 60, "how many faults to strike, shared among the layouts")
	brokersFlag  = flag.Int("brokers", 3, "the most Kafka brokers that a layout starts; with 0 it takes the shared one, which no fault strikes, and sharded does without Kafka")
	durationFlag = flag.Duration("duration", 0, "how long to go on, in place of -faults")
	soakFlag     = flag.String("soak", "", "the file in which the parts of a soak add up; the run then goes on until their totals are reached, or for -duration")
)

// TestEachFaultAlone also logs how long each recovery took.
func TestEachFaultAlone(t *testing.T) {
	for name, l := range layouts() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newWorld(t, l, 1).beginRun()
			for _, f := range r.faults() {
				t.Logf("recovery: %s: %.1f s", f.name, r.round([]fault{f}).Seconds())
			}
			r.end()
		})
	}
}

func TestChaos(t *testing.T) {
	seed, began := *seedFlag, time.Now()
	for seed == 0 {
		seed = rand.Uint64N(1e9)
	}
	t.Logf("SEED=%d", seed)
	var parts soak
	if *soakFlag != "" {
		parts = takeSoak(t, *soakFlag, digestOfCode(t))
	}
	c := &campaign{shown: map[string]totals{}}
	c.earlier, _ = parts.sum()
	var end context.CancelFunc
	c.ctx, end = untilInterrupt(t)

	t.Cleanup(func() {
		if t.Failed() {
			return
		}
		parts.Parts = append(parts.Parts, part{seed, time.Since(began), c.sum()})
		all, took := parts.sum()
		if *soakFlag != "" {
			parts.keep(t, *soakFlag)
			fmt.Printf("\nCode %s; parts: %d; time: %s; totals reached: %t\n", parts.Digest, len(parts.Parts), took.Round(time.Second), soaked(all))
		}
		fmt.Printf("\n%s\n", all.tables())
	})
	whole, turn := t, make(chan struct{}, 1)
	for name, l := range layouts() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startInTurn(t, turn, l, seed).beginRun()
			d := dealer{all: r.faults(), random: rand.New(rand.NewPCG(seed, 1))}
			if *durationFlag > 0 { // Starting the servers takes minutes, which do not count.
				defer time.AfterFunc(*durationFlag, end).Stop()
			}
			// The last checks need a round, in which the readers meet every rule.
			for first := true; !whole.Failed() && (c.goesOn(name, r.totals()) || first); first = false {
				r.keepPace()
				r.round(d.deal(2 + d.random.IntN(3)))
			}
			if !whole.Failed() {
				c.report(name, r.end())
			}
		})
	}
}

// startInTurn starts one layout at a time, and then waits for those in line. Side by side, their servers would miss their deadlines.
func startInTurn(t *testing.T, turn chan struct{}, l layout, seed uint64) *world {
	turn <- struct{}{}
	w := func() *world {
		defer func() { <-turn }()
		return newWorld(t, l, seed)
	}()
	turn <- struct{}{}
	<-turn
	return w
}

// untilInterrupt returns a context that the first interrupt ends. A second interrupt ends the process.
func untilInterrupt(t *testing.T) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(t.Context(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return context.WithCancel(ctx)
}

// A soak has so many faults, and so many commits and checked reads for each.
const soakFaults, commitsEach, readsEach = 1000, 1000, 100_000

func soaked(t totals) bool {
	return t.Faults >= soakFaults && t.Commits >= soakFaults*commitsEach && t.Reads.Checked >= soakFaults*readsEach
}

// keepPace hurries the writers or the readers for a round if they are behind the faults. So the totals are reached
// together on any machine, and the servers get no more load than that takes.
func (r *run) keepPace() {
	t := r.totals()
	due := t.Faults + 2
	r.app.hurried.Store(t.Commits < due*commitsEach)
	r.readers.hurried.Store(t.Reads.Checked < due*readsEach)
}

// campaign adds up the layouts' runs, and says when they are to end.
type campaign struct {
	ctx context.Context
	// earlier is from other parts of a soak.
	earlier totals

	mu    sync.Mutex
	shown map[string]totals
}

func (c *campaign) report(layout string, t totals) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shown[layout] = t
}

func (c *campaign) sum() (all totals) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range c.shown {
		all.add(t)
	}
	return all
}

func (c *campaign) goesOn(layout string, t totals) bool {
	c.report(layout, t)
	all := c.sum()
	all.add(c.earlier)
	switch {
	case c.ctx.Err() != nil:
		return false
	case *soakFlag != "":
		fmt.Printf("%s so far: %s faults, %s commits, %s checked reads\n",
			time.Now().Format(time.TimeOnly), thousands(all.Faults), thousands(all.Commits), thousands(all.Reads.Checked))
		return !soaked(all)
	}
	return *durationFlag > 0 || int(t.Faults)*len(layouts()) < *faultsFlag
}

// dealer goes through the faults in a new order again and again, so that each strikes about as often.
type dealer struct {
	all, deck []fault
	random    *rand.Rand
}

// deal returns up to size faults that can overlap.
func (d *dealer) deal(size int) (hand []fault) {
	if len(d.deck) < 3*size-2 {
		next := slices.Clone(d.all)
		d.random.Shuffle(len(next), func(i, j int) { next[i], next[j] = next[j], next[i] })
		d.deck = append(d.deck, next...)
	}
	d.deck = slices.DeleteFunc(d.deck, func(f fault) bool {
		if len(hand) == size || slices.ContainsFunc(hand, f.clashes) {
			return false
		}
		hand = append(hand, f)
		return true
	})
	return hand
}

func TestChaosBriefly(t *testing.T) {
	t.Parallel()
	w := newWorld(t, layout{redis: singleRedis, kafka: true}, 1)
	r := w.beginRun()
	r.round(w.named("reader crashes", "worker leaves and joins", "links to Redis are cut"))
	r.round(w.named("links to MySQL are cut", "a partition is added", "Redis is full, under noeviction"))
	r.round(w.named("worker crashes", "Redis restarts from a snapshot", "the loader is cut off"))
	r.end()
}
