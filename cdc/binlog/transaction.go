package binlog

import (
	"context"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog/internal/dump"
	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
	"github.com/rebuilder/rebuilder/cdc/internal/statement"
)

// mariaDBPreparedXA is the flag by which MariaDB, which logs no XA START, begins an XA transaction.
const mariaDBPreparedXA = 64

// transaction is a group of events that begins with a GTID event, anonymous or not.
type transaction struct {
	open bool
	// explicit says that it goes on until a commit, and does not end with its first statement.
	explicit bool
	// skipped says that it lies outside a replay's window.
	skipped bool

	gtid   logpos.GTID
	origin cdc.Origin // without the GTID until a change needs it
	// covers is a time before which no later transaction committed, or zero.
	covers time.Time
	// unknown says that it has already been reported as undecodable.
	unknown bool

	xa   bool
	xid  string
	kept keptChanges
	// committing is the XID of an XA COMMIT for which the fence has yet to be told.
	committing string
	// toldXID says that it has been.
	toldXID bool
}

func (t *translator) begin(ctx context.Context, e dump.Event) error {
	origin := t.originOf(e)
	// The last one is still open if the event that ended it could not be decoded.
	t.finishAt(logpos.Coordinate{File: origin.File, Offset: origin.Offset})
	t.tx = transaction{open: true, origin: origin}
	switch body := e.Body.(type) {
	case *replication.GTIDEvent:
		t.tx.identify(body)
	case *replication.GtidTaggedLogEvent:
		t.tx.identify(&body.GTIDEvent)
	case *replication.MariadbGTIDEvent:
		t.tx.gtid = mariaDBGTID(body.GTID)
		t.tx.explicit, t.tx.xa = !body.IsStandalone(), body.Flags&mariaDBPreparedXA != 0
	}
	if t.window != nil {
		t.tx.skipped = !t.window.admits(t.tx.origin)
		if t.window.over && !t.window.roughTimes && !t.decoder.Guessed(cdc.Table{}, t.tx.origin) {
			return dump.ErrStop
		}
	}
	if e.Broken {
		return t.emit(ctx, t.undecodable(e))
	}
	return nil
}

func (t *translator) originOf(e dump.Event) cdc.Origin {
	return cdc.Origin{
		Server: t.server.ID,
		File:   t.at.File,
		Offset: t.at.Offset - min(t.at.Offset, uint64(e.Header.EventSize)),
		Time:   time.Unix(int64(e.Header.Timestamp), 0).UTC(),
	}
}

// identify takes MySQL's commit times, which follow the order of the log and
// which, unlike an event's timestamp, clients cannot set.
func (tx *transaction) identify(e *replication.GTIDEvent) {
	tx.gtid = logpos.GTID{Number: e.GNO, Tag: e.Tag}
	copy(tx.gtid.Source[:], e.SID)
	if e.ImmediateCommitTimestamp != 0 {
		tx.origin.Time = e.ImmediateCommitTime().UTC()
		tx.covers = tx.origin.Time
	}
	if e.OriginalCommitTimestamp < e.ImmediateCommitTimestamp { // replicated, so readable earlier elsewhere
		tx.covers = e.OriginalCommitTime().UTC()
	}
}

func mariaDBGTID(g mysql.MariadbGTID) logpos.GTID {
	return logpos.GTID{Domain: g.DomainID, Server: g.ServerID, Number: int64(g.SequenceNumber)}
}

// origin returns the origin for changes made by e.
func (t *translator) origin(e dump.Event) cdc.Origin {
	if !t.tx.open {
		return t.originOf(e)
	}
	if t.tx.origin.GTID == "" {
		t.tx.origin.GTID = t.tx.gtid.String()
	}
	return t.tx.origin
}

func (t *translator) finish() { t.finishAt(t.at) }

func (t *translator) finishAt(end logpos.Coordinate) {
	if !t.tx.open {
		return
	}
	t.out.advance(func(p *progress) {
		p.position.Prepared = t.xa.prepared
		p.finish(&t.tx, end, t.created)
	})
	t.tx.open, t.tx.xa, t.tx.kept = false, false, keptChanges{}
}

// query handles a statement. Rows before a ROLLBACK or a ROLLBACK TO are passed on
// like any others: they are logged because some table could not undo them.
func (t *translator) query(ctx context.Context, e dump.Event) error {
	effect, err := t.effectOf(ctx, e)
	if err == nil {
		err = t.alter(ctx, effect)
	}
	if err == nil {
		err = t.emit(ctx, effect.Changes)
	}
	if err != nil {
		return err
	}
	switch effect.Control {
	case statement.Begin:
		t.tx.explicit = true
	case statement.XAStart:
		t.tx.explicit, t.tx.xa, t.tx.xid = true, true, effect.XID
	case statement.XAEnd:
		t.tx.xid = effect.XID
	case statement.Commit, statement.Rollback:
		t.tx.explicit = false
	case statement.XACommit, statement.XARollback:
		t.tx.explicit = false
		err = t.settle(ctx, e, effect)
	default:
	}
	if err == nil && !t.tx.explicit {
		t.finish()
	}
	return err
}
