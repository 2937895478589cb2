package consistency

import (
	"context"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/internal/outage"
)

const (
	// savePause is how long commits wait to be stored. lastSave is how long a meter that stops tries to store the rest.
	savePause, lastSave = 2 * time.Second, time.Second
	// stalled is the first class that shows a stall: over a second.
	stalled = 3
)

// Store keeps the window of a deployment.
type Store interface {
	// UpdateWindow changes it in one step, and may call edit more than once for that.
	UpdateWindow(ctx context.Context, edit func(w *Window, now time.Time)) error
}

// Clocks reads the clock of each MySQL server, by its name in the config.
type Clocks map[string]func(context.Context) (time.Time, error)

// Meter samples the commits of one process. Its memory is bounded, whether or not it runs.
type Meter struct {
	Metrics

	mu     sync.Mutex
	fresh  Sample
	clocks map[string]*clock
	// stalling says that the commits which were last taken to be stored showed a stall.
	stalling bool
	// due has the first commits after a stall stored at once, since the watermark is about to say that the figure is current.
	// It is nil until Run.
	due chan struct{}

	// unsaved is in the metrics, and may not be in the store. It is Run's.
	unsaved Sample
}

// NewMeter returns an empty one.
func NewMeter() *Meter {
	return &Meter{Metrics: newMetrics(), clocks: map[string]*clock{}}
}

// clockOf needs the lock.
func (m *Meter) clockOf(source string) *clock {
	if m.clocks[source] == nil {
		m.clocks[source] = &clock{}
	}
	return m.clocks[source]
}

// Right records that some of the commits' keys were right at a time. If the server's clock cannot say how long that took, they are late.
func (m *Meter) Right(cs Commits, at time.Time) {
	if len(cs.list) == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	c := m.clockOf(cs.Source)
	if c.follow(cs); cs.untimed {
		m.fresh.Resolution = Unbounded
	} else if !c.fine {
		m.fresh.Resolution = max(m.fresh.Resolution, time.Second)
	}
	now, limits := c.latest(at), [Classes - 1]int64{}
	for i, limit := range Limits() {
		limits[i] = limit.Microseconds()
	}
	for _, commit := range cs.list {
		class, micros := 0, now-cs.micros(commit)
		if micros < 0 {
			class = Classes - 1
			outage.Signal(c.doubted)
		}
		for class < len(limits) && micros > limits[class] {
			class++
		}
		m.fresh.Sets[class].add(commit.hash)
	}
	m.end(cs)
}

// Late records that some of the commits' keys were left to a background job. They are then beyond every limit.
func (m *Meter) Late(cs Commits) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, commit := range cs.list {
		m.fresh.Sets[Classes-1].add(commit.hash)
	}
	m.end(cs)
}

func (m *Meter) end(cs Commits) {
	if cs.gap {
		m.fresh.Resolution = Unbounded
	}
	if !m.stalling && m.showsStall() {
		outage.Signal(m.due)
	}
}

func (m *Meter) showsStall() bool {
	return len(m.fresh.Sets[stalled])+len(m.fresh.Sets[stalled+1]) > 0
}

// Run reads the clocks and stores the commits until ctx ends. With no commits it sends nothing to the store.
func (m *Meter) Run(ctx context.Context, store Store, clocks Clocks) error {
	m.mu.Lock()
	m.due = make(chan struct{}, 1)
	m.mu.Unlock()
	var watching sync.WaitGroup
	defer watching.Wait()
	for source, now := range clocks {
		watching.Go(func() { m.watchClock(ctx, source, now) })
	}
	for ctx.Err() == nil {
		select {
		case <-time.After(savePause):
			m.save(ctx, store)
		case <-m.due:
			m.save(ctx, store)
		case <-ctx.Done():
		}
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastSave)
	defer cancel()
	m.save(last, store)
	return ctx.Err()
}

// save adds to the metrics only what is news to the window, so that those of all workers add up.
// What it cannot store is kept for the next time. Other parts report an outage of Redis.
func (m *Meter) save(ctx context.Context, store Store) {
	m.mu.Lock()
	fresh := m.fresh
	m.fresh, m.stalling = Sample{}, m.showsStall()
	m.mu.Unlock()
	if fresh.isEmpty() && m.unsaved.isEmpty() {
		return
	}
	err := store.UpdateWindow(ctx, func(w *Window, now time.Time) {
		w.add(m.unsaved, now)
		before, _ := w.Counts(now)
		w.add(fresh, now)
		after, _ := w.Counts(now)
		m.observe(before, after)
		m.unsaved.merge(fresh)
		fresh = Sample{}
	})
	if err == nil {
		m.unsaved = Sample{}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fresh.merge(fresh)
}
