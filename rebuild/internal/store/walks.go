package store

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/keytmpl"
	"github.com/rebuilder/rebuilder/internal/lease"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

const (
	// A walk begins once no rider has come for a pause, or after longestBoarding. The pause is a boardingPause, and more when there is a crowd.
	boardingPause, longestBoarding = 20 * time.Millisecond, time.Second
	// riderPages is how many pages may wait for a rider. A page has pageKeys or more, unless it is the last.
	riderPages, pageKeys = 8, 250
)

// errLeftBehind tells a rider that it had too much to do to keep up.
var errLeftBehind = errors.New("left behind")

// walks lets the scans that wait at the same time share one walk of the keyspace.
type walks struct {
	// patient says that its walks wait for a rider with many keys, and do not leave it behind.
	patient bool

	mu sync.Mutex
	// next is the walk that riders join, if there is one.
	next    *walk
	running int
}

// walk is one of them. It is cancelled when none of its riders is left aboard.
type walk struct {
	riders []*rider
	aboard int
	cancel context.CancelFunc
}

// rider is one scan's part in a walk.
type rider struct {
	// pattern matches the names in Redis that it wants. The keys that those stand for begin with start.
	pattern, start string
	locks          bool

	// pages is closed at the walk's end, after err is set. gone is closed when the rider has left.
	pages chan []string
	err   error
	gone  chan struct{}
	// found holds the keys that do not fill a page yet. It is the driver's.
	found []string
}

func newRider(pattern string, locks bool) *rider {
	r := &rider{pattern: pattern, start: keytmpl.Pieces(pattern)[0], locks: locks, pages: make(chan []string, riderPages), gone: make(chan struct{})}
	if locks {
		r.pattern = lease.Pattern(pattern)
	}
	return r
}

// choose returns the keys that concern the rider, from a page of names.
func (r *rider) choose(page []string) (keys []string) {
	for _, name := range page {
		if strings.HasPrefix(name, keyspace.LockPrefix) != r.locks {
			continue
		}
		if !r.locks {
			if strings.HasPrefix(name, r.start) {
				keys = append(keys, name)
			}
		} else if strings.Contains(name, r.start) { // That is quicker to tell.
			if key, ok := lease.KeyOf(name); ok && strings.HasPrefix(key, r.start) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// join puts a rider on the next walk. The first to wait for that sets it going.
func (s *Store) join(ctx context.Context, all *walks, r *rider) (leave func()) {
	all.mu.Lock()
	defer all.mu.Unlock()
	w := all.next
	if w == nil || w.aboard == 0 {
		w = &walk{}
		ctx, w.cancel = context.WithCancel(context.WithoutCancel(ctx))
		all.next = w
		go s.drive(ctx, all, w)
	}
	w.riders, w.aboard = append(w.riders, r), w.aboard+1
	return func() {
		close(r.gone)
		all.mu.Lock()
		defer all.mu.Unlock()
		if w.aboard--; w.aboard == 0 {
			w.cancel()
		}
	}
}

// scan rides the next walk. Those that cannot keep up with it begin again, together, on one that waits for them.
func (s *Store) scan(ctx context.Context, pattern string, locks bool, visit func(keys []string) error) error {
	if err := s.ride(ctx, &s.walks, newRider(pattern, locks), visit); !errors.Is(err, errLeftBehind) {
		return err
	}
	return s.ride(ctx, &s.slowWalks, newRider(pattern, locks), visit)
}

// ride hands visit the rider's keys from the next walk.
func (s *Store) ride(ctx context.Context, all *walks, r *rider, visit func(keys []string) error) error {
	defer s.join(ctx, all, r)()
	var troubles outage.Troubles
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case keys, more := <-r.pages:
			if !more {
				return troubles.End(r.err)
			}
			if err := troubles.Pass(visit(keys)); err != nil {
				return err
			}
		}
	}
}

// board waits for a walk's riders to come, and returns them.
func (all *walks) board(ctx context.Context, w *walk) []*rider {
	all.mu.Lock()
	defer all.mu.Unlock()
	// The first pause is that of one rider, whether or not others have been quicker than this goroutine.
	for began, seen, more := time.Now(), 1, true; more; seen = len(w.riders) {
		pause := min(boardingPause*time.Duration(seen+4*all.running), longestBoarding/4)
		all.mu.Unlock()
		_ = outage.Sleep(ctx, pause) // The walk sees that ctx has ended.
		all.mu.Lock()
		more = len(w.riders) > seen && time.Since(began) < longestBoarding
	}
	if all.running++; all.next == w {
		all.next = nil
	}
	return w.riders
}

func (s *Store) drive(ctx context.Context, all *walks, w *walk) {
	riders := all.board(ctx, w)
	shared := len(riders) > 1
	err := s.walk(ctx, s.rdb, keytmpl.CommonPattern(plan.Map(riders, func(r *rider) string { return r.pattern })), func(page []string) error {
		riders = slices.DeleteFunc(riders, func(r *rider) bool {
			r.found = append(r.found, r.choose(page)...)
			due := len(r.found) >= pageKeys || !shared
			if shared && !all.patient && due && len(r.pages) == cap(r.pages) {
				r.err = errLeftBehind
				close(r.pages)
				return true
			}
			return r.hasGone() || due && !r.send()
		})
		if len(riders) == 0 {
			return context.Canceled
		}
		return nil
	})
	all.mu.Lock()
	all.running-- // before a rider can join the next
	all.mu.Unlock()
	for _, r := range riders {
		go func() { // None waits for another's last page.
			r.send()
			r.err = err
			close(r.pages)
		}()
	}
}

func (r *rider) hasGone() bool {
	select {
	case <-r.gone:
		return true
	default:
		return false
	}
}

// send hands over the keys found so far. It reports false if the rider has gone.
func (r *rider) send() bool {
	if len(r.found) == 0 {
		return true
	}
	select {
	case r.pages <- r.found:
		r.found = nil
		return true
	case <-r.gone:
		return false
	}
}
