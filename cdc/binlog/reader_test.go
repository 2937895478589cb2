package binlog_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func sharedShop(t *testing.T) *shop {
	t.Parallel()
	return newShop(t, testenv.MySQL(t))
}

func privateShop(t *testing.T) *shop {
	t.Parallel()
	return newShop(t, testenv.StartMySQL(t, testenv.MySQLOptions{}).Database(t))
}

func TestFirstStartPassesOnLaterChangesToWatchedTables(t *testing.T) {
	s := sharedShop(t)
	s.insert(t, 1)
	registry := prometheus.NewRegistry()
	s.options.Metrics = registry
	r := s.start(t)
	require.NotEmpty(t, s.store.String(), "the first position is saved before the reader is ready")

	before := s.now(t)
	s.Exec(t, "INSERT INTO other VALUES (7); INSERT INTO items (id) VALUES (2); UPDATE items SET v = 5 WHERE id = 1; DELETE FROM items WHERE id = 2")
	s.catchUp(t, r)

	require.Equal(t, []int{2, 1, 2}, r.ids())
	update := r.changes(cdc.OpUpdate)[0]
	assert.Equal(t, s.items(), update.Table)
	assert.Equal(t, "5", update.After[update.Index("v")].Data)
	assert.Equal(t, r.Status().Server, update.Origin.Server)
	assert.True(t, update.Origin.Exact)
	assert.WithinRange(t, update.Origin.Time, before.Truncate(time.Second), s.now(t))
	var name, kind string
	var ignored any
	require.NoError(t, s.DB.QueryRow(fmt.Sprintf("SHOW BINLOG EVENTS IN '%s' FROM %d LIMIT 1", update.Origin.File, update.Origin.Offset)).
		Scan(&name, &ignored, &kind, &ignored, &ignored, &ignored))
	assert.Contains(t, kind, "Gtid", "the origin is where the transaction begins")

	text, err := testutil.CollectAndFormat(registry, 4, "rebuilder_reader_changes_total", "rebuilder_reader_reading")
	require.NoError(t, err)
	assert.Contains(t, string(text), `rebuilder_reader_changes_total{kind="row"} 3`)
	assert.Contains(t, string(text), "rebuilder_reader_reading 1")
	_, err = binlog.NewReader(s.options)
	assert.NoError(t, err, "a second reader can share the registry")
}

func TestRestartGoesOnWhereTheDrainStoppedAndMarksChain(t *testing.T) {
	s := sharedShop(t)
	first := s.start(t)
	s.insert(t, 1)
	s.catchUp(t, first)
	require.NoError(t, first.stop())
	assert.False(t, first.Ready())

	s.insert(t, 2, 3)
	second := s.start(t)
	s.catchUp(t, second)
	assert.Equal(t, []int{2, 3}, second.ids())
	assert.Empty(t, second.gaps())

	marks := append(first.marks(), second.marks()...)
	assert.Equal(t, marks[0].Time, marks[0].Since)
	for i, m := range marks[1:] {
		assert.True(t, m.Since.Equal(marks[i].Time), "mark %d follows the one before", i+1)
		assert.Equal(t, 1, m.Partitions)
		assert.Contains(t, m.Watch, s.items())
	}
}

func TestPositionWaitsForAcknowledgementsAndTheDrainForLateOnes(t *testing.T) {
	s := sharedShop(t)
	r := s.start(t)
	r.withhold.Store(true)
	s.insert(t, 1)
	r.awaitID(t, 1)
	r.withhold.Store(false)
	r.awaitMark(t, s.now(t).Add(1500*time.Millisecond)) // past the next save
	crashed := s.store.String()

	stopped := make(chan error)
	go func() { stopped <- r.stop() }()
	time.AfterFunc(200*time.Millisecond, func() {
		for _, b := range r.all() {
			b.Ack()
		}
	})
	require.NoError(t, <-stopped)
	for _, c := range []struct {
		position string
		want     []int
	}{{s.store.String(), nil}, {crashed, []int{1}}} {
		s.store.set(c.position)
		again := s.start(t)
		s.catchUp(t, again)
		assert.Equal(t, c.want, again.ids())
		require.NoError(t, again.stop())
	}
}

func TestPositionAdvancesWhileOnlyUnwatchedTablesChange(t *testing.T) {
	s := sharedShop(t)
	r := s.start(t)
	before := r.Status().Position
	s.Exec(t, "INSERT INTO other VALUES (1)")
	testenv.Eventually(t, "a later position", func() bool { return r.Status().Position != before })
}

func TestFailingSaveHoldsBackReadinessButNotChanges(t *testing.T) {
	s := sharedShop(t)
	s.store.down.Store(true)
	r := launch(t, s.options, &recorder{})
	testenv.Eventually(t, "reading", func() bool { return r.Status().Reading })
	s.insert(t, 1)
	r.awaitID(t, 1)
	testenv.Eventually(t, "a warning", func() bool { return s.log.count("the store is down") == 1 })
	assert.False(t, r.Ready())

	s.store.down.Store(false)
	testenv.Eventually(t, "ready", r.Ready)
	assert.Equal(t, 1, s.log.count("the store is down"))
}

