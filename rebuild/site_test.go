package rebuild

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog"
	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// site is a fixture whose worker follows the binlog. In its SQL and its patterns, @ stands for the name of the fixture's database.
type site struct {
	*fixture
	*Worker
	servers []Server
	stop    func()
}

func newSite(t *testing.T, tables string, rules ...Rule) *site {
	s := &site{fixture: newFixture(t, "DO 0", rules...)}
	for i := range rules {
		rules[i].Recheck, rules[i].Tables = Off, s.pattern(rules[i].Tables)
		for j := range rules[i].DependsOn {
			rules[i].DependsOn[j].Tables = s.pattern(rules[i].DependsOn[j].Tables)
		}
	}
	t.Cleanup(func() {
		databases, err := schema.NamedRows(context.Background(), s.fixture.db.DB, "SELECT schema_name AS name FROM information_schema.schemata WHERE schema_name LIKE ?", s.fixture.db.Name+`\_%`)
		require.NoError(t, err)
		for _, row := range databases {
			_, err := s.fixture.db.DB.Exec("DROP DATABASE " + schema.Quote(row["name"]))
			require.NoError(t, err)
		}
	})
	s.exec(tables)
	s.servers = []Server{s.server("", s.fixture.db.Config.Addr, s.fixture.db.Name)}
	return s
}

func (s *site) pattern(text string) string {
	return strings.ReplaceAll(text, "@", regexp.QuoteMeta(s.fixture.db.Name))
}

func (s *site) exec(statements string) {
	s.Helper()
	s.fixture.db.Exec(s, strings.ReplaceAll(statements, "@", s.fixture.db.Name))
}

func (s *site) server(name, addr, database string) Server {
	config := s.fixture.db.Config.Clone()
	config.Addr, config.DBName = addr, database
	db, err := schema.Open(schema.Impatient(config))
	s.ok(err)
	s.Cleanup(func() { s.ok(db.Close()) })
	return Server{Name: name, DB: db, Database: database, MySQL: config}
}

func readerOptions(p *Plan, db *sql.DB) binlog.Options {
	return binlog.Options{
		Watch:   func(ctx context.Context) (cdc.Watch, error) { return p.Rewatch(ctx, db, []cdc.Table{{}}) },
		Rewatch: func(ctx context.Context, changed []cdc.Table) (cdc.Watch, error) { return p.Rewatch(ctx, db, changed) },
	}
}

// launch starts the worker in place of any before it.
func (s *site) launch() {
	s.Helper()
	if s.stop != nil {
		s.stop()
	}
	p, err := BindServers(s.Context(), s.servers, s.rules)
	s.ok(err)
	log := slog.New(slog.NewTextHandler(&s.log, nil))
	options, servers := map[string]binlog.Options{}, slices.Clone(s.servers)
	for i, server := range servers {
		o := readerOptions(p.On(server.Name), server.DB)
		o.Name, o.MySQL, o.Logger = server.Database, server.MySQL, log
		options[server.Name] = o
		o.Watch, o.Rewatch = func(context.Context) (cdc.Watch, error) { return p.On(server.Name).Watch(), nil }, nil
		servers[i].Replay = func(ctx context.Context, from time.Time, sink cdc.Sink) error {
			return binlog.Replay(ctx, o, cdc.Point{Time: from}, cdc.Point{}, sink)
		}
	}
	w, err := NewWorker(Options{Plan: p, Name: "shop", Servers: servers, Redis: s.rdb, Logger: log, Rewatched: true})
	s.ok(err)
	sources := cdc.Sources{}
	for name, o := range options {
		o.Positions = w.PositionsOf(name)
		sources[name], err = binlog.NewReader(o)
		s.ok(err)
	}
	s.ok(w.Prepare(s.Context()))
	ctx, cancel := context.WithCancel(s.Context())
	done := make(chan error, 1)
	go func() { done <- w.Run(ctx, sources) }()
	stopped := false
	s.Worker, s.stop = w, func() {
		if !stopped {
			stopped = true
			cancel()
			s.ok(<-done)
			s.ok(w.Close())
		}
	}
	s.Cleanup(s.stop)
}

// run is launch, and returns once the first jobs are done.
func (s *site) run() *site {
	s.Helper()
	s.launch()
	s.catchUp()
	return s
}

// catchUp waits until every rule's watermark has passed the present, and no job is pending.
func (s *site) catchUp() {
	s.Helper()
	now, err := schema.Now(s.Context(), s.fixture.db.DB)
	s.ok(err)
	testenv.Eventually(s, "the watermarks pass", func() bool {
		for i := range s.jobs {
			if !s.status(s.Worker, i).Watermark.After(now) {
				return false
			}
		}
		return true
	})
	s.settle(s.Worker)
}

// commit runs statements, and waits for their effect.
func (s *site) commit(statements string) {
	s.Helper()
	s.exec(statements)
	s.catchUp()
}

// cache returns the rule's keys with their values, as "key=value" in order.
func (s *site) cache(pattern string) string {
	var all []string
	var keys []string
	s.ok(keyspace.Scan(s.Context(), s.rdb, pattern, func(page []string) error { keys = append(keys, page...); return nil }))
	for _, key := range keys {
		value := s.get(key)
		switch s.rdb.Type(s.Context(), key).Val() {
		case "set":
			value = strings.Join(slices.Sorted(slices.Values(s.rdb.SMembers(s.Context(), key).Val())), ",")
		case "list":
			value = strings.Join(s.rdb.LRange(s.Context(), key, 0, -1).Val(), ",")
		case "hash":
			value = fmt.Sprint(s.rdb.HGetAll(s.Context(), key).Val())
		}
		all = append(all, key+"="+value)
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(all))), " ")
}

func (s *site) sweeps(rule int) float64 {
	return counted(s.Worker, rule, metrics(s.Worker).Jobs, string(state.Sweep))
}

func (s *site) queries(rule int) float64 { return counted(s.Worker, rule, metrics(s.Worker).Queries) }

// forEach returns a statement for each number from 0 to below n, which stands in place of #.
func forEach(n int, statement string) (all string) {
	for i := range n {
		all += strings.ReplaceAll(statement, "#", fmt.Sprint(i)) + ";"
	}
	return all
}
