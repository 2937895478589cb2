package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/keytmpl"
	"github.com/rebuilder/rebuilder/internal/lease"
	"github.com/rebuilder/rebuilder/internal/tracking"
	"github.com/rebuilder/rebuilder/rebuild/internal/index"
)

var errCutOff = errors.New("the link is cut off")

// tracker stands for Redis's side of CLIENT TRACKING.
type tracker struct {
	// refuses says that Redis does not track, and bytes bounds each worker's index.
	refuses bool
	bytes   int
	links   []*link
	// values are those of the tracked names after the last step.
	values map[string]string
}

type notice struct {
	name string
	at   time.Time
}

// link gets its notices only along with the reply to one of its calls, so they are as late as that is.
type link struct {
	w       *world
	from    *process
	written func(names []string)
	// cut fails every call. deaf is for a master that it knows nothing of: notices stop, and only Confirm fails.
	cut, deaf bool

	// mu guards notices, of which the first sent have left Redis, and the first handed have reached the index.
	mu           sync.Mutex
	notices      []notice
	sent, handed int
}

// notify gives a notice for each tracked name that the last step has changed. One that has not been sent yet is not repeated.
func (w *world) notify() {
	for _, rule := range w.plan.Rules {
		if !isWildcard(rule) {
			continue
		}
		for _, cell := range w.cells[rule.Index] {
			for _, name := range []string{lease.Lock(cell.key), cell.key} {
				value, _ := w.redis.Get(name)
				if value == w.tracker.values[name] || w.without.locks && name != cell.key {
					continue
				}
				w.tracker.values[name] = value
				for _, l := range w.tracker.links {
					l.add(name)
				}
			}
		}
	}
}

func (l *link) add(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.cut && !l.deaf && !slices.ContainsFunc(l.notices[l.sent:], func(n notice) bool { return n.name == name }) {
		l.notices = append(l.notices, notice{name, time.Now()})
	}
}

// cutLinks closes every tracking connection, with whatever notices were on their way.
func (w *world) cutLinks() {
	w.log("fault", "the tracking connections are cut off")
	for _, l := range w.tracker.links {
		l.cut = true
	}
	w.tracker.links = nil
}

// addMaster has writes go to a master that no link is connected to.
func (w *world) addMaster() {
	w.log("fault", "a master that nobody tracks takes the writes")
	for _, l := range w.tracker.links {
		l.deaf = true
	}
}

func (w *world) opener(from *process) index.Opener {
	return func(ctx context.Context, _ []*keytmpl.Template, written func(names []string)) (index.Link, error) {
		l := &link{w: w, from: from, written: written}
		err := l.call(ctx, "client tracking", func() error {
			if w.tracker.refuses {
				return tracking.ErrRefused
			}
			if !slices.Contains(w.tracker.links, l) {
				w.tracker.links = append(w.tracker.links, l)
			}
			return nil
		})
		return l, err
	}
}

func (l *link) call(ctx context.Context, what string, effect func() error) error {
	var (
		failure error
		sent    int
	)
	err := l.w.wait(ctx, &call{from: l.from, to: toRedis, what: func() string { return what }, effect: func(bool) string {
		if failure = errCutOff; !l.cut {
			failure = effect()
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		for l.sent < len(l.notices) && (!l.w.without.sync || time.Since(l.notices[l.sent].at) > 200*time.Millisecond) {
			l.sent++
		}
		sent = l.sent
		return fmt.Sprint(sent, " notices so far, error: ", failure)
	}})
	if err != nil {
		return err
	}
	if failure != nil {
		return failure
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for ; l.handed < sent; l.handed++ {
		l.written([]string{l.notices[l.handed].name})
	}
	return nil
}

func (l *link) Sync(ctx context.Context) error {
	return l.call(ctx, "ping for notices", func() error { return nil })
}

func (l *link) Confirm(ctx context.Context) error {
	return l.call(ctx, "confirm the masters", func() error {
		if l.deaf && !l.w.without.confirm {
			return errors.New("there is another master")
		}
		return nil
	})
}

// Walk has the keys on one page and the locks on the next, the order in which a load can slip past it.
func (l *link) Walk(ctx context.Context, visit func(names []string) error) error {
	for _, locks := range []bool{false, true} {
		var page []string
		err := l.call(ctx, fmt.Sprint("scan for the index, locks: ", locks), func() error {
			page = slices.DeleteFunc(l.w.redis.Keys(), func(name string) bool { return strings.HasPrefix(name, keyspace.LockPrefix) != locks })
			return nil
		})
		if err == nil {
			err = visit(page)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (*link) Hides(*keytmpl.Template) bool { return false }
func (*link) Close()                       {}
