// Package sqldb is MySQL as the parts see it: it reads the catalog, loads values, looks keys up and scans tables.
package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-sql-driver/mysql"
	"golang.org/x/sync/semaphore"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/scope"
	"github.com/rebuilder/rebuilder/internal/sqltext"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/telemetry"
)

const (
	// busyThreads is how many statements of others MySQL runs at once when it counts as busy.
	busyThreads = 32
	// glance is how long one of several servers has for a question that the others' answers can do without.
	glance = 800 * time.Millisecond
)

// DB runs the queries of a binder's rules, on all of its servers.
type DB struct {
	*Binder
	// servers is by name. The map is never changed.
	servers map[string]*server
	// life is the context of each census, which may outlast the load that began it.
	life     context.Context
	end      context.CancelFunc
	counting sync.WaitGroup
}

// server is one's pool, and how the rules share it.
type server struct {
	*Pool
	name   string
	shares []*share
	// suspects has the slots that the rules with a locked table or a slow query may hold between them.
	suspects *semaphore.Weighted
	// streams limits the lookups that stay open while their keys are written.
	streams *semaphore.Weighted

	tablesMu sync.Mutex
	tables   map[string]*semaphore.Weighted

	censusMu sync.Mutex
	census   *census
}

// Open returns a DB that runs up to queries at once on each server, which the caller closes. It does not connect.
func Open(configs map[string]*mysql.Config, binder *Binder, queries int, metrics *telemetry.Metrics, log *slog.Logger) (*DB, error) {
	db := &DB{Binder: binder, servers: map[string]*server{}}
	db.life, db.end = context.WithCancel(context.Background())
	for name, config := range configs {
		pool, err := openPool(name, config, queries, log)
		if err != nil {
			return nil, errors.Join(err, db.Close())
		}
		s := &server{
			Pool: pool, name: name, tables: map[string]*semaphore.Weighted{},
			suspects: semaphore.NewWeighted(int64(max(1, queries/2))), streams: semaphore.NewWeighted(streamsAtOnce),
		}
		for _, rule := range binder.Plan().Rules {
			s.shares = append(s.shares, newShare(queries, metrics.Queries.WithLabelValues(rule.Name)))
		}
		db.servers[name] = s
	}
	return db, nil
}

// Close closes the pools.
func (db *DB) Close() error {
	db.end()
	db.counting.Wait()
	return db.eachPool((*Pool).Close)
}

func (db *DB) eachPool(do func(*Pool) error) (err error) {
	for _, s := range db.servers {
		err = errors.Join(err, do(s.Pool))
	}
	return err
}

// StopWaitingForLocks is that of each [Pool].
func (db *DB) StopWaitingForLocks() error { return db.eachPool((*Pool).StopWaitingForLocks) }

// Reconnect is that of each [Pool].
func (db *DB) Reconnect() error { return db.eachPool((*Pool).Reconnect) }

// Follow is that of the [Pool] of the server with a name.
func (db *DB) Follow(server, serverID string) error { return db.servers[server].Follow(serverID) }

// Settled is the latest of the pools of a rule's servers.
func (db *DB) Settled(rule *plan.Rule) (latest time.Time) {
	for _, server := range rule.Servers {
		if at := db.servers[server.Name].Settled(); at.After(latest) {
			latest = at
		}
	}
	return latest
}

// Down implements [write.Loader].
func (db *DB) Down(rule *plan.Rule) bool {
	return !slices.ContainsFunc(rule.Servers, func(s plan.Server) bool { return !db.servers[s.Name].Down() })
}

// SQL is that of the [Pool] of the server with a name.
func (db *DB) SQL(server string) *sql.DB { return db.servers[server].SQL() }

func (db *DB) catalogs() Catalogs {
	all := Catalogs{}
	for name, s := range db.servers {
		all[name] = s.SQL()
	}
	return all
}

// Rebind binds rules to their tables as they are now, and checks their SQL. It reports false if a server does not answer, and they are then left unsettled.
func (db *DB) Rebind(ctx context.Context, rules ...*plan.Rule) bool {
	return db.Refresh(schema.Hasty(ctx), db.catalogs(), Focus{Depth: Queries, List: true}, rules) == nil
}

// RebindIn is Rebind for the tables of a scope's tenants.
func (db *DB) RebindIn(ctx context.Context, rule *plan.Rule, part scope.Scope) {
	tenants := part.Tenants()
	_ = db.Refresh(schema.Hasty(ctx), db.catalogs(), Focus{Depth: Queries, List: true, only: func(s *plan.Shard) bool { return s.IsIn(tenants) }}, []*plan.Rule{rule})
}

// Settle is Rebind for only those tables that do not fit, or may have changed.
func (db *DB) Settle(ctx context.Context, rules ...*plan.Rule) {
	_ = db.Refresh(schema.Hasty(ctx), db.catalogs(), unsettledShards(), rules)
}

