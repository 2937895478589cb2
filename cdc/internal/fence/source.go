// Package fence waits until transactions that were read from a binlog can be
// seen by a SELECT. MySQL sends them to binlog readers before that.
package fence

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
	"github.com/rebuilder/rebuilder/cdc/internal/server"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// The kinds of fence.
const (
	GTID     = "gtid"
	Commits  = "commits"
	Snapshot = "snapshot"
	Position = "position"
	Delay    = "delay"
	Lag      = "lag"
)

const (
	// FallbackDelay is how long after its commit a transaction is held where no barrier works.
	FallbackDelay = 250 * time.Millisecond
	// xaTimeout ends the wait for an XID that has since been prepared again.
	xaTimeout = 5 * time.Second
)

// Target is what must be readable.
type Target struct {
	// At lies inside or at the end of the last transaction.
	At logpos.Coordinate
	// GTIDs, if HasGTIDs, holds that transaction and all before it.
	GTIDs    string
	HasGTIDs bool
	// Committed is the last transaction's time.
	Committed time.Time
	// XIDs are the XA transactions committed since the last target, as the binlog writes them, on a server that needs a wait for them.
	XIDs []string
	// XA says that some of the changes are of such a transaction, even if an earlier target had its XID.
	XA bool
	// Backlog says that more of the log is waiting to be read.
	Backlog bool
}

// Source fences on the server whose binlog is read. It is safe for concurrent use.
type Source struct {
	server *server.Server
	// hidden says why commits under way cannot be seen, or is "".
	hidden string
	// readable is a place up to which commits are known to be over, and xaReadable the same for the XA commits of MySQL 5.7.
	readable, xaReadable atomic.Pointer[logpos.Coordinate]
}

// NewSource finds out which barriers work on a server.
func NewSource(ctx context.Context, s *server.Server) (*Source, error) {
	f := &Source{server: s}
	if s.MariaDB {
		return f, nil
	}
	var err error
	f.hidden, err = whyHidden(ctx, s.DB)
	return f, err
}

// Kind names the fence for new transactions. If it is Delay, or is not exact for XA transactions, advice says why, and the fix.
func (f *Source) Kind() (kind, advice string) {
	if f.server.GTIDs && f.server.MySQL57 && f.hidden != "" {
		return GTID, fmt.Sprintf("MySQL 5.7 counts an XA transaction as committed too early and %s, so the changes of one are only held for %v: "+
			"if any application uses XA, turn on performance_schema and GRANT SELECT ON performance_schema.* to this user", f.hidden, FallbackDelay)
	}
	if f.server.GTIDs && !f.server.MariaDB {
		return GTID, ""
	}
	if kind = f.KindWithoutGTIDs(); kind != Delay {
		return kind, ""
	}
	return Delay, fmt.Sprintf("GTIDs are off and %s, so changes are only held for %v and a slower commit can leave a stale key: "+
		"set gtid_mode=ON, or turn on performance_schema and GRANT SELECT ON performance_schema.* to this user", f.hidden, FallbackDelay)
}

// KindWithoutGTIDs names the exact fence for a target that has only its place, or is Delay.
func (f *Source) KindWithoutGTIDs() string {
	switch {
	case f.server.LogsInInnoDB:
		return Delay
	case f.server.MariaDB:
		return Snapshot
	case f.hidden == "":
		return Commits
	}
	return Delay
}

// IsExact reports whether Wait can tell that a target is readable. The wait for an XID may give up, so it does not count.
func (f *Source) IsExact(t Target) bool {
	return !t.XA && (t.HasGTIDs && !f.server.MariaDB || f.KindWithoutGTIDs() != Delay)
}

// Wait returns once the target is readable, however long that takes.
func (f *Source) Wait(ctx context.Context, t Target) error {
	switch err := f.waitForCommits(ctx, t); {
	case err != nil || len(t.XIDs) == 0:
		return err
	case f.server.MySQL57: // An XA COMMIT gives up its GTID before the engine commits, and XA RECOVER does not list one of ONE PHASE.
		return f.outlast(ctx, t, &f.xaReadable, f.statementsEnd(ctx))
	}
	return f.waitForXA(ctx, t.XIDs)
}

func (f *Source) waitForCommits(ctx context.Context, t Target) error {
	switch {
	case f.server.MariaDB:
		return poll(ctx, func() (bool, error) { return f.snapshotReached(ctx, t.At) })
	case t.HasGTIDs:
		return poll(ctx, func() (bool, error) { return Executed(ctx, f.server.DB, t.GTIDs) })
	case f.hidden == "" || f.server.MySQL57:
		return f.waitOutCommits(ctx, t)
	}
	now, err := schema.Now(ctx, f.server.DB)
	if err != nil {
		return err
	}
	return outage.Sleep(ctx, min(FallbackDelay, t.Committed.Add(FallbackDelay).Sub(now)))
}

// Executed waits up to a second for MySQL to commit a set of transactions. The text must need no escaping.
func Executed(ctx context.Context, db *sql.DB, gtids string) (bool, error) {
	var timedOut bool
	// Bound parameters would cost two more round trips for each batch.
	err := db.QueryRowContext(ctx, "SELECT WAIT_FOR_EXECUTED_GTID_SET('"+gtids+"', 1)").Scan(&timedOut)
	return !timedOut, err
}

func (f *Source) snapshotReached(ctx context.Context, at logpos.Coordinate) (bool, error) {
	status, err := schema.Variables(ctx, f.server.DB, `SHOW STATUS LIKE 'binlog_snapshot_%'`)
	if err != nil {
		return false, err
	}
	snapshot, err := logpos.Parse(status["Binlog_snapshot_file"] + ":" + status["Binlog_snapshot_position"])
	return !snapshot.Before(at), err
}

// waitForXA covers MariaDB's XA COMMIT, which moves the snapshot position
// before the engine commits.
func (f *Source) waitForXA(ctx context.Context, xids []string) error {
	giveUp := time.Now().Add(xaTimeout)
	return poll(ctx, func() (bool, error) {
		prepared, err := schema.NamedRows(ctx, f.server.DB, "XA RECOVER")
		waiting := slices.ContainsFunc(prepared, func(row map[string]string) bool {
			split, _ := strconv.Atoi(row["gtrid_length"])
			split = min(split, len(row["data"]))
			return slices.Contains(xids, fmt.Sprintf("X'%x',X'%x',%s", row["data"][:split], row["data"][split:], row["formatID"]))
		})
		return !waiting || time.Now().After(giveUp), err
	})
}

// poll asks until the answer is yes, at once at first and then less and less often.
func poll(ctx context.Context, done func() (bool, error)) error {
	for pause := time.Duration(0); ; pause = min(2*pause+100*time.Microsecond, 10*time.Millisecond) {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := outage.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}
