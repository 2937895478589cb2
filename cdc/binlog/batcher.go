package binlog

import (
	"context"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/fence"
	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
	"github.com/rebuilder/rebuilder/internal/outage"
)

const (
	// A batch is due at maxBatchChanges, and usually full. Since each table in it may cost a query, one with many
	// tables grows while the later stages are busy, until it has changesPerTable for each, or maxSpreadChanges in all.
	maxBatchChanges, changesPerTable, maxSpreadChanges = 8000, 64, 64_000
	// maxBatchBytes is exceeded by one change at most.
	maxBatchBytes = 4 << 20
)

// batch is what the fencer takes from the batcher.
type batch struct {
	changes  []cdc.Change
	target   fence.Target
	position *position
	mark     time.Time // zero for none
	watch    cdc.Watch
	// doubts are those of the witness's last look, and looked says that no earlier batch has followed that look.
	doubts []cdc.Doubt
	looked bool
}

// batcher fills the next batch, which grows for as long as the stages after it
// are busy, so batches are as large as the load makes them, and no timer delays one.
type batcher struct {
	due, room chan struct{}
	// inDoubt says whether changes before a place may yet turn out to be wrong. Only advance calls it.
	inDoubt func(logpos.Coordinate) bool
	spares  spares

	mu       sync.Mutex
	changes  []cdc.Change
	bytes    int
	tables   map[cdc.Table]bool // until there are enough for the largest batch
	lastSize int
	watch    cdc.Watch
	progress progress
	marks    marks
	doubts   []cdc.Doubt
	looked   bool
}

func newBatcher(from *position, inDoubt func(logpos.Coordinate) bool) (*batcher, error) {
	gtids, err := from.gtidSet()
	return &batcher{
		due:      make(chan struct{}, 1),
		room:     make(chan struct{}, 1),
		inDoubt:  inDoubt,
		tables:   map[cdc.Table]bool{},
		progress: progress{position: *from, gtids: gtids, read: from.coordinate(), reach: from.coordinate(), committed: from.Mark},
	}, err
}

// add queues changes of a transaction that has been read up to at, waiting for room as needed.
func (b *batcher) add(ctx context.Context, changes []cdc.Change, tx *transaction, at logpos.Coordinate) error {
	for {
		b.mu.Lock()
		b.progress.enter(tx, at)
		if b.changes == nil {
			b.changes = b.spares.get(max(b.lastSize, min(len(changes), maxBatchChanges)))
		}
		changes = b.fill(changes)
		if len(changes) > 0 || len(b.changes) > maxBatchChanges {
			outage.Signal(b.due)
		}
		b.mu.Unlock()
		if len(changes) == 0 {
			return nil
		}
		select {
		case <-b.room:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// fill queues as many changes as there is room for, and returns the others.
func (b *batcher) fill(changes []cdc.Change) (rest []cdc.Change) {
	var last *cdc.Table
	if len(b.changes) > 0 {
		last = &b.changes[len(b.changes)-1].Table
	}
	n := 0
	for ; n < len(changes) && !b.fullAt(len(b.changes)+n); n++ {
		c := &changes[n]
		if changesPerTable*len(b.tables) < maxSpreadChanges && (last == nil || *last != c.Table) {
			b.tables[c.Table], last = true, &c.Table
		}
		b.bytes += sizeOf(c)
	}
	b.changes = append(b.changes, changes[:n]...)
	return changes[n:]
}

// startAfter queues the first changes, if any, behind a fence for all that was logged by now, before end.
func (b *batcher) startAfter(end logpos.Coordinate, now time.Time, changes []cdc.Change) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.changes = append(b.changes, changes...)
	b.progress.reach, b.progress.committed = end, now
}

// advance changes the progress between two transactions, and releases the marks that this reaches.
func (b *batcher) advance(change func(*progress)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change(&b.progress)
	if !b.inDoubt(b.progress.read) && b.marks.reach(b.progress.read, b.progress.covered) {
		outage.Signal(b.due)
	}
}

// flush sends off whatever changes are waiting.
func (b *batcher) flush() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.changes) > 0 {
		outage.Signal(b.due)
	}
}

// addSample also sends off a batch, in case reading has passed the sample.
func (b *batcher) addSample(s sample) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.marks.add(s)
	outage.Signal(b.due)
}

// setDoubts ends a look of the witness, and sends off a batch.
func (b *batcher) setDoubts(doubts []cdc.Doubt) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.doubts, b.looked = doubts, true
	outage.Signal(b.due)
}

// setUnlogged has the position remember that a gap is to come.
func (b *batcher) setUnlogged() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.progress.position.Unlogged = true
}

func (b *batcher) setSources(sources []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.progress.position.Sources = sources
}

// hasRead reports whether these transactions have been read, or GTIDs cannot tell.
func (b *batcher) hasRead(transactions *logpos.Set) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.progress.gtids == nil || b.progress.gtids.Reached(transactions)
}

// begun returns the transactions that have been read, whole or in part, or nil if GTIDs do not describe them.
func (b *batcher) begun() *logpos.Set {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.progress.begun()
}

// markAt queues a mark that is known to hold.
func (b *batcher) markAt(t time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.marks.release(t)
	outage.Signal(b.due)
}

func (b *batcher) dropMark() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.marks.take()
}

func (b *batcher) setWatch(w cdc.Watch) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.watch = w
}

func (b *batcher) readTo() logpos.Coordinate {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.progress.read
}

// targetFor returns the target that makes a transaction readable.
func (b *batcher) targetFor(tx *transaction, at logpos.Coordinate) fence.Target {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.progress.enter(tx, at)
	_, target := b.progress.snapshot()
	return target
}

// take waits until a batch is due. The batch may be empty.
func (b *batcher) take(ctx context.Context) (batch, error) {
	select {
	case <-b.due:
	case <-ctx.Done():
		return batch{}, ctx.Err()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	next := batch{changes: b.changes, mark: b.marks.take(), watch: b.watch, doubts: b.doubts, looked: b.looked}
	next.position, next.target = b.progress.snapshot()
	next.target.Backlog = b.full() || len(b.changes) >= maxBatchChanges
	clear(b.tables)
	b.changes, b.bytes, b.lastSize, b.looked = nil, 0, len(b.changes), false
	b.progress.xids, b.progress.xa = nil, false
	select {
	case <-b.due: // raised for what is in this batch
	default:
	}
	outage.Signal(b.room)
	return next, nil
}

func (b *batcher) full() bool { return b.fullAt(len(b.changes)) }

func (b *batcher) fullAt(changes int) bool {
	return changes >= min(max(maxBatchChanges, changesPerTable*len(b.tables)), maxSpreadChanges) || b.bytes >= maxBatchBytes
}

// sizeOf estimates the memory that a change's values take.
func sizeOf(c *cdc.Change) int {
	const perValue = 24
	bytes := perValue * (len(c.Before) + len(c.After))
	for i := range c.Before {
		bytes += len(c.Before[i].Data)
	}
	for i := range c.After {
		bytes += len(c.After[i].Data)
	}
	return bytes
}
