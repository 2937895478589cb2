package index

import (
	"context"
	"slices"
	"time"
)

// A notice does not say whether its key came or went, so the name is looked for in Redis. Each new name earns
// looksPerName looks: after its lock, its value and its end. Keys that are only written again share looksPerPause.
const (
	prunePause                  = 50 * time.Millisecond
	looksPerName, looksPerPause = 3, 250
	// namesPerLook bounds one pipeline, and the time for which the index is locked.
	namesPerLook = 1000
)

// prune drops names that are gone, for as long as it has credit. It fails only with the link.
func (x *Index) prune(ctx context.Context, s *session) error {
	x.mu.Lock()
	parts, listed := x.keeping(), 0
	for _, p := range parts {
		listed += p.names.count
	}
	// Credit is kept for later looks, of which no name needs more than it has earned.
	x.credit = min(x.credit, looksPerName*listed) + looksPerPause
	cleared := slices.ContainsFunc(parts, func(p *part) bool { return len(p.names.queue) > 0 })
	x.mu.Unlock()
	if cleared { // The notices of our own deletes would otherwise come too late, and keep the names.
		if err := s.link.Sync(ctx); err != nil {
			return err
		}
	}
	// Each rule has its turn and its share of the credit, so that none keeps another's names waiting.
	for busy := true; busy; {
		busy = false
		for _, p := range parts {
			taken, of := x.takeSuspects(p)
			answered, err := x.look(ctx, s, of, taken)
			if err != nil {
				return err
			}
			busy = busy || answered >= looksPerPause
		}
	}
	return nil
}

// takeSuspects returns some of a rule's names that may be gone, and those that they are among.
func (x *Index) takeSuspects(p *part) (taken []string, of *names) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if p.show(); p.names == nil {
		return nil, nil
	}
	taken = p.names.takeCleared(namesPerLook / 2)
	if p.names.unsure.Len() == 0 {
		return taken, p.names
	}
	rules := len(slices.DeleteFunc(x.keeping(), func(p *part) bool { return p.names.unsure.Len() == 0 }))
	unsure := p.names.takeUnsure(min(namesPerLook-len(taken), (x.credit+rules-1)/rules))
	x.credit -= len(unsure)
	return append(taken, unsure...), p.names
}

// look drops those of some names that are gone. It counts those that Redis has answered for, and leaves the rest for later.
func (x *Index) look(ctx context.Context, s *session, of *names, taken []string) (answered int, err error) {
	if len(taken) == 0 {
		return 0, nil
	}
	gone, unanswered := x.Cache.Gone(ctx, taken)
	if len(gone) > 0 { // A write between the look for a lock and that for its key shows in a notice.
		if err := s.link.Sync(ctx); err != nil {
			return 0, err
		}
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, name := range gone {
		of.drop(name)
	}
	for _, name := range unanswered {
		of.add(name, true)
	}
	return len(taken) - len(unanswered), nil
}
