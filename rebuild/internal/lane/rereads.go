package lane

import (
	"context"
	"sync"

	"github.com/rebuilder/rebuilder/cdc"
)

// rememberedStatements bounds those that rereads knows of.
const rememberedStatements = 1000

// rereads reads a table's definition once for a statement, though that comes down every partition.
type rereads struct {
	mu   sync.Mutex
	done map[statement]<-chan struct{}
}

type statement struct {
	table        cdc.Table
	server, file string
	offset       uint64
	// at tells apart two binlogs with the same names, as after a reset.
	at int64
}

// forChanges returns once the rules on the tables that a batch may have altered are bound again.
func (r *rereads) forChanges(ctx context.Context, db Database, batch cdc.Batch) {
	var (
		tables  []cdc.Table
		awaited []<-chan struct{}
		own     chan struct{}
		seen    map[cdc.Table]bool
	)
	for i := range batch.Changes {
		c := &batch.Changes[i]
		if c.Op != cdc.OpSchema && c.Op != cdc.OpUnknown {
			continue
		}
		if own == nil {
			own, seen = make(chan struct{}), map[cdc.Table]bool{}
		}
		if done := r.claim(c, own); done != own {
			awaited = append(awaited, done)
		} else if !seen[c.Table] {
			tables, seen[c.Table] = append(tables, c.Table), true
		}
	}
	if len(tables) > 0 {
		db.Reread(context.WithoutCancel(ctx), batch.Source, tables) // Other partitions rely on it.
	}
	if own != nil {
		close(own)
	}
	for _, done := range awaited {
		<-done
	}
}

// claim returns the channel that is closed when the change has been seen to, which is own unless another partition has brought it.
func (r *rereads) claim(c *cdc.Change, own <-chan struct{}) <-chan struct{} {
	if c.Op != cdc.OpSchema || c.Origin.File == "" {
		return own
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.done == nil || len(r.done) >= rememberedStatements {
		r.done = map[statement]<-chan struct{}{}
	}
	s := statement{c.Table, c.Origin.Server, c.Origin.File, c.Origin.Offset, c.Origin.Time.UnixMicro()}
	if r.done[s] == nil {
		r.done[s] = own
	}
	return r.done[s]
}
