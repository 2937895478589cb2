package sqldb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

const (
	// livePatience is how long a live change waits for the list of one of several servers. That leaves a moment for the keys of the others.
	livePatience = 750 * time.Millisecond
	// For distrust after a failure, it waits only downPatience.
	distrust, downPatience = 2 * time.Second, 50 * time.Millisecond
)

var errNoList = errors.New("it has not listed its tables in time")

// census is one reading of a server's list of tables, after which every sharded rule has those tables. Loads that need one share it.
type census struct {
	began    time.Time
	patience time.Duration
	// The rest is set when done is closed. plan is the one that the list was compared with.
	done   chan struct{}
	err    error
	ended  time.Time
	tables []cdc.Table
	plan   *plan.Plan
}

func (c *census) isOver() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// Current implements [search.Tables].
func (db *DB) Current(ctx context.Context, rule *plan.Rule, p write.Priority) (*plan.Rule, map[string]error) {
	if !rule.Sharded {
		return rule, nil
	}
	down, since := map[string]error{}, time.Now().Add(-write.ListLife)
	var (
		mu     sync.Mutex
		asking sync.WaitGroup
	)
	for _, name := range rule.OwnServers() {
		if p == write.Live && len(rule.Servers) == 1 && !rule.NeedsEveryTable() { // Missing a new table only deletes a key.
			break
		}
		asking.Go(func() {
			if err := db.await(ctx, db.servers[name], since, p == write.Live && len(rule.Servers) > 1); err != nil {
				mu.Lock()
				defer mu.Unlock()
				down[name] = write.QueryError{Err: onServer(name, fmt.Errorf("%w: %w", write.ErrDown, err))}
			}
		})
	}
	asking.Wait()
	if current := db.Plan().Rules[rule.Index]; current.HasTemplates() {
		return current, down
	}
	return rule, down
}

// await returns once a server's tables are known as they were at some time since one.
func (db *DB) await(ctx context.Context, s *server, since time.Time, hasty bool) error {
	for {
		c := db.censusSince(s, since)
		var late <-chan time.Time
		if hasty && !c.isOver() {
			late = time.After(time.Until(c.began.Add(c.patience)))
		}
		select {
		case <-c.done:
		case <-late:
			return errNoList
		case <-ctx.Done():
			return ctx.Err()
		}
		if c.err != nil || !c.began.Before(since) {
			return c.err
		}
	}
}

// censusSince returns the one under way, or else one that began after a time.
func (db *DB) censusSince(s *server, since time.Time) *census {
	s.censusMu.Lock()
	defer s.censusMu.Unlock()
	last := s.census
	if last != nil && (!last.isOver() || !last.began.Before(since)) {
		return last
	}
	c := &census{began: time.Now(), patience: livePatience, done: make(chan struct{})}
	if last != nil && last.err != nil && time.Since(last.ended) < distrust {
		c.patience = downPatience
	}
	s.census = c
	db.counting.Go(func() {
		defer close(c.done)
		c.err = db.count(s, c, last)
		c.ended = time.Now()
	})
	return c
}

func (db *DB) count(s *server, c, last *census) (err error) {
	ctx, cancel := context.WithTimeout(db.life, listTimeout)
	defer cancel()
	if err := s.ping(ctx, bindTimeout); err != nil {
		return err
	}
	c.plan = db.Plan()
	if c.tables, err = schema.AllTables(ctx, s.SQL()); err != nil {
		return schema.Redact(err)
	}
	if last != nil && last.err == nil && last.plan == c.plan && slices.Equal(last.tables, c.tables) {
		return nil
	}
	sharded, _ := plan.Divide(c.plan.Rules, func(r *plan.Rule) bool { return r.Sharded })
	joining := Focus{Depth: Queries, List: true, only: func(*plan.Shard) bool { return false }}
	return db.refreshFrom(schema.Hasty(db.life), Catalogs{s.name: s.SQL()}, joining, sharded, newListing(c.tables))[s.name]
}
