package kafka_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// It is not parallel, so that every new goroutine is its own.
func TestAChangeArrivesAsSentAndNothingIsLeftRunning(t *testing.T) {
	r := newRig(t, 2)
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	sent := cdc.Change{
		Op: cdc.OpUpdate, Table: products, Columns: []string{"id", "photo", "note"}, PrimaryKey: []string{"id"}, Changed: []string{"photo"},
		Before: []cdc.Value{{Kind: cdc.Number, Data: "18446744073709551615"}, {Kind: cdc.Null}, {}},
		After:  []cdc.Value{{Kind: cdc.Number, Data: "18446744073709551615"}, {Kind: cdc.Binary, Data: "\x00\xff"}, {}},
		Origin: cdc.Origin{Server: "a", File: "binlog.000002", Offset: 5 << 30, GTID: "a:7", Time: second(1)},
	}
	r.publish(nil, sent)
	s := &sink{}
	w := r.consume(s)
	testenv.Eventually(t, "the change", func() bool { return metric(t, w.registry, "consumed_changes_total") == 1 })
	assert.Equal(t, []cdc.Change{sent}, s.changes())

	assert.False(t, w.Ready(), "no mark has been applied")
	r.publish(mark(second(0), second(1)))
	testenv.Eventually(t, "readiness", w.Ready)
	assert.Len(t, s.marks(), 2)

	require.NoError(t, w.stop())
	assert.False(t, w.Ready())
	require.NoError(t, r.publisher.Close())
	assert.Empty(t, r.inspect().Members)
	assert.Zero(t, r.backlog())
}

func TestOnlyTheUnbrokenAcknowledgedRunIsCommitted(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	first := &sink{withhold: true}
	w := r.consume(first)
	for id := range 3 {
		r.publish(nil, insert(id))
		await(t, id, id+1, first)
	}
	first.batches()[0].Ack()
	first.batches()[2].Ack()
	testenv.Eventually(t, "the first commit", func() bool { return r.backlog() < 3 })
	require.NoError(t, w.stop())
	assert.EqualValues(t, 2, r.backlog())

	next := &sink{}
	r.consume(next)
	await(t, 2, 3, next)
	assert.Equal(t, []int{1, 2}, next.ids())
	assert.Empty(t, next.changes(cdc.OpUnknown))
}

func TestShutdownDrainsABatchUnderWay(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.publish(nil, insert(0))
	entered, stopped := make(chan struct{}), make(chan struct{})
	w := r.consume(cdc.SinkFunc(func(ctx context.Context, batch cdc.Batch) error {
		close(entered)
		<-stopped
		time.AfterFunc(100*time.Millisecond, func() {
			if ctx.Err() == nil {
				batch.Ack()
			}
		})
		return nil
	}))
	<-entered
	w.cancel()
	close(stopped)
	require.NoError(t, w.wait())
	assert.Zero(t, r.backlog())
}

func TestAStuckSinkShowsInTheBacklogAndDoesNotHoldUpShutdown(t *testing.T) {
	t.Parallel()
	r := newRig(t, 20)
	var inside atomic.Int32
	w := r.consume(cdc.SinkFunc(func(ctx context.Context, _ cdc.Batch) error {
		inside.Add(1)
		<-ctx.Done()
		return ctx.Err()
	}))
	for _, total := range []int{500, 1000} {
		r.publish(nil, inserts(total-500, total)...)
		testenv.Eventually(t, "the backlog", func() bool {
			return metric(t, w.registry, "backlog_messages") == float64(total) && inside.Load() >= 12
		})
	}
	assert.EqualValues(t, 12, inside.Load(), "batches in memory at once")
	require.NoError(t, w.stop())
	assert.EqualValues(t, 1000, r.backlog())
}

func TestASinksErrorEndsTheRun(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	r.publish(nil, inserts(0, 10)...)
	failure := errors.New("the sink failed")
	w := r.consume(cdc.SinkFunc(func(context.Context, cdc.Batch) error { return failure }))
	require.ErrorIs(t, w.wait(), failure)
	assert.EqualValues(t, 10, r.backlog())
}

func TestOnlyAPartitionsLaterMarksAreRoutine(t *testing.T) {
	t.Parallel()
	r, s := newRig(t, 2), &sink{}
	r.publish(mark(second(0), second(1)))
	r.publish(mark(second(2), second(3))) // A range is missing, so the two stay apart.
	r.consume(s)
	testenv.Eventually(t, "the marks", func() bool { return len(s.batches()) == 4 })
	for _, batch := range s.batches() {
		assert.Equal(t, batch.Mark.Time.Equal(second(3)), batch.Routine)
	}
}

