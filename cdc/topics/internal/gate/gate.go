// Package gate is the fence for another producer's messages. It waits until a SELECT can see their
// transactions, by the GTID or the position that each has, or else for a fixed time from its receipt.
package gate

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/rebuilder/rebuilder/cdc/internal/fence"
	"github.com/rebuilder/rebuilder/cdc/internal/server"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
	"github.com/rebuilder/rebuilder/internal/outage"
)

// roleLife is how long a server is taken to stay the writable primary that it was found to be.
const roleLife = 5 * time.Second

// Gate fences on one server. It is safe for concurrent use.
type Gate struct {
	server *server.Server
	source *fence.Source
	// primaryAt is when the server was last found not to replicate the producer's binlog.
	primaryAt atomic.Pointer[time.Time]
	// replicated says that it has been seen to. It is then not taken for the primary when its replication stops.
	replicated atomic.Bool
}

// New finds out which fences work on a server.
func New(ctx context.Context, s *server.Server) (*Gate, error) {
	source, err := fence.NewSource(ctx, s)
	return &Gate{server: s, source: source}, err
}

// Try waits for up to about a second. Kind names the least exact fence that the target has needed, if it has needed any.
func (g *Gate) Try(ctx context.Context, t Target) (reached bool, kind string, err error) {
	reached = true
	if len(t.gtids) > 0 {
		kind = fence.GTID
		if reached, err = fence.Executed(ctx, g.server.DB, string(t.gtids)); server.Code(err) == mysql.ER_MALFORMED_GTID_SET_SPECIFICATION {
			reached, err, t.blind = true, nil, true
		}
	}
	if reached && err == nil && t.at.File != "" {
		reached, kind, err = g.tryPlace(ctx, t)
	}
	if t.blind {
		kind = fence.Delay
	}
	if err == nil && (kind == fence.Delay || t.unread) {
		err = Delay(ctx, t)
	}
	return reached, kind, err
}

// Delay waits until the target was received long enough ago.
func Delay(ctx context.Context, t Target) error {
	return outage.Sleep(ctx, time.Until(t.Received.Add(fence.FallbackDelay)))
}

// IsDue reports whether Delay would return at once.
func IsDue(t Target) bool { return time.Since(t.Received) >= fence.FallbackDelay }

// tryPlace takes a position for one in the server's own binlog, unless the server replicates that binlog.
func (g *Gate) tryPlace(ctx context.Context, t Target) (reached bool, kind string, err error) {
	if at := g.primaryAt.Load(); at == nil || time.Since(*at) > roleLife {
		if reached, err = fence.Replicated(ctx, g.server.DB, t.at, ""); !errors.Is(err, fence.ErrStopped) && server.Code(err) == 0 {
			g.replicated.Store(true)
			return reached, fence.Position, err
		}
		if writable, err := g.server.Writable(ctx); err != nil || !writable || g.replicated.Load() {
			return false, fence.Position, errors.Join(err, outage.Sleep(ctx, time.Second))
		}
		g.primaryAt.Store(new(time.Now()))
	}
	if kind = g.source.KindWithoutGTIDs(); kind == fence.Delay {
		return true, kind, nil
	}
	trying, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if err = g.source.Wait(trying, fence.Target{At: t.at}); err != nil && trying.Err() != nil {
		return false, kind, ctx.Err()
	}
	return true, kind, err
}

// KindFor names the fence that a message would get, and says whether the server has its transaction.
func (g *Gate) KindFor(ctx context.Context, m *envelope.Message) (reached bool, kind string, err error) {
	var t Target
	g.Add(&t, m)
	return g.Try(ctx, t)
}

// Advice says how a producer's messages come to get an exact fence.
func Advice(format envelope.Format) string {
	setting := map[envelope.Format]string{
		envelope.Canal: ", and canal.instance.gtidon=true", envelope.Maxwell: ", and gtid_mode=true and output_gtid_position=true in Maxwell",
	}[format]
	advice := fmt.Sprintf("the messages have no GTID or position that this server can wait for, so changes are only held for %v "+
		"and a slower commit or replica can leave a stale key: MySQL needs gtid_mode=ON%s", fence.FallbackDelay, setting)
	switch format {
	case envelope.Debezium:
		advice += "; or GRANT SELECT ON performance_schema.* to this user"
	case envelope.Maxwell:
		advice += "; or set output_binlog_position=true, and GRANT SELECT ON performance_schema.* to this user"
	}
	return advice + ". On MariaDB only a binlog position can be waited for"
}

// Present returns what a replica must have applied to show all that the server shows now.
func (g *Gate) Present(ctx context.Context) (t fence.Target, err error) {
	if !g.server.GTIDs {
		t.At, err = g.server.End(ctx)
		return t, err
	}
	query := "SELECT @@global.gtid_executed"
	if g.server.MariaDB {
		query = "SELECT @@global.gtid_current_pos"
	}
	t.HasGTIDs = true
	err = g.server.DB.QueryRowContext(ctx, query).Scan(&t.GTIDs)
	return t, err
}
