package sqldb

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

const (
	// slowQuery is how long a query may take to answer before its rule is a suspect, which it then is for suspicion.
	slowQuery = 900 * time.Millisecond
	suspicion = 5 * time.Second
)

// share is one rule's part of the pool. However slow the rule's queries are, they leave a
// slot to other rules, and its background work leaves one to its live changes.
type share struct {
	all, background, stream *semaphore.Weighted
	queries                 prometheus.Counter
	// slowAt is when one of its queries last turned out slow, in Unix nanoseconds.
	slowAt atomic.Int64
}

func newShare(slots int, queries prometheus.Counter) *share {
	return &share{
		all: semaphore.NewWeighted(int64(max(1, slots-1))), background: semaphore.NewWeighted(int64(max(1, slots-2))),
		stream: semaphore.NewWeighted(1), queries: queries,
	}
}

func (s *share) suspect() { s.slowAt.Store(time.Now().UnixNano()) }

// slotsOn returns the slots that the live lookups in some tables may hold, of all rules together. One table can stall them all at once.
func (s *server) slotsOn(reads string) *semaphore.Weighted {
	s.tablesMu.Lock()
	defer s.tablesMu.Unlock()
	if s.tables[reads] == nil {
		s.tables[reads] = semaphore.NewWeighted(int64(max(1, s.queries/2)))
	}
	return s.tables[reads]
}

// Enter implements [write.Loader]. A rule with several servers takes a slot for each query instead,
// since a load that held one server's while it waited for another's could wait for ever.
func (db *DB) Enter(ctx context.Context, rule *plan.Rule, priority write.Priority) (leave func(), err error) {
	if len(rule.Servers) > 1 {
		return func() {}, ctx.Err()
	}
	return db.servers[rule.Servers[0].Name].enter(ctx, rule, priority)
}

// Slot is Enter, but leaves the rule its share.
func (db *DB) Slot(ctx context.Context, rule *plan.Rule, priority write.Priority) (leave func(), err error) {
	if len(rule.Servers) > 1 {
		return func() {}, ctx.Err()
	}
	return db.servers[rule.Servers[0].Name].Slot(ctx, priority)
}

// enter waits for a slot in a rule's share.
func (s *server) enter(ctx context.Context, rule *plan.Rule, priority write.Priority) (leave func(), err error) {
	own := s.shares[rule.Index]
	limits := []*semaphore.Weighted{own.background, own.all}
	if priority == write.Live {
		limits = limits[1:]
	}
	release, err := write.Acquire(ctx, limits...)
	if err != nil {
		return nil, err
	}
	var suspect []*semaphore.Weighted
	if priority == write.Live && time.Since(time.Unix(0, own.slowAt.Load())) < suspicion {
		suspect = append(suspect, s.suspects)
	}
	absolve, err := write.Acquire(ctx, suspect...)
	if err != nil {
		release()
		return nil, err
	}
	leavePool, err := s.Slot(ctx, priority)
	if err != nil {
		absolve()
		release()
		return nil, err
	}
	return func() { leavePool(); absolve(); release() }, nil
}

// queryFor is [Pool.query] for a query on some of a rule's tables, which are on one server.
func (db *DB) queryFor(ctx context.Context, rule *plan.Rule, shards []*plan.Shard, query string, args []any, read func(*schema.Rows) error) error {
	on := db.servers[shards[0].ID.Server]
	s, began, answered := on.shares[rule.Index], time.Now(), false
	s.queries.Inc()
	judge := func() {
		if !answered && time.Since(began) > slowQuery {
			s.suspect()
		}
		answered = true
	}
	defer judge()
	err := on.query(ctx, query, args, func(rows *schema.Rows) error {
		judge()
		return read(rows)
	})
	if schema.Refusal(err) != nil && !write.BlamesRows(err) {
		db.doubt(rule, shards)
	}
	return err
}
