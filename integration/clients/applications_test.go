//go:build clients

package clients_test

import (
	"fmt"
	"net/http/httptrace"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/lease"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestSpring(t *testing.T) { runShop(t, spring) }
func TestDjango(t *testing.T) { runShop(t, django) }

func runShop(t *testing.T, f framework) {
	s := startShop(t, f)
	t.Run("doctor gets a value from the loader", s.doctorCallsTheLoader)
	t.Run("200 requests for a missing key make one query", s.stampede)
	t.Run("a slow reader's old value does not land", s.slowReader)
	t.Run("the filter turns away a row that does not exist, until it does", s.filter)
	t.Run("a hot key is rebuilt through the loader with no miss", s.hotKey)
	t.Run("a row changed by plain SQL shows, also through the cache in the process", s.plainSQL)
	s.NeverSwept(t)
}

func (s *shop) doctorCallsTheLoader(t *testing.T) {
	report := s.Run(t, "doctor", "--json").Stdout
	assert.Regexp(t, fmt.Sprintf(`asked for %s, (gave|took) `, fmt.Sprintf(s.key, 1)), report)
}

func (s *shop) misses(t *testing.T) int {
	_, stats, _ := strings.Cut(s.Redis.Info(t.Context(), "stats").Val(), "keyspace_misses:")
	n, err := strconv.Atoi(strings.Fields(stats)[0])
	require.NoError(t, err)
	return n
}

func (s *shop) stampede(t *testing.T) {
	const requests = 200
	queries, misses, open := s.queries(t), s.misses(t), s.closeGate(t)
	var (
		all            sync.WaitGroup
		sent, answered atomic.Int32
	)
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { sent.Add(1) }})
	for range requests {
		all.Go(func() {
			assert.Regexp(t, "^200 .*teapot", s.get(ctx, "/products/%d", 2))
			answered.Add(1)
		})
	}
	// Each request misses once at first, and once more after it has asked for the lock.
	testenv.Eventually(t, "the requests to miss", func() bool { return sent.Load() >= requests && s.held(t) > 0 && s.misses(t) >= misses+2*requests })
	assert.Zero(t, answered.Load())
	assert.Equal(t, 1, s.held(t))
	open()
	all.Wait()
	testenv.Eventually(t, "the query to be counted", func() bool { return s.queries(t) > queries })
	assert.Equal(t, queries+1, s.queries(t))
}

func (s *shop) slowReader(t *testing.T) {
	key, open, read := fmt.Sprintf(s.key, 3), s.closeGate(t), make(chan string, 1)
	go func() { read <- s.product(t, 3) }()
	testenv.Eventually(t, "the reader to have its row", func() bool { return s.held(t) == 1 })
	s.rename(t, 3, "beaker")
	s.CatchUp(t)
	// After the recheck, nothing but the lease is left to stop the old value.
	s.service.AwaitMetric(t, 0, "rebuilder_recheck_keys")
	open()
	assert.Regexp(t, "^200 .*mug", <-read)
	s.Gone(t, key)
	assert.Regexp(t, "^200 .*beaker", s.product(t, 3))
}

func (s *shop) filter(t *testing.T) {
	id := 1000
	testenv.Eventually(t, "a request that takes no lock", func() bool {
		id++
		require.Regexp(t, "^404", s.product(t, id))
		return s.Value(t, lease.Lock(fmt.Sprintf(s.key, id))) == rig.Missing
	})
	s.MySQL.Exec(t, "INSERT INTO products VALUES (?, 'ladle')", id)
	s.CatchUp(t)
	assert.Regexp(t, "^200 .*ladle", s.product(t, id))
}

func (s *shop) hotKey(t *testing.T) {
	assert.Regexp(t, "^200 .*tray", s.product(t, 4))
	channel := "__keyspace@0__:" + fmt.Sprintf(s.key, 4)
	events := s.Redis.Subscribe(t.Context(), channel)
	defer events.Close() //nolint:errcheck // It only listened.
	_, err := events.Receive(t.Context())
	require.NoError(t, err)

	rebuilt := func() float64 { return s.service.Metric(t, "rebuilder_keys_total", `outcome="rebuilt"`) }
	before := rebuilt()
	for _, name := range []string{"salver", "plateau 🙂"} {
		s.rename(t, 4, name)
		testenv.Eventually(t, "the new name", func() bool { return strings.Contains(s.product(t, 4), name[:6]) })
	}
	assert.Contains(t, s.Value(t, fmt.Sprintf(s.key, 4)), "plateau ")
	s.CatchUp(t)
	assert.GreaterOrEqual(t, rebuilt(), before+2)

	require.NoError(t, s.Redis.Publish(t.Context(), channel, "end").Err())
	for event := ""; event != "end"; {
		m, err := events.ReceiveMessage(t.Context())
		require.NoError(t, err)
		event = m.Payload
		assert.Contains(t, []string{"set", "expire", "end"}, event, "the key was missing for a moment")
	}
}

func (s *shop) plainSQL(t *testing.T) {
	local := func() string { return s.get(t.Context(), "/local/products/%d", 5) }
	key := fmt.Sprintf(s.key, 5)
	testenv.Eventually(t, "the process to answer without Redis", func() bool {
		require.NoError(t, s.Redis.Unlink(t.Context(), key).Err())
		require.Regexp(t, "^200 .*jug", local())
		return s.Value(t, key) == rig.Missing
	})
	s.rename(t, 5, "ewer")
	s.CatchUp(t)
	assert.Regexp(t, "^200 .*ewer", s.product(t, 5))
	testenv.Eventually(t, "the message to arrive", func() bool { return strings.Contains(local(), "ewer") })

	s.MySQL.Exec(t, "DELETE FROM products WHERE id = 5")
	s.CatchUp(t)
	assert.Regexp(t, "^404", s.product(t, 5))
	testenv.Eventually(t, "the message to arrive", func() bool { return strings.HasPrefix(local(), "404") })
}
