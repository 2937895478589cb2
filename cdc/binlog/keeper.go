package binlog

import (
	"bytes"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/acks"
	"github.com/rebuilder/rebuilder/internal/outage"
)

const (
	savePeriod  = time.Second
	saveTimeout = 10 * time.Second
)

// keeper saves the position that acknowledgements have reached.
type keeper struct {
	store  cdc.Positions // nil if no position is kept
	board  *board
	outage *outage.Server
	urgent chan struct{}
	// book is replaced when its positions no longer count, so that late
	// acknowledgements cannot undo another reader's progress.
	book atomic.Pointer[acks.Tracker[*position]]
	// outOfTurn is set from the end of this reader's turn until its next load.
	outOfTurn atomic.Bool

	mu     sync.Mutex // held while the store is in use
	stored []byte     // what this reader last saved or loaded
	// overtaken says that another reader has saved a position since this one's turn ended.
	overtaken bool
}

func newKeeper(store cdc.Positions, b *board, log *slog.Logger) *keeper {
	k := &keeper{store: store, board: b, outage: outage.New("the store of the binlog position", log), urgent: make(chan struct{}, 1)}
	k.forget()
	return k
}

// forget stops the saving of positions from batches sent so far.
func (k *keeper) forget() { k.book.Store(&acks.Tracker[*position]{}) }

// endTurn has saves go on only until another reader has saved a position.
func (k *keeper) endTurn() { k.outOfTurn.Store(true) }

// load begins a turn. It returns the stored position if it is not the one that this reader left there.
func (k *keeper) load(ctx context.Context) (foreign []byte, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	var data []byte
	if err := k.outage.Retry(ctx, func() (err error) {
		data, err = k.store.LoadPosition(ctx)
		return err
	}); err != nil {
		return nil, err
	}
	k.outOfTurn.Store(false)
	k.overtaken = false
	if bytes.Equal(data, k.stored) {
		return nil, nil
	}
	if k.stored = data; len(data) > 0 {
		k.forget()
	}
	return data, nil
}

// begin has the very first position saved without delay.
func (k *keeper) begin(p *position) {
	k.book.Load().Open(p)()
	signal(k.urgent)
}

// run saves until ctx ends.
func (k *keeper) run(ctx context.Context) {
	ticker := time.NewTicker(savePeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-k.urgent:
		}
		if err := k.save(ctx); err != nil && ctx.Err() == nil {
			k.outage.Failed(err)
		}
	}
}

func (k *keeper) save(ctx context.Context) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	p, ok := k.book.Load().Safe()
	if !ok || k.store == nil || k.overtaken {
		return nil
	}
	data, err := p.encode()
	if err != nil || bytes.Equal(data, k.stored) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, saveTimeout)
	defer cancel()
	if k.overtaken, err = k.isOvertaken(ctx); err == nil && !k.overtaken {
		err = k.store.SavePosition(ctx, data)
	}
	if err != nil {
		k.board.metrics.saves.WithLabelValues("error").Inc()
		return err
	}
	k.outage.Answered()
	if k.overtaken {
		return nil
	}
	k.stored = data
	k.board.metrics.saves.WithLabelValues("ok").Inc()
	k.board.postSaved(p)
	return nil
}

func (k *keeper) isOvertaken(ctx context.Context) (bool, error) {
	if !k.outOfTurn.Load() {
		return false, nil
	}
	data, err := k.store.LoadPosition(ctx)
	return err == nil && len(data) > 0 && !bytes.Equal(data, k.stored), err
}

// signal wakes whoever waits on a channel with room for one, now or later.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
