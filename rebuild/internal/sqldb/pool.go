package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/sony/gobreaker/v2"
	"golang.org/x/sync/semaphore"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// readTimeout ends a query on a connection that has gone silent.
const readTimeout = time.Minute

// connectionLife bounds how long any process goes on reading from a server that its address has left.
const connectionLife = 5 * time.Second

// longestYield is how long background work lets live changes go first, before it queues among them. A watermark may be waiting for it.
const longestYield = 250 * time.Millisecond

// Pool limits the queries that run at once, lets live changes go first, and stops asking a server that is down.
type Pool struct {
	config  *mysql.Config
	queries int
	slots   *semaphore.Weighted
	// background leaves a slot free for live changes, if there is more than one.
	background *semaphore.Weighted
	breaker    *gobreaker.TwoStepCircuitBreaker[struct{}]
	server     *outage.Server

	db atomic.Pointer[sql.DB]
	mu sync.Mutex
	// session is config, with what its sessions are set to.
	session *mysql.Config
	// servers holds those that the pool has reached, and the one that changes came from when it was opened.
	servers map[string]bool
	// movedAt is when changes were last found to come from another server than one of those.
	movedAt time.Time
	// retired holds the replaced pools that are still open, each with the timer that will close it.
	retired map[*sql.DB]*time.Timer
}

// openPool returns one that runs up to queries at once. It does not connect.
func openPool(name string, config *mysql.Config, queries int, log *slog.Logger) (*Pool, error) {
	p := &Pool{
		config: config.Clone(), queries: queries, servers: map[string]bool{}, retired: map[*sql.DB]*time.Timer{},
		slots:      semaphore.NewWeighted(int64(queries)),
		background: semaphore.NewWeighted(int64(max(1, queries-1))),
		server:     outage.New(strings.TrimSpace("MySQL "+name)+" at "+config.Addr+" to rebuild keys", log),
		breaker: gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
			Timeout:     time.Second,
			ReadyToTrip: func(c gobreaker.Counts) bool { return c.ConsecutiveFailures >= 3 },
		}),
	}
	if p.config.ReadTimeout == 0 {
		p.config.ReadTimeout = readTimeout
	}
	p.session = p.config.Clone()
	// By default MySQL gives up on a stream after a minute in which its keys were being written.
	p.session.Params = map[string]string{"net_write_timeout": "3600"}
	maps.Copy(p.session.Params, p.config.Params)
	return p, p.reopen()
}

// StopWaitingForLocks has later queries fail on a locked table, so that they do not keep their slots from other rules.
func (p *Pool) StopWaitingForLocks() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.session = schema.Impatient(p.session)
	return p.reopen()
}

func (p *Pool) reopen() error {
	servers := p.servers
	db, err := schema.OpenWatched(p.session, func(serverID string) {
		p.mu.Lock()
		defer p.mu.Unlock()
		servers[serverID] = true
	})
	if err != nil {
		return err
	}
	// Reads of the catalog and the clock take no slot, nor does a stream while its keys are written.
	db.SetMaxOpenConns(p.queries + 2*bindsAtOnce + streamsAtOnce + 1)
	db.SetMaxIdleConns(p.queries + 2)
	// A process that sees no change, such as a backfill, must also leave a demoted primary.
	db.SetConnMaxLifetime(connectionLife)
	if old := p.db.Swap(db); old != nil {
		// Whoever still has the old pool must not find it closed. It keeps no connection meanwhile.
		old.SetMaxIdleConns(0)
		p.retired[old] = time.AfterFunc(readTimeout, func() {
			old.Close()
			p.mu.Lock()
			defer p.mu.Unlock()
			delete(p.retired, old)
		})
	}
	return nil
}

// Follow drops every connection unless all have led to the server that changes come from.
// One to a demoted primary would go on answering, with rows older than the fence.
//
// The earlier changes cannot tell, since a standby or an idle worker has seen none.
func (p *Pool) Follow(serverID string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if serverID == "" {
		return nil
	}
	if p.servers[serverID] = true; len(p.servers) == 1 {
		return nil
	}
	p.servers, p.movedAt = map[string]bool{serverID: true}, time.Now()
	return p.reopen()
}

