package topics_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/topics"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// site is a database with two watched tables, a producer for it, and the options of a reader that may only SELECT.
type site struct {
	*testenv.Producer
	db      *testenv.Database
	options topics.Options
}

const siteSchema = "CREATE TABLE items (id INT PRIMARY KEY); CREATE TABLE users (id INT PRIMARY KEY)"

func newSite(t *testing.T, format topics.Format) *site {
	t.Helper()
	t.Parallel()
	return siteOn(t, testenv.MySQL(t), format)
}

func siteOn(t *testing.T, db *testenv.Database, format topics.Format) *site {
	t.Helper()
	name := "u" + strings.ToLower(rand.Text()[:12])
	db.Exec(t, fmt.Sprintf("%s; CREATE USER %s IDENTIFIED BY 'pw'; GRANT SELECT ON %s.* TO %[2]s", siteSchema, name, db.Name))
	s := &site{Producer: testenv.NewProducer(t, testenv.Kafka(t), string(format), db.Name), db: db}
	account := db.Config.Clone()
	account.User, account.Passwd = name, "pw"
	s.options = topics.Options{
		Format: format, Brokers: s.Brokers, Topics: []string{s.Topic("*")}, Name: name, Group: name, MySQL: account, Logger: testenv.Logger(t),
		Watch: func(context.Context) (cdc.Watch, error) {
			return cdc.Watch{s.table("items"): {"id"}, s.table("users"): {"id"}}, nil
		},
	}
	return s
}

func (s *site) table(name string) cdc.Table { return cdc.Table{Database: s.db.Name, Name: name} }

func insert(table string, id int) testenv.Event {
	return testenv.Event{Table: table, After: testenv.Row{"id": id}}
}

// committed returns the group's offset in a topic's first partition, or -1.
func (s *site) committed(t *testing.T, topic string) int64 {
	t.Helper()
	response, err := s.Client.OffsetFetch(t.Context(), &kafka.OffsetFetchRequest{GroupID: s.options.Group, Topics: map[string][]int{topic: {0}}})
	require.NoError(t, err)
	require.NoError(t, response.Error)
	return response.Topics[topic][0].CommittedOffset
}

// recorder is a sink. It writes a row as "items 7", and a sweep as "items ?", or " ?" for all tables.
type recorder struct {
	mu      sync.Mutex
	seen    []string
	reasons []string
	marks   []seenMark
	// withholding says that batches are no longer acknowledged.
	withholding bool
}

// seenMark is a mark, and how many changes had come with it or before.
type seenMark struct {
	cdc.Mark
	changes int
}

func (r *recorder) Apply(_ context.Context, batch cdc.Batch) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range batch.Changes {
		switch c.Op {
		case cdc.OpInsert:
			r.seen = append(r.seen, c.Table.Name+" "+c.After[0].Data)
		default:
			r.seen, r.reasons = append(r.seen, c.Table.Name+" ?"), append(r.reasons, c.Reason)
		}
	}
	if batch.Mark != nil {
		r.marks = append(r.marks, seenMark{*batch.Mark, len(r.seen)})
	}
	if !r.withholding {
		batch.Ack()
	}
	return nil
}

func (r *recorder) withhold() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.withholding = true
}

func (r *recorder) changes() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.seen)
}

func (r *recorder) allReasons() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.reasons, "\n")
}

// await waits for as many changes as are given, and requires just those, in any order.
func (r *recorder) await(t *testing.T, want ...string) {
	t.Helper()
	testenv.Eventually(t, strconv.Itoa(len(want))+" changes", func() bool { return len(r.changes()) >= len(want) })
	assert.ElementsMatch(t, want, r.changes(), r.allReasons())
}

// awaitMark returns the first mark that fits.
func (r *recorder) awaitMark(t *testing.T, what string, fits func(seenMark) bool) (found seenMark) {
	t.Helper()
	testenv.Eventually(t, "a mark "+what, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		at := slices.IndexFunc(r.marks, fits)
		if at >= 0 {
			found = r.marks[at]
		}
		return at >= 0
	})
	return found
}

// catchUp waits for a mark that is later than the present.
func (r *recorder) catchUp(t *testing.T) seenMark {
	t.Helper()
	now := time.Now()
	return r.awaitMark(t, "that passes the present", func(m seenMark) bool { return m.Time.After(now) })
}

// running is a reader at work.
type running struct {
	*recorder
	*topics.Reader
	stop func() error
	done chan struct{}
}

func (s *site) launch(t *testing.T) *running {
	t.Helper()
	reader, err := topics.NewReader(s.options)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	r := &running{recorder: &recorder{}, Reader: reader, done: make(chan struct{})}
	go func() {
		defer close(r.done)
		err = reader.Run(ctx, r.recorder)
	}()
	r.stop = func() error {
		cancel()
		<-r.done
		return err
	}
	t.Cleanup(func() { _ = r.stop() })
	return r
}

func (s *site) start(t *testing.T) *running {
	t.Helper()
	r := s.launch(t)
	testenv.Eventually(t, "the reader is ready", func() bool {
		if r.hasEnded() {
			require.NoError(t, r.stop())
		}
		return r.Ready()
	})
	return r
}

func (r *running) hasEnded() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// failure waits for the reader to end by itself.
func (r *running) failure(t *testing.T) error {
	t.Helper()
	testenv.Eventually(t, "the reader ends", r.hasEnded)
	return r.stop()
}