func TestMarksMergeOnlyWhereNothingIsHidden(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	wider := mark(second(7), second(8))
	wider.Watch.Add(products, "sku")
	for id, m := range []*cdc.Mark{
		mark(second(0), second(1)), mark(second(1), second(2)), mark(second(1), second(3)),
		mark(second(5), second(6)), // a range is missing
		mark(second(4), second(5)), // the clock goes back
		mark(second(5), second(7)),
		wider,
	} {
		r.publish(m, insert(id))
	}
	s := &sink{}
	r.consume(s)
	await(t, 0, 7, s)
	testenv.Eventually(t, "the last mark", func() bool { return len(s.marks()[0]) >= 4 })
	want := []cdc.Mark{*mark(second(0), second(3)), *mark(second(5), second(6)), *mark(second(4), second(7)), *wider}
	assert.Equal(t, want, s.marks()[0])
	assert.Equal(t, between(0, 7), s.ids())
}

const insertOfFormat1 = `{"op":"c","before":null,"after":{"id":1},"source":{"db":"shop","table":"products"},"ts_ms":1,"columns":["id"],"pk":["id"]}`

func TestEveryCompressionIsRead(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.createTopic(r.options.Topic, 1)
	for _, compression := range []kafkago.Compression{0, kafkago.Gzip, kafkago.Snappy, kafkago.Lz4, kafkago.Zstd} {
		r.write(r.options.Topic, compression, ours("1", "", insertOfFormat1))
	}
	assert.Equal(t, slices.Repeat([]cdc.Change{insert(1)}, 5), r.stored().changes())
}

func TestUndecodableMessagesAreSetAsideAndBlockNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	topic, dead := r.options.Topic, r.options.Topic+".dead"
	r.createTopic(dead, 1, "max.message.bytes", "2000")
	r.publish(nil, insert(0))
	r.write(topic, 0, raw{key: "k", value: "someone else's secret", headers: map[string]string{"trace": "7"}})
	r.write(topic, 0, ours("1", `["shop","products",5]`, `{"op":"u","secret`))
	r.write(topic, 0, ours("one", "", insertOfFormat1))
	r.write(topic, 0, ours("1", `["shop","brands",5]`, strings.Repeat("secret", 1000)))
	r.publish(nil, insert(2))

	s := &sink{}
	w := r.consume(s)
	await(t, 2, 3, s)
	var tables []cdc.Table
	for _, c := range s.changes(cdc.OpUnknown) {
		tables = append(tables, c.Table)
		assert.NotContains(t, c.Reason, "secret")
	}
	assert.Equal(t, []cdc.Table{products, {}, {Database: "shop", Name: "brands"}}, tables)
	assert.EqualValues(t, 4, metric(t, w.registry, "dead_letters_total"))
	assert.NotContains(t, r.logs.String(), "secret")
	testenv.Eventually(t, "the commit", func() bool { return r.backlog() == 0 })

	letters := r.read(dead)
	require.Len(t, letters, 4)
	assert.Equal(t, raw{"k", "someone else's secret", map[string]string{
		"trace": "7", "rebuilder-reason": "it has no header rebuilder-format", "rebuilder-origin": topic + ":0:1",
	}}, letters[0])
	assert.Equal(t, raw{`["shop","brands",5]`, "", map[string]string{
		"rebuilder-format": "1", "rebuilder-cut": "true",
		"rebuilder-reason": "the body is not JSON in rebuilder's envelope", "rebuilder-origin": topic + ":0:4",
	}}, letters[3])
}

func TestANewerFormatStopsTheWorkerAndIsNotCommitted(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.publish(nil, insert(0))
	r.write(r.options.Topic, 0, ours("2", "", insertOfFormat1))
	r.publish(nil, insert(2))

	s := &sink{}
	err := r.consume(s).wait()
	require.ErrorContains(t, err, "offset 1 of partition 0")
	require.ErrorContains(t, err, "it has format 2, and this release reads only format 1: upgrade")
	assert.Equal(t, []int{0}, s.ids())
	assert.EqualValues(t, 2, r.backlog())
	assert.Zero(t, r.inspect().DeadLetters.Messages())
}

func TestACommittedOffsetIsReadByItsNote(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.publish(nil, inserts(0, 3)...)
	start := func(group, note string) (*sink, *worker) {
		o := r.options
		o.Group = o.Topic + group
		testenv.Eventually(t, "the offset to be set", func() bool {
			response, err := r.client.OffsetCommit(patient(t), &kafkago.OffsetCommitRequest{
				GroupID: o.Group, GenerationID: -1, Topics: map[string][]kafkago.OffsetCommit{o.Topic: {{Offset: 2, Metadata: note}}},
			})
			return err == nil && response.Topics[o.Topic][0].Error == nil
		})
		s := &sink{}
		return s, consume(t, o, s)
	}

	s, _ := start("-set-by-a-tool", "")
	await(t, 2, 3, s)
	assert.Equal(t, inserts(2, 3), s.changes())

	s, _ = start("-of-another-topic", "rebuilder:1:1700000000000")
	await(t, 0, 3, s)
	assert.Equal(t, cdc.OpUnknown, s.changes()[0].Op)

	_, w := start("-newer", "rebuilder:2:")
	require.ErrorContains(t, w.wait(), "it has format 2")
}