// Reconnect has later queries go to the server that the address leads to now,
// also in a process that sees no changes, and so would not know of a failover.
func (p *Pool) Reconnect() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.reopen()
}

// Settled returns the time by which every process has left the server that changes came from before.
func (p *Pool) Settled() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	const lastQuery = 2 * time.Second
	return p.movedAt.Add(connectionLife + lastQuery)
}

// SQL is the connections, for short reads that need no slot. It is replaced by Follow and Reconnect, so it must not be kept.
func (p *Pool) SQL() *sql.DB { return p.db.Load() }

// Close closes the pool, and those that it has replaced.
func (p *Pool) Close() error {
	p.mu.Lock()
	retired := maps.Clone(p.retired)
	p.mu.Unlock()
	for old, timer := range retired {
		timer.Stop()
		old.Close()
	}
	return p.SQL().Close()
}

// Down reports whether queries are being refused.
func (p *Pool) Down() bool { return p.breaker.State() == gobreaker.StateOpen }

// Answers asks whether MySQL is there, and logs when that has changed. It explains
// the failure of a read through [Pool.SQL], which the pool does not see.
func (p *Pool) Answers(ctx context.Context) bool { return p.ping(ctx, readTimeout) == nil }

func (p *Pool) ping(ctx context.Context, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	call := p.server.Begin()
	err := schema.Redact(p.SQL().PingContext(ctx))
	if err == nil {
		call.Answered()
	} else if !errors.Is(err, context.Canceled) {
		call.Failed(err)
	}
	return err
}

// Slot waits for a slot, in which the caller may run one query at a time until it calls leave.
func (p *Pool) Slot(ctx context.Context, priority write.Priority) (leave func(), err error) {
	if priority == write.Live {
		return write.Acquire(ctx, p.slots)
	}
	if err := p.background.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	yielding, cancel := context.WithTimeout(ctx, longestYield)
	defer cancel()
	// TryAcquire fails while anyone is queued.
	if err = outage.Poll(yielding, 2*time.Millisecond, func() (bool, error) { return p.slots.TryAcquire(1), nil }); err != nil {
		err = p.slots.Acquire(ctx, 1)
	}
	if err != nil {
		p.background.Release(1)
		return nil, err
	}
	return func() { p.slots.Release(1); p.background.Release(1) }, nil
}

// query runs a query in a slot that the caller holds, and hands its rows to read.
// Errors from MySQL come back without row data; an error from read comes back as it is.
func (p *Pool) query(ctx context.Context, query string, args []any, read func(*schema.Rows) error) error {
	done, err := p.breaker.Allow()
	if errors.Is(err, gobreaker.ErrTooManyRequests) {
		done = func(error) {} // A trial is under way. Refusing this query too would delete keys for nothing.
	} else if err != nil {
		return write.ErrDown
	}
	call := p.server.Begin()
	rows, err := schema.Query(ctx, p.SQL(), query, args...)
	if err != nil && ctx.Err() == nil && schema.Refusal(err) == nil && !schema.IsLocked(err) {
		done(err)
		err = schema.Redact(err)
		call.Failed(err)
		return fmt.Errorf("%w: %w", write.ErrDown, err)
	}
	done(nil)
	if err != nil {
		return schema.Redact(err)
	}
	call.Answered()
	defer rows.Close() //nolint:errcheck // Err has told whether every row was read.
	if err := read(rows); err != nil {
		return err
	}
	return schema.Redact(rows.Err())
}

// each takes a slot for background work, runs a query and calls visit with each row, which is reused.
func (p *Pool) each(ctx context.Context, query string, args []any, visit func(row []cdc.Value)) error {
	leave, err := p.Slot(ctx, write.Background)
	if err != nil {
		return err
	}
	defer leave()
	return p.query(ctx, query, args, eachRow(visit))
}

func eachRow(visit func(row []cdc.Value)) func(*schema.Rows) error {
	return func(rows *schema.Rows) error {
		for rows.Next() {
			visit(rows.Values())
		}
		return nil
	}
}