// Reread reads again the definitions that some tables of a server bear on. It checks no SQL, so it does not wait for a locked table.
func (db *DB) Reread(ctx context.Context, server string, tables []cdc.Table) {
	_ = db.Rewatch(schema.Hasty(ctx), server, db.SQL(server), tables)
}

// askEach puts a question to some servers side by side, and returns the answers that came. With hasty, one of several has only a moment.
func askEach[T any](ctx context.Context, db *DB, servers []plan.Server, hasty bool, ask func(context.Context, *server) (T, error)) ([]T, error) {
	if hasty && len(servers) > 1 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, glance)
		defer cancel()
	}
	answers, errs := make([]T, len(servers)), make([]error, len(servers))
	var asking sync.WaitGroup
	for i, s := range servers {
		asking.Go(func() { answers[i], errs[i] = ask(ctx, db.servers[s.Name]) })
	}
	asking.Wait()
	var came []T
	for i, s := range servers {
		if errs[i] = onServer(s.Name, errs[i]); errs[i] == nil {
			came = append(came, answers[i])
		}
	}
	return came, errors.Join(errs...)
}

func now(ctx context.Context, s *server) (time.Time, error) { return schema.Now(ctx, s.SQL()) }

// Now returns the latest of the clocks of a rule's servers. A watermark that has passed it has passed every commit so far.
func (db *DB) Now(ctx context.Context, rule *plan.Rule) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	clocks, err := askEach(ctx, db, rule.Servers, false, now)
	if err != nil {
		return time.Time{}, err
	}
	return slices.MaxFunc(clocks, time.Time.Compare), nil
}

// Earliest returns the earliest of the clocks of the servers that answer.
func (db *DB) Earliest(ctx context.Context) (time.Time, error) {
	clocks, err := askEach(ctx, db, db.Servers(), true, now)
	if len(clocks) == 0 {
		return time.Time{}, err
	}
	return slices.MinFunc(clocks, time.Time.Compare), nil
}

// Identify tells these servers from others, by those that answer.
func (db *DB) Identify(ctx context.Context) (schema.Identity, error) {
	each, err := askEach(ctx, db, db.Servers(), true, func(ctx context.Context, s *server) (schema.Identity, error) {
		return schema.Identify(ctx, s.SQL(), "")
	})
	if len(each) == 0 {
		return schema.Identity{}, err
	}
	var all schema.Identity
	for _, identity := range each {
		all = all.Then(identity)
	}
	all.Address = strings.Join(slices.Sorted(slices.Values(plan.Map(db.Servers(), func(s plan.Server) string { return db.servers[s.Name].config.Addr }))), " and ")
	return all, nil
}

// Answers asks whether every server is there, and logs when that has changed.
func (db *DB) Answers(ctx context.Context) bool {
	answers, _ := askEach(ctx, db, db.Servers(), false, func(ctx context.Context, s *server) (bool, error) { return s.Answers(ctx), nil })
	return !slices.Contains(answers, false)
}

// Busy says why a rule's servers should be given no background work now, or returns "", as it does if it cannot tell.
func (db *DB) Busy(ctx context.Context, rule *plan.Rule) string {
	busy, _ := askEach(ctx, db, rule.Servers, true, func(ctx context.Context, s *server) (string, error) {
		var threads int
		err := s.SQL().QueryRowContext(ctx, "SHOW GLOBAL STATUS LIKE 'Threads_running'").Scan(new(string), &threads)
		if threads <= busyThreads+s.queries {
			return "", err
		}
		return fmt.Sprintf("%s is running over %d statements at once", strings.TrimSpace("MySQL "+s.name), busyThreads), err
	})
	return cmp.Or(busy...)
}

// Describe returns the columns of a query on a shard's server, without reading a row.
func (db *DB) Describe(ctx context.Context, shard *plan.Shard, query string) ([]schema.Column, error) {
	return describe(ctx, db.SQL(shard.ID.Server), query, 0)
}

// CheckCondition returns the mistake in an SQL condition on a rule's table, if there is one.
func (db *DB) CheckCondition(ctx context.Context, rule *plan.Rule, where string) (mistake, err error) {
	shard := rule.First()
	if where == "" || shard == nil {
		return nil, nil
	}
	where = shard.Fill(where)
	if _, mistake = sqltext.ParseWhere(where, db.sites[shard.ID.Server].Database); mistake == nil {
		_, err = db.Describe(ctx, shard, "SELECT 1 FROM "+schema.QuoteTable(shard.Definition.Table)+" WHERE ("+where+"\n)")
	}
	if refusal := schema.Refusal(err); refusal != nil {
		return errors.New("MySQL says: " + refusal.Message), nil
	}
	return mistake, err
}
