//go:build long && !byaddress

package chaos_test

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

var (
	seedFlag     = flag.Uint64("seed", 1, "chooses the faults and the writes; 0 draws one")
	faultsFlag   = flag.Int("faults", 60, "how many faults to strike, shared among the layouts")
	brokersFlag  = flag.Int("brokers", 3, "the most Kafka brokers that a layout starts; with 0 it takes the shared one, which no fault strikes, and sharded does without Kafka")
	durationFlag = flag.Duration("duration", 0, "how long to go on, in place of -faults")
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
	share := (*faultsFlag + len(layouts()) - 1) / len(layouts())
	for name, l := range layouts() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newWorld(t, l, seed).beginRun()
			end, d := time.Now().Add(*durationFlag), dealer{all: r.faults(), random: rand.New(rand.NewPCG(seed, 1))}
			for !t.Failed() && (time.Now().Before(end) || *durationFlag == 0 && r.struck < share) {
				r.round(d.deal(2 + d.random.IntN(3)))
			}
			r.end()
		})
	}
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
