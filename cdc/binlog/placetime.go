package binlog

import (
	"context"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/rebuilder/rebuilder/cdc/binlog/internal/dump"
	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
	"github.com/rebuilder/rebuilder/cdc/internal/server"
)

// maxSessions bounds what a timeFinder remembers. Forgetting only leaves its place earlier.
const maxSessions = 100_000

// timeFinder finds a place in a file of MySQL 5.7 or MariaDB before which everything was committed before a time.
//
// Those logs say when a statement began, and it may have committed an hour later. A commit is known to be early enough only if
//   - it, or a later one, is DDL that ended in time;
//   - it, or a later one, was followed in time by more from its session, which MariaDB does not log; or
//   - as many as the server has connections began in time and follow it, since they cannot all have been open along with it.
type timeFinder struct {
	before time.Time
	// at is the end of the last event, and place the answer so far.
	at, place logpos.Coordinate
	// sessions has an offset inside the last transaction of each.
	sessions map[session]uint64
	// latest has one inside each of the last transactions, of which at most connections were open at once.
	latest      []uint64
	connections int
	// begun says that a transaction has begun, and its first statement is yet to come.
	begun bool
}

type session struct{ server, thread uint32 }

// placeOfTime reads the file that ends at end. Every commit from a time on begins after the result, and so may some earlier ones.
func placeOfTime(ctx context.Context, s *server.Server, end logpos.Coordinate, from time.Time) (logpos.Coordinate, error) {
	start := logpos.Coordinate{File: end.File, Offset: logpos.FirstOffset}
	f := timeFinder{before: from.Truncate(time.Second), at: start, place: start, sessions: map[session]uint64{}}
	if err := s.DB.QueryRowContext(ctx, "SELECT @@max_connections").Scan(&f.connections); err != nil {
		return start, err
	}
	parser := dump.NewParser(s)
	defer parser.Close()
	err := dump.Read(ctx, s, dump.Request{From: start, Handle: func(e *replication.BinlogEvent) error {
		if rotation, ok := e.Event.(*replication.RotateEvent); ok && string(rotation.NextLogName) != end.File || isHeartbeat(e.Header) {
			return dump.ErrStop
		}
		if e.Header.LogPos != 0 {
			f.at.Advance(e.Header.LogPos)
		}
		switch e.Header.EventType {
		case replication.GTID_EVENT, replication.ANONYMOUS_GTID_EVENT:
			f.begun = true
		case replication.FORMAT_DESCRIPTION_EVENT, replication.QUERY_EVENT, replication.MARIADB_GTID_EVENT:
			if err := parser.Parse(e, f.take); err != nil {
				return err
			}
		}
		if f.at.Reached(end) {
			return dump.ErrStop
		}
		return nil
	}})
	return f.place, err
}

// take looks at the beginning of each transaction, and stops at one that is too late.
func (f *timeFinder) take(e dump.Event) error {
	switch body := e.Body.(type) {
	case *replication.MariadbGTIDEvent: // which stands for BEGIN, unless one statement follows
		if f.begun = body.IsStandalone(); !f.begun {
			return f.count(e.Header.Timestamp)
		}
	case *replication.QueryEvent:
		if f.begun {
			f.begun = false
			return f.takeFirst(e.Header, body)
		}
	}
	return nil
}

func (f *timeFinder) takeFirst(header *replication.EventHeader, query *replication.QueryEvent) error {
	// The sum is the server's own time when it made the event, even where a client has set the first part.
	if err := f.count(header.Timestamp + query.ExecutionTime); err != nil {
		return err
	}
	if len(f.sessions) == maxSessions {
		clear(f.sessions)
	}
	key := session{header.ServerID, query.SlaveProxyID}
	if text := string(query.Query); text == "BEGIN" || strings.HasPrefix(text, "XA START") {
		f.place.Offset = max(f.place.Offset, f.sessions[key])
	} else {
		f.place = f.at
	}
	f.sessions[key] = f.at.Offset
	return nil
}

// count adds a transaction that was under way in a second, or stops if that is too late.
func (f *timeFinder) count(second uint32) error {
	if int64(second) >= f.before.Unix() {
		return dump.ErrStop
	}
	if f.latest = append(f.latest, f.at.Offset); len(f.latest) > f.connections {
		f.place.Offset, f.latest = max(f.place.Offset, f.latest[0]), f.latest[1:]
	}
	return nil
}
