package binlog

import (
	"context"
	"fmt"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog/internal/dump"
	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
	"github.com/rebuilder/rebuilder/cdc/internal/statement"
)

// changesIn returns the changes in any event but a statement. They are valid until the next call.
func (t *translator) changesIn(ctx context.Context, e dump.Event) (changes []cdc.Change, err error) {
	if e.Broken {
		return t.undecodable(e), nil
	}
	switch body := e.Body.(type) {
	case *replication.RowsEvent:
		if t.tx.skipped || !t.decoder.Watches(body.Table) {
			return nil, nil
		}
		clear(t.scratch)
		t.scratch, err = t.decoder.Decode(ctx, body, e.Images, t.origin(e), t.scratch[:0])
		return t.scratch, err
	case *replication.GenericEvent:
		if e.Header.EventType == replication.INCIDENT_EVENT {
			return t.unknown(e, "the server logged an incident: changes may be missing from its binlog"), nil
		}
		if !changesNothing(e.Header) {
			return t.undecodable(e), nil
		}
	}
	return nil, nil
}

// changesNothing reports whether an event that go-mysql does not decode can be passed by.
func changesNothing(h *replication.EventHeader) bool {
	switch h.EventType {
	case replication.STOP_EVENT, replication.RAND_EVENT, replication.USER_VAR_EVENT,
		replication.APPEND_BLOCK_EVENT, replication.DELETE_FILE_EVENT, replication.IGNORABLE_EVENT,
		replication.TRANSACTION_CONTEXT_EVENT, replication.VIEW_CHANGE_EVENT, replication.MARIADB_START_ENCRYPTION_EVENT:
		return true
	}
	return h.Flags&replication.LOG_EVENT_IGNORABLE_F != 0
}

func (t *translator) undecodable(e dump.Event) []cdc.Change {
	return t.unknown(e, fmt.Sprintf("a binlog event of type %d could not be decoded", e.Header.EventType))
}

// unknown returns an OpUnknown for all tables, once in a transaction.
func (t *translator) unknown(e dump.Event, reason string) []cdc.Change {
	t.classifier.Forget(cdc.Table{}) // what was missed may have been DDL
	if t.tx.open {
		if t.tx.skipped || t.tx.unknown {
			return nil
		}
		t.tx.unknown = true
	}
	t.log.Warn(reason, "position", t.at.String())
	return []cdc.Change{{Op: cdc.OpUnknown, Reason: reason, Origin: t.origin(e)}}
}

// andSchema adds an OpSchema for each OpUnknown, where what was missed may have been DDL.
func andSchema(unknowns []cdc.Change) []cdc.Change {
	for _, c := range unknowns {
		c.Op = cdc.OpSchema
		unknowns = append(unknowns, c)
	}
	return unknowns
}

// effectOf says what a statement does.
func (t *translator) effectOf(ctx context.Context, e dump.Event) (statement.Effect, error) {
	query, ok := e.Body.(*replication.QueryEvent)
	if !ok {
		return statement.Effect{Changes: andSchema(t.undecodable(e))}, nil
	}
	t.classifier.MoveTo(logpos.Coordinate{File: t.tx.origin.File, Offset: t.tx.origin.Offset})
	effect, err := t.classifier.Classify(ctx, query)
	for i := range effect.Changes {
		effect.Changes[i].Origin = t.origin(e)
	}
	return effect, err
}

// alter brings what is known of the tables up to date after DDL.
func (t *translator) alter(ctx context.Context, effect statement.Effect) error {
	var altered []cdc.Table
	for i := range effect.Changes {
		c := &effect.Changes[i]
		if c.Op != cdc.OpSchema || c.Table.IsDatabase() {
			continue
		}
		if effect.Relayout && t.decoder.Guessed(c.Table, c.Origin) {
			c.Changed, c.Empty = nil, false
			if t.tx.skipped && t.window.over { // it repairs rows that were inside the window
				if err := t.out.add(ctx, effect.Changes[i:i+1], &t.tx, t.at); err != nil {
					return err
				}
			}
		}
		t.decoder.Forget(c.Table)
		altered = append(altered, c.Table)
	}
	if len(altered) == 0 || t.tx.skipped {
		return nil
	}
	// The catalog shows the old tables until the statement has committed.
	if err := t.source.Wait(ctx, t.out.targetFor(&t.tx, t.at)); err != nil {
		return err
	}
	return t.watchAfter(ctx, altered)
}

// awaitsRepair reports whether rows before a place may have been named by columns
// from after it. The DDL that would show this, and repair it, is then still ahead.
func (t *translator) awaitsRepair(at logpos.Coordinate) bool {
	return t.decoder.Guessed(cdc.Table{}, cdc.Origin{File: at.File, Offset: at.Offset})
}
