package binlog

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/acks"
	"github.com/rebuilder/rebuilder/cdc/internal/reader"
	"github.com/rebuilder/rebuilder/internal/outage"
)

const (
	savePeriod  = reader.SavePeriod
	saveTimeout = 10 * time.Second
)

var errOvertaken = errors.New("another reader saves the position under another lock")

// positionSaver saves the position that acknowledgements have reached. During its turn it
// does so every second, moved or not, which shows standbys that the lock's holder is theirs.
type positionSaver struct {
	store   cdc.Positions // nil if no position is kept
	monitor *reader.Monitor
	outage  *outage.Server
	urgent  chan struct{}
	// tracker is replaced when its positions no longer count, so that late
	// acknowledgements cannot undo another reader's progress.
	tracker atomic.Pointer[acks.Tracker[*position]]
	// outOfTurn is set from the end of this reader's turn until its next load.
	outOfTurn atomic.Bool
	// slot is that of this reader's lock. rival has a value once the store is found to be in use under another.
	slot  atomic.Int32
	rival chan struct{}

	mu      sync.Mutex // held while the store is in use
	stored  []byte     // what this reader last saved or loaded
	savedAt time.Time
	// overtaken says that another reader has saved a position since this one's turn ended, or under another lock.
	overtaken bool
}

func newPositionSaver(store cdc.Positions, m *reader.Monitor, log *slog.Logger) *positionSaver {
	s := &positionSaver{
		store: store, monitor: m, outage: outage.New("the store of the binlog position", log),
		urgent: make(chan struct{}, 1), rival: make(chan struct{}, 1),
	}
	s.forget()
	return s
}

// forget stops the saving of positions from batches sent so far.
func (s *positionSaver) forget() { s.tracker.Store(&acks.Tracker[*position]{}) }

// endTurn has saves go on only until another reader has saved a position.
func (s *positionSaver) endTurn() { s.outOfTurn.Store(true) }

// awaitRival returns errOvertaken once two readers of one store are found to hold different locks.
func (s *positionSaver) awaitRival(ctx context.Context) error {
	select {
	case <-s.rival:
		return errOvertaken
	case <-ctx.Done():
		return ctx.Err()
	}
}

// load begins a turn. It returns the stored position if it is not the one that this reader left there.
func (s *positionSaver) load(ctx context.Context) (foreign []byte, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var data []byte
	if err := s.outage.Retry(ctx, func() (err error) {
		data, err = s.store.LoadPosition(ctx)
		return err
	}); err != nil {
		return nil, err
	}
	s.outOfTurn.Store(false)
	s.overtaken = false
	if bytes.Equal(data, s.stored) {
		return nil, nil
	}
	if s.stored = data; len(data) > 0 {
		s.forget()
	}
	return data, nil
}

// begin has the very first position saved without delay.
func (s *positionSaver) begin(p *position) {
	s.tracker.Load().Open(p)()
	outage.Signal(s.urgent)
}

// run saves until ctx ends.
func (s *positionSaver) run(ctx context.Context) {
	ticker := time.NewTicker(savePeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-s.urgent:
		}
		if err := s.save(ctx); err != nil && ctx.Err() == nil {
			s.outage.Failed(err)
		}
	}
}

func (s *positionSaver) save(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, ok := s.tracker.Load().Safe()
	if !ok || s.store == nil || s.overtaken {
		return nil
	}
	stamped := *p
	if !s.outOfTurn.Load() {
		s.savedAt = time.Now().UTC()
	}
	stamped.Slot, stamped.Saved = int(s.slot.Load()), s.savedAt
	data, err := stamped.encode()
	if err != nil || bytes.Equal(data, s.stored) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, saveTimeout)
	defer cancel()
	if s.overtaken, err = s.isOvertaken(ctx); err == nil && !s.overtaken {
		err = s.store.SavePosition(ctx, data)
	}
	if err != nil {
		s.monitor.Metrics.Saves.WithLabelValues("error").Inc()
		return err
	}
	s.outage.Answered()
	if s.overtaken {
		return nil
	}
	s.stored = data
	s.monitor.Metrics.Saves.WithLabelValues("ok").Inc()
	showSaved(s.monitor, p)
	return nil
}

func (s *positionSaver) isOvertaken(ctx context.Context) (bool, error) {
	data, err := s.store.LoadPosition(ctx)
	switch {
	case err != nil || len(data) == 0 || bytes.Equal(data, s.stored):
		return false, err
	case s.outOfTurn.Load():
		return true, nil
	case reader.SlotOf(data) == int(s.slot.Load()): // The store has gone back in time, or the last reader has saved late.
		return false, nil
	}
	outage.Signal(s.rival)
	return true, nil
}

// showSaved has the status show the stored position, which may be nil.
func showSaved(m *reader.Monitor, p *position) {
	if p == nil {
		m.SetSaved(false, "", "")
		return
	}
	gtids, _ := p.gtids()
	m.SetSaved(true, p.coordinate().String(), gtids)
}
