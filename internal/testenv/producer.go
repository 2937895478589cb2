package testenv

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/require"
)

// Producer writes messages as Debezium, Canal or Maxwell would. Debezium's go to PREFIX.DATABASE.TABLE, and its DDL to PREFIX.
// The others' all go to PREFIX. A topic is created when it is first written to.
type Producer struct {
	Format, Database string
	Brokers          []string
	Prefix           string
	Client           *kafka.Client

	mu      sync.Mutex
	created map[string]bool
}

// Row is a row's columns, each as the producer writes it.
type Row = map[string]any

// Event is a change. With only After it is an insert, and with only Before a delete. With SQL it is DDL.
type Event struct {
	Table         string
	Before, After Row
	SQL           string
	// Time defaults to now. GTID and File may be empty.
	Time       time.Time
	GTID, File string
	Offset     uint64
	Partition  int
}

// NewProducer returns one of a format, for the tables of a database.
func NewProducer(t testing.TB, k *KafkaTopic, format, database string) *Producer {
	client, done := kafkaClient(k.Brokers)
	t.Cleanup(done)
	return &Producer{Format: format, Database: database, Brokers: k.Brokers, Prefix: k.Topic, Client: client, created: map[string]bool{}}
}

// Topic returns the one that a table's rows go to.
func (p *Producer) Topic(table string) string {
	if p.Format != "debezium" || table == "" {
		return p.Prefix
	}
	return p.Prefix + "." + p.Database + "." + table
}

// Create makes a topic, unless this producer has done so.
func (p *Producer) Create(t testing.TB, topic string, partitions int, settings ...kafka.ConfigEntry) {
	t.Helper()
	require.NoError(t, p.create(t.Context(), topic, partitions, settings...))
}

func (p *Producer) create(ctx context.Context, topic string, partitions int, settings ...kafka.ConfigEntry) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.created[topic] {
		return nil
	}
	response, err := p.Client.CreateTopics(ctx, &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{
		{Topic: topic, NumPartitions: partitions, ReplicationFactor: -1, ConfigEntries: settings},
	}})
	if err == nil {
		err = response.Errors[topic]
	}
	p.created[topic] = err == nil
	return err
}

// Delete removes a topic.
func (p *Producer) Delete(t testing.TB, topic string) {
	t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	response, err := p.Client.DeleteTopics(t.Context(), &kafka.DeleteTopicsRequest{Topics: []string{topic}})
	require.NoError(t, err)
	require.NoError(t, response.Errors[topic])
	delete(p.created, topic)
}

// Send writes events, each as a message of its own.
func (p *Producer) Send(t testing.TB, events ...Event) {
	t.Helper()
	for _, e := range events {
		require.NoError(t, p.send(t.Context(), e))
	}
}

func (p *Producer) send(ctx context.Context, e Event) error {
	topic := p.Topic(e.Table)
	if e.SQL != "" {
		topic = p.Prefix
	}
	return p.write(ctx, topic, e.Partition, p.Message(e))
}

// Write writes any values to a partition. An empty one is a tombstone.
func (p *Producer) Write(t testing.TB, topic string, partition int, values ...string) {
	t.Helper()
	require.NoError(t, p.write(t.Context(), topic, partition, values...))
}

// write waits for a new partition to have a leader.
func (p *Producer) write(ctx context.Context, topic string, partition int, values ...string) error {
	err := p.create(ctx, topic, 1)
	for began := time.Now(); err == nil; time.Sleep(20 * time.Millisecond) {
		records := make([]kafka.Record, len(values))
		for i, value := range values {
			if records[i].Key = kafka.NewBytes([]byte("key")); value != "" {
				records[i].Value = kafka.NewBytes([]byte(value))
			}
		}
		response, err := p.Client.Produce(ctx, &kafka.ProduceRequest{
			Topic: topic, Partition: partition, RequiredAcks: kafka.RequireAll, Records: kafka.NewRecordReader(records...),
		})
		if err == nil {
			err = response.Error
		}
		if err == nil || ctx.Err() != nil || time.Since(began) > deadline {
			return err
		}
	}
	return err
}

// Beat sends a change of a table five times a second, until stop is called or the test ends.
func (p *Producer) Beat(t testing.TB, table string) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var beating sync.WaitGroup
	beating.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			if err := p.send(ctx, Event{Table: table, Before: Row{"id": 1}, After: Row{"id": 1}}); err != nil && ctx.Err() == nil {
				t.Errorf("send a heartbeat: %v", err)
			}
		}
	})
	stop = func() {
		cancel()
		beating.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// Message returns the JSON of an event.
func (p *Producer) Message(e Event) string {
	e.Time = cmp.Or(e.Time, time.Now())
	kind := 1 // of insert, update, delete and DDL
	switch {
	case e.SQL != "":
		kind = 3
	case e.After == nil:
		kind = 2
	case e.Before == nil:
		kind = 0
	}
	fields := map[string]func(Event, int) Row{"debezium": p.debezium, "canal": p.canal, "maxwell": p.maxwell}[p.Format](e, kind)
	text, _ := json.Marshal(fields) // A test's rows hold only what can be written.
	return string(text)
}

func (p *Producer) debezium(e Event, kind int) Row {
	source := Row{"db": p.Database, "table": e.Table, "ts_ms": e.Time.UnixMilli(), "snapshot": "false", "file": e.File, "pos": e.Offset, "gtid": e.GTID}
	if e.SQL != "" {
		return Row{"source": source, "databaseName": p.Database, "ddl": e.SQL}
	}
	return Row{"source": source, "before": e.Before, "after": e.After, "op": []string{"c", "u", "d"}[kind], "ts_ms": time.Now().UnixMilli()}
}

func (p *Producer) canal(e Event, kind int) Row {
	m := Row{
		"database": p.Database, "table": e.Table, "type": []string{"INSERT", "UPDATE", "DELETE", "ALTER"}[kind],
		"isDdl": e.SQL != "", "sql": e.SQL, "es": e.Time.Unix() * 1000, "gtid": e.GTID, "data": nil, "old": nil,
	}
	data, old := dataAndOld(e)
	for name, row := range map[string]Row{"data": data, "old": old} {
		for column, value := range row {
			if value != nil {
				row[column] = fmt.Sprint(value)
			}
			m[name] = []Row{row}
		}
	}
	return m
}

func (p *Producer) maxwell(e Event, kind int) Row {
	m := Row{"database": p.Database, "table": e.Table, "type": []string{"insert", "update", "delete", "table-alter"}[kind], "ts": e.Time.Unix(), "sql": e.SQL, "gtid": e.GTID}
	if m["data"], m["old"] = dataAndOld(e); e.File != "" {
		m["position"] = fmt.Sprintf("%s:%d", e.File, e.Offset)
	}
	return m
}

// dataAndOld returns the row, and the old values of the columns that an update changes.
func dataAndOld(e Event) (data, old Row) {
	if e.After == nil {
		return maps.Clone(e.Before), nil
	}
	old = maps.Clone(e.Before)
	for _, column := range slices.Collect(maps.Keys(old)) {
		if old[column] == e.After[column] {
			delete(old, column)
		}
	}
	return maps.Clone(e.After), old
}
