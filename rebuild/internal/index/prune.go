package index

import (
	"context"
	"slices"
	"time"

	"github.com/rebuilder/rebuilder/internal/outage"
)

// A notice does not say whether its key came or went, so the name is looked for in Redis. Each new name earns
// looksPerName looks: after its lock, its value and its end. Keys that are only written again share looksPerPause.
const (
	prunePause                  = 50 * time.Millisecond
	looksPerName, looksPerPause = 3, 250
	namesPerLook                = 1000
)

// suspects are names that may be gone, and those that they are among.
type suspects struct {
	of    *names
	names []string
}

// prune drops the names that are gone. It fails only with the link.
func (x *Index) prune(ctx context.Context, s *session) error {
	x.mu.Lock()
	deleted := slices.ContainsFunc(x.keeping(), func(p *part) bool { return p.names.found.Len() > 0 })
	x.mu.Unlock()
	if deleted { // The notices of our own deletes would otherwise come too late, and keep the names.
		if err := s.link.Sync(ctx); err != nil {
			return err
		}
	}
	taken := x.takeSuspects()
	for i, next := range taken {
		inUse, err := x.Cache.InUse(ctx, next.names)
		if err != nil {
			x.putBack(taken[i:])
			return outage.Sleep(ctx, checkPause)
		}
		if !slices.Contains(inUse, false) {
			continue
		}
		// A write between the look for a lock and that for its key shows in a notice.
		if err := s.link.Sync(ctx); err != nil {
			return err
		}
		x.mu.Lock()
		for at, name := range next.names {
			if !inUse[at] {
				next.of.drop(name)
			}
		}
		x.mu.Unlock()
	}
	return nil
}

func (x *Index) takeSuspects() (taken []suspects) {
	x.mu.Lock()
	defer x.mu.Unlock()
	parts, waiting := x.keeping(), 0
	for _, p := range parts {
		waiting += p.names.unsure.Len()
	}
	allowed, spent := x.credit+looksPerPause, 0
	for _, p := range parts {
		p.show()
		// Each rule has its share, so that none keeps another's names from their turn.
		names, n := p.names.take((allowed*p.names.unsure.Len() + waiting) / (waiting + 1))
		for chunk := range slices.Chunk(names, namesPerLook) {
			taken = append(taken, suspects{p.names, chunk})
		}
		spent += n
	}
	// Credit is kept for the later looks, of which each name that is left needs a few at most.
	most := 0
	for _, p := range parts {
		most += looksPerName * p.names.count
	}
	x.credit = min(max(0, x.credit-max(0, spent-looksPerPause)), most)
	return taken
}

func (x *Index) putBack(taken []suspects) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, some := range taken {
		for _, name := range some.names {
			some.of.add(name, true)
		}
	}
}
