//go:build long

package topics_test

import (
	"context"
	"database/sql"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog"
	"github.com/rebuilder/rebuilder/cdc/topics"
	"github.com/rebuilder/rebuilder/internal/localserver"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/testenv"
	"github.com/rebuilder/rebuilder/rebuild"
)

// realSite is a MySQL with a real producer, whose changes are read both from its topics and from the binlog.
type realSite struct {
	t      *testing.T
	root   *mysql.Config
	db     *sql.DB
	reader *topics.Reader
	worker *rebuild.Worker

	fromBinlog, fromTopics realSink
}

// realSink gathers changes, and the last proven mark.
type realSink struct {
	mu      sync.Mutex
	changes []cdc.Change
	proven  time.Time
}

func (s *realSink) Apply(_ context.Context, batch cdc.Batch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changes = append(s.changes, batch.Changes...)
	if m := batch.Mark; m != nil && !m.Unproven && len(m.Doubts) == 0 {
		s.proven = m.Time
	}
	batch.Ack()
	return nil
}

// take returns the changes so far, once a proven mark has passed a time.
func (s *realSink) take(t *testing.T, after time.Time) (changes []cdc.Change) {
	t.Helper()
	testenv.Eventually(t, "a proven mark", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		changes, s.changes = append(changes, s.changes...), nil
		return s.proven.After(after)
	})
	return changes
}

func newRealSite(t *testing.T, setup realSetup, tables string, rules []rebuild.Rule) *realSite {
	server, err := localserver.StartProducerMySQL(t.Context(), "--default-time-zone=+00:00", "--sql-mode=")
	require.NoError(t, err)
	t.Cleanup(server.Close)
	s := &realSite{t: t, root: mysql.NewConfig()}
	s.root.Addr, s.root.Net, s.root.User = server.Addr(), "tcp", "root"
	s.db = s.open(s.root, "")
	s.exec("CREATE DATABASE zoo; CREATE USER reader IDENTIFIED BY 'reader'; GRANT SELECT ON zoo.* TO reader")
	s.db = s.open(s.root, "zoo")
	s.exec("CREATE TABLE beat (id INT PRIMARY KEY, n INT); INSERT INTO beat VALUES (1, 0)")

	kafka := testenv.Kafka(t)
	producer, err := localserver.StartProducer(t.Context(), string(setup.format), localserver.ProducerOptions{
		MySQL: server.Addr(), Databases: []string{"zoo"}, Brokers: kafka.Brokers, Topic: kafka.Topic, Settings: setup.settings, TimeZone: setup.zone,
	})
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(producer.Log())
		}
		producer.Close()
	})
	s.exec(tables)
	s.background(func(ctx context.Context) error {
		return outage.Every(ctx, 200*time.Millisecond, func() error { _, err := s.db.Exec("UPDATE beat SET n = n + 1"); return err })
	})
	s.read(setup.format, kafka, rules)
	s.step("DO 1")
	return s
}

func (s *realSite) open(config *mysql.Config, database string) *sql.DB {
	config = config.Clone()
	config.DBName, config.MultiStatements = database, true
	connector, err := mysql.NewConnector(config)
	require.NoError(s.t, err)
	db := sql.OpenDB(connector)
	s.t.Cleanup(func() { _ = db.Close() })
	return db
}

func (s *realSite) exec(statements string) {
	s.t.Helper()
	_, err := s.db.Exec(statements)
	require.NoError(s.t, err, "%.200s", statements)
}

func (s *realSite) background(run func(context.Context) error) {
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(s.t.Context()); s.t.Context().Err() == nil {
			s.t.Errorf("ended early: %v", err)
		}
	})
	s.t.Cleanup(running.Wait)
}

// read starts both sources. All but the binlog's reader have an account with only SELECT.
func (s *realSite) read(format topics.Format, kafka *testenv.KafkaTopic, rules []rebuild.Rule) {
	account, logger := s.root.Clone(), slog.New(slog.NewTextHandler(s.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	account.User, account.Passwd, account.DBName = "reader", "reader", "zoo"
	plan, err := rebuild.Compile(s.t.Context(), s.open(account, "zoo"), "zoo", rules)
	require.NoError(s.t, err)
	s.worker, err = rebuild.NewWorker(rebuild.Options{Plan: plan, Name: "real", MySQL: account, Redis: testenv.Redis(s.t).Client, Logger: logger})
	require.NoError(s.t, err)
	s.t.Cleanup(func() { assert.NoError(s.t, s.worker.Close()) })

	watch := func(ctx context.Context) (cdc.Watch, error) { return plan.Watch(), ctx.Err() }
	topic := kafka.Topic
	if format == topics.Debezium {
		topic += ".zoo.*"
	}
	s.reader, err = topics.NewReader(topics.Options{
		Format: format, Brokers: kafka.Brokers, Topics: []string{topic}, Heartbeat: cdc.Table{Database: "zoo", Name: "beat"},
		Name: "real", Group: kafka.Topic, MySQL: account, Watch: watch, Logger: logger,
	})
	require.NoError(s.t, err)
	s.background(func(ctx context.Context) error { return s.reader.Run(ctx, &s.fromTopics) })
	s.background(func(ctx context.Context) error {
		return binlog.Follow(ctx, binlog.Options{MySQL: s.root, Watch: watch, Logger: logger}, &s.fromBinlog)
	})
}

// step runs statements, and returns what each source has delivered when its marks have passed them.
func (s *realSite) step(statements string) (fromBinlog, fromTopics []cdc.Change) {
	s.t.Helper()
	s.exec(statements)
	now, err := schema.Now(s.t.Context(), s.db)
	require.NoError(s.t, err)
	return s.fromBinlog.take(s.t, now), s.fromTopics.take(s.t, now)
}

// trace returns the effect of changes on each rule, by its name.
func (s *realSite) trace(changes []cdc.Change) map[string]rebuild.Effect {
	effects, err := s.worker.Trace(s.t.Context(), changes)
	require.NoError(s.t, err)
	byRule := map[string]rebuild.Effect{}
	for _, e := range effects {
		byRule[e.Rule] = e
	}
	return byRule
}
