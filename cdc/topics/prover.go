package topics

import (
	"slices"
	"time"

	"github.com/rebuilder/rebuilder/cdc/internal/broker"
)

const (
	// settling is how long after a heartbeat the producer is trusted to have delivered every earlier commit, to all partitions.
	settling = time.Second
	// silentAfter is how long heartbeats may stay away before the operator is told.
	silentAfter = 5 * time.Second
	// maxWaiting bounds the samples that wait.
	maxWaiting = 64
)

// proof has the times that a mark may have.
type proof struct {
	// now is MySQL's time before the ends were noted. heartbeat is the commit time of one that had settled by then, or zero.
	now, heartbeat time.Time
}

// advance moves the mark. Once it is proven, only a heartbeat does that, and only while nothing is in doubt.
func (n *note) advance(p proof, doubted bool) {
	now, proven := p.now.UnixMilli(), p.heartbeat.UnixMilli()
	switch {
	case p.now.IsZero():
	case !p.heartbeat.IsZero() && !doubted:
		if n.Proven { // A heartbeat may come twice.
			proven = max(proven, n.Mark)
		}
		n.Mark, n.Proven = min(proven, now), true
	case !n.Proven:
		n.Mark = now
	}
}

// sample says that a proof holds once the partitions have been read to their ends, as those were after it was chosen.
type sample struct {
	proof
	ends map[broker.Place]int64
}

type heartbeat struct{ committed, arrived time.Time }

// prover decides which times reading has passed. It does no I/O.
type prover struct {
	heartbeats []heartbeat
	heardAt    time.Time
	samples    []sample
}

// hear takes a heartbeat. Those that come at once count as one, which has arrived with the last of them.
func (p *prover) hear(committed, now time.Time) {
	p.heardAt = now
	if n := len(p.heartbeats); n > 0 && p.heartbeats[n-1].arrived.Truncate(settling/10).Equal(now.Truncate(settling/10)) {
		committed, p.heartbeats = latest(committed, p.heartbeats[n-1].committed), p.heartbeats[:n-1]
	}
	p.heartbeats = append(p.heartbeats, heartbeat{committed, now})
}

// settled takes the heartbeats that arrived long enough ago, and returns the latest commit among them, or zero.
func (p *prover) settled(now time.Time) (committed time.Time) {
	for len(p.heartbeats) > 0 && now.Sub(p.heartbeats[0].arrived) >= settling {
		committed, p.heartbeats = latest(committed, p.heartbeats[0].committed), p.heartbeats[1:]
	}
	return committed
}

// add takes a sample. While a backlog keeps many waiting, it thins them.
func (p *prover) add(s sample) {
	if len(p.samples) == maxWaiting {
		for i := range maxWaiting / 2 {
			kept := p.samples[2*i+1]
			kept.heartbeat = latest(kept.heartbeat, p.samples[2*i].heartbeat)
			p.samples[i] = kept
		}
		p.samples = p.samples[:maxWaiting/2]
	}
	p.samples = append(p.samples, s)
}

// passed takes the samples whose ends have been reached, and returns the best of their proofs.
func (p *prover) passed(reached func(map[broker.Place]int64) bool) (best proof, ok bool) {
	n := 0
	for ; n < len(p.samples) && reached(p.samples[n].ends); n++ {
		best = proof{p.samples[n].now, latest(best.heartbeat, p.samples[n].heartbeat)}
	}
	p.samples = slices.Delete(p.samples, 0, n)
	return best, n > 0
}

// forget drops the samples, whose ends may be those of partitions that are gone.
func (p *prover) forget() { p.samples = nil }

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