func TestSinkErrorEndsTheRun(t *testing.T) {
	s := sharedShop(t)
	reader, err := binlog.NewReader(s.options)
	require.NoError(t, err)
	failure := errors.New("no")
	require.ErrorIs(t, reader.Run(t.Context(), cdc.SinkFunc(func(context.Context, cdc.Batch) error { return failure })), failure)
}

func TestPositionOfANewerFormatIsRefusedAndAnUnreadableOneIsAGap(t *testing.T) {
	s := sharedShop(t)
	s.store.set(`{"version":2,"server":{}}`)
	reader, err := binlog.NewReader(s.options)
	require.NoError(t, err)
	require.ErrorContains(t, reader.Run(t.Context(), &recorder{}), "upgrade this reader")
	require.JSONEq(t, `{"version":2,"server":{}}`, s.store.String())

	s.store.set("\x00junk")
	r := s.start(t)
	s.catchUp(t, r)
	require.Len(t, r.gaps(), 1)
	assert.Contains(t, r.gaps()[0].Reason, "cannot be read")
	testenv.Eventually(t, "a new position", r.Ready)
}

func TestPositionFromAnUnrelatedServerIsAGap(t *testing.T) {
	s := sharedShop(t)
	s.store.set(`{"version":1,"server":"3e11fa47-71ca-11e1-9e33-c80aa9429562","file":"binlog.000001","offset":157,
		"gtids":"3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5","mark":"2026-01-02T03:04:05Z"}`)
	r := s.start(t)
	s.insert(t, 1)
	s.catchUp(t, r)
	require.Len(t, r.gaps(), 1)
	assert.Equal(t, cdc.Table{}, r.gaps()[0].Table)
	schema := r.gaps()[0]
	schema.Op = cdc.OpSchema
	assert.Equal(t, append(r.gaps(), schema), r.all()[0].Changes[:2], "the gap comes before any mark, and may hide DDL")
	assert.Equal(t, time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), r.marks()[0].Since)
	assert.Equal(t, []int{1}, r.ids())
	assert.Equal(t, 1, s.log.count("lost_after=binlog.000001:157"))
}

func TestWatchIsAskedAgainOnceDDLIsReadable(t *testing.T) {
	s := sharedShop(t)
	var failures atomic.Int32
	failures.Store(1)
	s.options.Watch = func(ctx context.Context) (cdc.Watch, error) {
		watch := cdc.Watch{s.items(): {"id"}}
		if _, err := s.DB.ExecContext(ctx, "SELECT extra FROM items"); err != nil {
			return watch, nil
		}
		if failures.Add(-1) == 0 {
			return nil, errors.New("not now")
		}
		watch.Add(cdc.Table{Database: s.Name, Name: "other"})
		return watch, nil
	}
	r := s.start(t)
	s.Exec(t, "ALTER TABLE items ADD extra INT; INSERT INTO other VALUES (7)")
	r.awaitID(t, 7)
	require.NotEmpty(t, r.changes(cdc.OpSchema))
}

func TestFollowReadsBesideAReader(t *testing.T) {
	s := sharedShop(t)
	s.start(t)
	ctx, cancel := context.WithCancel(t.Context())
	sink, done := &recorder{}, make(chan error)
	s.insert(t, 1)
	go func() { done <- binlog.Follow(ctx, s.options, sink) }()
	sink.awaitMark(t, time.Time{})
	s.insert(t, 2)
	sink.awaitID(t, 2)
	cancel()
	require.NoError(t, <-done)
	assert.Equal(t, []int{2}, sink.ids())
}

func TestSetupErrorsSayTheFix(t *testing.T) {
	s := sharedShop(t)
	for fix, grants := range map[string]string{
		"GRANT REPLICATION SLAVE":  "SELECT, REPLICATION CLIENT ON *.*",
		"GRANT REPLICATION CLIENT": "SELECT, REPLICATION SLAVE ON *.*",
		"check the user":           "SELECT ON *.*",
	} {
		o := s.options
		o.MySQL = newUser(t, s.Database, fmt.Sprint(s.Name, len(fix)), grants)
		if strings.HasPrefix(fix, "check") {
			o.MySQL.Passwd = "hunter2"
		}
		reader, err := binlog.NewReader(o)
		require.NoError(t, err)
		err = reader.Run(t.Context(), &recorder{})
		require.ErrorContains(t, err, fix)
		assert.NotContains(t, err.Error(), o.MySQL.Passwd)
		_, err = binlog.Inspect(t.Context(), o)
		require.ErrorContains(t, err, fix)
	}
}
