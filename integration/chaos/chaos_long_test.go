//go:build long && !byaddress

package chaos_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"testing"
	"time"
)

var (
	seedFlag     = flag.Uint64("seed", 1, "chooses the faults and the writes; 0 draws one")
	faultsFlag   = flag.Int("faults", 60, "how many faults to strike, shared among the layouts")
	brokersFlag  = flag.Int("brokers", 3, "the most Kafka brokers that a layout starts; with 0 it takes the shared one, which no fault strikes, and sharded does without Kafka")
	durationFlag = flag.Duration("duration", 0, "how long each layout goes on once its servers are up, in place of -faults")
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
	seed := *seedFlag
	for seed == 0 {
		seed = rand.Uint64N(1e9)
	}
	t.Logf("SEED=%d", seed)
	parts := &soak{}
	if *soakFlag != "" {
		parts = takeSoak(t, *soakFlag, digestOfCode(t))
	}
	// A second interrupt ends the process.
	interrupted, stop := signal.NotifyContext(t.Context(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(interrupted, stop)

	t.Cleanup(func() {
		if t.Failed() {
			return
		}
		all, took := parts.sum("")
		if *soakFlag != "" {
			parts.keep(t, *soakFlag)
			fmt.Printf("\nCode %s; parts: %d; their time: %s; layouts short of their share: %v\n", parts.Digest, len(parts.Parts), took.Round(time.Second), parts.unfinished())
		}
		fmt.Printf("\n%s\n", all.tables())
	})
	whole, turn := t, make(chan struct{}, 1)
	for name, l := range layouts() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			earlier, _ := parts.sum(name)
			goesOn := func(now totals, took time.Duration) bool {
				now.add(earlier)
				return !whole.Failed() && interrupted.Err() == nil && !isEnough(now, took)
			}
			if !goesOn(totals{}, 0) {
				return
			}
			r := startInTurn(t, turn, l, seed).beginRun()
			d, began := dealer{all: r.faults(), random: rand.New(rand.NewPCG(seed, 1))}, time.Now()
			for goesOn(r.totals(), time.Since(began)) {
				r.keepPace()
				r.round(d.deal(2 + d.random.IntN(3)))
			}
			if !whole.Failed() {
				parts.add(part{Layout: name, Seed: seed, totals: r.end(), Took: time.Since(began)})
			}
		})
	}
}

// isEnough reports whether a layout has done what the flags ask of it.
func isEnough(t totals, took time.Duration) bool {
	switch {
	case *durationFlag > 0 && took >= *durationFlag:
		return true
	case *soakFlag != "":
		return hasItsShare(t)
	}
	return *durationFlag == 0 && int(t.Faults)*len(layouts()) >= *faultsFlag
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

// A soak has so many faults, and so many commits and checked reads for each.
const soakFaults, commitsEach, readsEach = 1000, 1000, 100_000

// hasItsShare reports whether a layout has done its part of a soak. All have the same.
func hasItsShare(t totals) bool {
	return min(t.Faults, t.Commits/commitsEach, t.Reads.Checked/readsEach)*int64(len(layouts())) >= soakFaults
}

func (s *soak) unfinished() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(layouts())), func(name string) bool {
		shown, _ := s.sum(name)
		return hasItsShare(shown)
	})
}

// keepPace hurries the writers or the readers for a round if they are behind the faults. So the totals are reached
// together on any machine, and the servers get no more load than that takes.
func (r *run) keepPace() {
	t := r.totals()
	due := t.Faults + 4
	r.app.hurried.Store(t.Commits < due*commitsEach)
	r.readers.hurried.Store(t.Reads.Checked < due*readsEach)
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
