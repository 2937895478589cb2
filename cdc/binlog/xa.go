package binlog

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog/internal/dump"
	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
	"github.com/rebuilder/rebuilder/cdc/internal/statement"
)

const (
	// maxPrepared bounds the position's size. Beyond it the oldest is forgotten.
	maxPrepared = 1000
	// maxKeptBytes bounds the changes kept for all prepared transactions. Those
	// that do not fit are read from the binlog again at their commit.
	maxKeptBytes = 4 << 20
	changeBytes  = 256
)

// keptChanges are the changes of an XA transaction, unless there were too many.
type keptChanges struct {
	changes []cdc.Change
	bytes   int
}

func (k *keptChanges) add(changes []cdc.Change) {
	for i := range changes {
		k.bytes += changeBytes + sizeOf(&changes[i])
	}
	if k.changes = append(k.changes, changes...); !k.whole() {
		k.changes = nil
	}
}

func (k *keptChanges) whole() bool { return k.bytes <= maxKeptBytes }

// pendingXA lists the XA transactions whose rows have been logged and whose outcome has not.
type pendingXA struct {
	prepared []prepared // replaced and never modified, as positions share it
	kept     map[string]keptChanges
	bytes    int
}

func (x *pendingXA) add(p prepared, kept *keptChanges) {
	x.remove(p.XID)
	if len(x.prepared) >= maxPrepared {
		x.remove(x.prepared[0].XID)
	}
	x.prepared = append(slices.Clip(x.prepared), p)
	if kept == nil {
		return
	}
	if x.kept == nil || x.bytes+kept.bytes > maxKeptBytes {
		x.kept, x.bytes = map[string]keptChanges{}, 0
	}
	x.kept[p.XID] = *kept
	x.bytes += kept.bytes
}

// remove returns a transaction's entry, zero if it has none, and its changes if they were kept.
func (x *pendingXA) remove(xid string) (p prepared, kept *keptChanges) {
	if i := slices.IndexFunc(x.prepared, func(p prepared) bool { return p.XID == xid }); i >= 0 {
		p, x.prepared = x.prepared[i], slices.Concat(x.prepared[:i], x.prepared[i+1:])
	}
	if k, ok := x.kept[xid]; ok {
		delete(x.kept, xid)
		x.bytes -= k.bytes
		kept = &k
	}
	return p, kept
}

func hashXID(xid string) string {
	sum := sha256.Sum256([]byte(xid))
	return hex.EncodeToString(sum[:12])
}

// prepare ends the rows of an XA transaction. XA COMMIT ... ONE PHASE is logged as a prepare too.
func (t *translator) prepare(ctx context.Context, e dump.Event) error {
	p := prepared{XID: hashXID(t.tx.xid), Server: t.server.ID, File: t.tx.origin.File, Offset: t.tx.origin.Offset}
	var kept *keptChanges
	if t.tx.kept.whole() && !t.tx.skipped {
		kept = &t.tx.kept
	}
	if body, ok := e.Body.(*replication.GenericEvent); ok && len(body.Data) > 0 && body.Data[0] == 0 {
		t.xa.add(p, kept)
	} else if err := t.release(ctx, e, p, kept); err != nil {
		return err
	}
	t.finish()
	return nil
}

// settle handles XA COMMIT and XA ROLLBACK.
func (t *translator) settle(ctx context.Context, e dump.Event, effect statement.Effect) error {
	t.tx.xid = effect.XID
	p, kept := t.xa.remove(hashXID(effect.XID))
	if effect.Control == statement.XARollback {
		return nil
	}
	if query, ok := e.Body.(*replication.QueryEvent); ok && t.server.MariaDB && !t.tx.skipped {
		t.tx.committing = strings.TrimPrefix(string(query.Query), "XA COMMIT ")
	}
	return t.release(ctx, e, p, kept)
}

// release passes on the changes of an XA transaction as those of its commit.
func (t *translator) release(ctx context.Context, e dump.Event, p prepared, kept *keptChanges) error {
	t.tx.xa, t.tx.unknown = false, false
	if t.server.MySQL57 && !t.tx.skipped {
		t.tx.committing = t.tx.xid
	}
	switch {
	case t.tx.skipped:
		return nil
	case kept != nil:
		origin := t.origin(e)
		for i := range kept.changes {
			kept.changes[i].Origin = origin
		}
		return t.emit(ctx, kept.changes)
	case p.Server == t.server.ID:
		err := t.reread(ctx, logpos.Coordinate{File: p.File, Offset: p.Offset})
		if _, gone := errors.AsType[*dump.RefusedError](err); !gone {
			return err
		}
	}
	return t.emit(ctx, t.unknown(e, "an XA transaction was committed whose rows were logged in a part of the binlog that was not read or is gone"))
}

// reread passes on the changes of the XA transaction that begins at a place, over a second connection.
func (t *translator) reread(ctx context.Context, at logpos.Coordinate) error {
	parser := dump.NewParser(t.server)
	defer parser.Close()
	handle := func(e dump.Event) error {
		if e.Header.EventType == replication.XA_PREPARE_LOG_EVENT {
			return dump.ErrStop
		}
		if isHeartbeat(e.Header) {
			return &dump.RefusedError{Message: "it ends before the transaction does"}
		}
		changes, err := t.changesIn(ctx, e)
		if _, ok := e.Body.(*replication.QueryEvent); ok {
			var effect statement.Effect
			effect, err = t.effectOf(ctx, e)
			changes = effect.Changes
		}
		if err != nil {
			return err
		}
		return t.emit(ctx, changes)
	}
	return dump.Read(ctx, t.server, dump.Request{
		From:   at,
		Handle: func(e *replication.BinlogEvent) error { return parser.Parse(e, handle) },
	})
}
