package binlog

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog/internal/dump"
	"github.com/rebuilder/rebuilder/cdc/binlog/internal/rowdecode"
	"github.com/rebuilder/rebuilder/cdc/internal/fence"
	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
	"github.com/rebuilder/rebuilder/cdc/internal/reader"
	"github.com/rebuilder/rebuilder/cdc/internal/server"
	"github.com/rebuilder/rebuilder/cdc/internal/statement"
	"github.com/rebuilder/rebuilder/cdc/internal/watchlist"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// translator turns the events of one binlog connection into changes and progress in a batcher.
type translator struct {
	server     *server.Server
	source     *fence.Source
	log        *slog.Logger
	askWatch   func(context.Context) (cdc.Watch, error)
	rewatch    func(context.Context, []cdc.Table) (cdc.Watch, error)
	decoder    *rowdecode.Decoder
	classifier *statement.Classifier
	out        *batcher
	from       *position

	// onStart, if set, is called when the server has accepted the position.
	onStart func()
	// window, if set, chooses the transactions to pass on.
	window *window
	// claims is set unless window is.
	claims *reader.Claims

	watch   cdc.Watch
	list    *watchlist.List
	tended  time.Time
	checked time.Time         // when the server was last seen to log the watched tables
	at      logpos.Coordinate // the end of the last event
	created uint32            // when at.File was begun
	tx      transaction
	xa      pendingXA
	scratch []cdc.Change
}

// newTranslator prepares to read from a position. Resumed says that an earlier translator read up to it.
func newTranslator(ctx context.Context, o Options, s *server.Server, source *fence.Source, from *position, resumed bool) (*translator, error) {
	facts, err := schema.LoadServer(ctx, s.DB)
	if err != nil {
		return nil, fmt.Errorf("read MySQL's version: %w", err)
	}
	names, err := s.Case(ctx)
	if err != nil {
		return nil, fmt.Errorf("ask MySQL whether it ignores the case of names: %w", err)
	}
	list := watchlist.New(names)
	t := &translator{
		server: s, source: source, log: o.Logger, askWatch: o.Watch, rewatch: o.Rewatch, from: from, list: list,
		decoder: rowdecode.New(s.DB, facts, list, o.AllColumns),
		xa:      pendingXA{prepared: from.Prepared},
	}
	if t.classifier, err = statement.NewClassifier(s.DB, facts, list, o.IgnoreStatements); err != nil {
		return nil, err
	}
	if t.out, err = newBatcher(from, t.awaitsRepair); err != nil {
		return nil, err
	}
	if resumed && !s.NamesColumns {
		if err := t.decoder.Resume(ctx); err != nil {
			return nil, err
		}
	}
	watch, err := o.Watch(ctx)
	if err != nil {
		return nil, fmt.Errorf("finding the tables to watch: %w", err)
	}
	if err := t.setWatch(ctx, watch); err != nil {
		return nil, err
	}
	return t, t.checkLogged(ctx)
}

func (t *translator) run(ctx context.Context) error {
	ctx = schema.Hasty(ctx)
	parser := dump.NewParser(t.server)
	defer parser.Close()
	after, _ := t.from.gtids()
	handle := func(e dump.Event) error { return t.handle(ctx, e) }
	return dump.Read(ctx, t.server, dump.Request{
		From: t.from.coordinate(), After: after, Idle: t.out.flush,
		Handle: func(e *replication.BinlogEvent) error {
			if err := t.tend(ctx); err != nil {
				return err
			}
			t.track(e.Header)
			return parser.Parse(e, handle)
		},
	})
}

// track follows the offset. Events that the server makes up are not in the file.
func (t *translator) track(h *replication.EventHeader) {
	switch {
	case isHeartbeat(h) || h.Flags&replication.LOG_EVENT_ARTIFICIAL_F != 0:
	case h.LogPos != 0:
		t.at.Advance(h.LogPos)
	case t.tx.open: // MariaDB 11.4 gives no offsets inside a transaction
		t.at.Offset += uint64(h.EventSize)
	}
}

func (t *translator) handle(ctx context.Context, e dump.Event) error {
	switch e.Header.EventType {
	case replication.GTID_EVENT, replication.ANONYMOUS_GTID_EVENT, replication.GTID_TAGGED_LOG_EVENT, replication.MARIADB_GTID_EVENT:
		return t.begin(ctx, e)
	case replication.XID_EVENT:
		t.finish()
		return nil
	case replication.XA_PREPARE_LOG_EVENT:
		return t.prepare(ctx, e)
	case replication.QUERY_EVENT, replication.MARIADB_QUERY_COMPRESSED_EVENT, replication.EXECUTE_LOAD_QUERY_EVENT:
		return t.query(ctx, e)
	}
	if !e.Broken && t.handleLogEvent(e) {
		return nil
	}
	changes, err := t.changesIn(ctx, e)
	if err == nil {
		err = t.emit(ctx, changes)
	}
	switch {
	case err != nil:
	case !t.tx.open:
		t.skip()
	case !t.tx.explicit && (e.Header.EventType == replication.INCIDENT_EVENT || e.Header.EventType == replication.TRANSACTION_PAYLOAD_EVENT):
		t.finish()
	}
	return err
}

// handleLogEvent handles the events that describe the log itself, and reports whether e is one.
func (t *translator) handleLogEvent(e dump.Event) bool {
	switch body := e.Body.(type) {
	case *replication.RotateEvent:
		t.at = logpos.Coordinate{File: string(body.NextLogName), Offset: body.Position}
		t.tx = transaction{} // only a crash leaves one open at the end of a file
	case *replication.FormatDescriptionEvent:
		t.created = e.Header.Timestamp
		if t.onStart != nil {
			t.onStart()
			t.onStart = nil
		}
		t.skip()
	case *replication.HeartbeatEvent:
		// After transactions that the server left out, only this shows how far it has got.
		at := logpos.Coordinate{File: body.Filename, Offset: max(body.Offset, uint64(e.Header.LogPos))}
		if !t.tx.open && at.File == t.at.File && t.at.Before(at) {
			t.out.advance(func(p *progress) { p.read = at })
		}
	case *replication.PreviousGTIDsEvent:
		if earlier, err := logpos.ParseSet(body.GTIDSets, false); err == nil && t.server.GTIDs {
			t.out.advance(func(p *progress) { p.addEarlier(earlier) })
		}
		t.skip()
	case *replication.MariadbGTIDListEvent:
		earlier := logpos.NewSet()
		for _, g := range body.GTIDs {
			earlier.Add(mariaDBGTID(g))
		}
		t.out.advance(func(p *progress) { p.addEarlier(earlier) })
		t.skip()
	default:
		return false
	}
	return true
}

func (t *translator) skip() {
	if !t.tx.open {
		t.out.advance(func(p *progress) { p.skip(t.at, t.created) })
	}
}

// emit passes on changes of the open transaction, or keeps them until its XA COMMIT.
func (t *translator) emit(ctx context.Context, changes []cdc.Change) error {
	switch {
	case len(changes) == 0 || t.tx.skipped:
		return nil
	case t.tx.xa:
		t.tx.kept.add(changes)
		return nil
	}
	return t.out.add(ctx, changes, &t.tx, t.at)
}

func isHeartbeat(h *replication.EventHeader) bool {
	return h.EventType == replication.HEARTBEAT_EVENT || h.EventType == replication.HEARTBEAT_LOG_EVENT_V2
}
