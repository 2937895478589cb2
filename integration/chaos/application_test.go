//go:build !byaddress

package chaos_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cache"
	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

const (
	// A writer makes a few writes in a row and then pauses, since rebuilder's cost is mostly for each batch.
	writesInARow, stepPause = 2, 200 * time.Millisecond
	// Each write keeps some rows busy with so many commits.
	busyCommits, hurriedCommits = 6, 28
)

// application writes to MySQL and reads through Redis. It never invalidates, and it shrugs off errors.
type application struct {
	redis redis.UniversalClient
	shop  shop
	// kinds are the keys that it fills under leases.
	kinds []keyKind
	// filtered asks the bloom filter first, and unfiltered does not.
	filtered, unfiltered *cache.Cache[string]
	// loader carries the calls to its endpoint.
	loader *testenv.Proxy
	// first is where the window of ids begins. steps numbers the values, and writes counts those that succeeded.
	first, steps, writes atomic.Int64
	// hurried has each write make more commits.
	hurried atomic.Bool
	// lagging leaves out most writes, so that a slow machine can catch up.
	lagging atomic.Bool

	// working is read-locked by each step.
	working sync.RWMutex
	held    bool
}

// startApplication returns an application that is on hold.
func startApplication(t *testing.T, name string, shop shop, rdb redis.UniversalClient, seed uint64) *application {
	a := &application{redis: rdb, shop: shop, kinds: append(leasedKinds(), shop.kinds()...)}
	client, err := cache.NewClient(cache.Options{Redis: rdb, Name: name, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	values := cache.Values[string]{Codec: cache.Verbatim{}, TTL: cache.Off, NotFoundTTL: 24 * time.Hour}
	a.unfiltered, err = cache.New(client, values)
	require.NoError(t, err)
	values.Rule = cache.Rule{Name: "leased", Bloom: true}
	a.filtered, err = cache.New(client, values)
	require.NoError(t, err)
	a.serve(t, client)

	a.hold()
	var running sync.WaitGroup
	for i, step := range []func(context.Context, *rand.Rand){a.write, a.write, a.readLeased, a.readLeased, a.readPlainly} {
		running.Go(func() {
			for random := rand.New(rand.NewPCG(seed, uint64(i))); t.Context().Err() == nil; time.Sleep(stepPause) {
				a.working.RLock()
				step(t.Context(), random)
				a.working.RUnlock()
			}
		})
	}
	t.Cleanup(func() {
		a.release()
		running.Wait()
		client.Close()
	})
	return a
}

// serve starts the endpoint, which answers also while the application is on hold.
func (a *application) serve(t *testing.T, client *cache.Client) {
	var served []cache.Served
	for rule, rows := range map[string]string{"served": servedRows, "java": javaRows} {
		c, err := cache.New(client, cache.Values[string]{Codec: cache.Verbatim{}, Rule: cache.Rule{Name: rule}})
		require.NoError(t, err)
		served = append(served, c.Serve(func(ctx context.Context, dirty []cache.DirtyKey) (map[string]string, error) {
			defer time.Sleep(rand.N(100 * time.Millisecond)) // A change may now come between the SELECT and the answer.
			var keys []string
			for _, k := range dirty {
				keys = append(keys, k.Key)
			}
			return a.load(ctx, rows, keys)
		}))
	}
	endpoint, err := cache.NewEndpoint(rig.Password, served...)
	require.NoError(t, err)
	server := httptest.NewServer(endpoint)
	t.Cleanup(server.Close)
	a.loader = testenv.NewProxy(t, server.Listener.Addr().String())
}

// hold waits for the steps under way, and lets no more begin until release.
func (a *application) hold() {
	if !a.held {
		a.working.Lock()
		a.held = true
	}
}

func (a *application) release() {
	if a.held {
		a.held = false
		a.working.Unlock()
	}
}

// advance waits for n more writes.
func (a *application) advance(t *testing.T, n int64) {
	t.Helper()
	a.release()
	target := a.writes.Load() + n
	testenv.Eventually(t, "the application to commit", func() bool { return a.writes.Load() >= target })
}

// write has no timeout: a statement that was given up on could still commit during a comparison.
func (a *application) write(ctx context.Context, random *rand.Rand) {
	w := writer{random, &a.first, &a.steps, busyCommits}
	switch lagging := a.lagging.Load(); {
	case lagging && random.IntN(10) > 0:
		return
	case !lagging && a.hurried.Load():
		w.busy = hurriedCommits
	}
	for range writesInARow {
		if a.shop.write(ctx, w) == nil {
			a.writes.Add(1)
		}
	}
}

// someKeys makes keys from ids in the window, and from a few just past it, which will soon have a row.
func (a *application) someKeys(random *rand.Rand, key func(id int) string) []string {
	keys := make([]string, 100)
	for i := range keys {
		keys[i] = key(int(a.first.Load()) + random.IntN(window+20))
	}
	return keys
}

func prefixed(prefix string) func(int) string {
	return func(id int) string { return fmt.Sprint(prefix, id) }
}

// keyKind has the query for some keys and their values, and makes such a key from an id.
type keyKind struct {
	rows string
	key  func(id int) string
}

func leasedKinds() []keyKind {
	return []keyKind{
		{leasedRows, prefixed("leased:")},
		{hotRows, prefixed("hot:")},
		{cachedRows, prefixed("cached:")},
		{servedRows, prefixed("served:")},
		{pageRows, func(id int) string { return fmt.Sprintf("page:%d:%d", id/groupSize, id%2) }},
		{cardRows, cardKey},
		{hashedRows, hashedKey},
		{totalRows, func(int) string { return "total" }},
	}
}

func (a *application) readLeased(ctx context.Context, random *rand.Rand) {
	kind, dawdle := a.kinds[random.IntN(len(a.kinds))], time.Duration(random.IntN(100))*time.Millisecond
	through := a.unfiltered
	if kind.rows == leasedRows {
		through = a.filtered
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, _ = through.GetMany(ctx, a.someKeys(random, kind.key), func(ctx context.Context, keys []string) (map[string]string, error) {
		defer time.Sleep(dawdle) // A change may now come between the SELECT and the store.
		return a.load(ctx, kind.rows, keys)
	})
}

// setInTime is a plain SET that keeps to the limit of the promise, however long Redis keeps it waiting.
const setInTime = `
	local now = redis.call('TIME')
	if now[1] * 1000 + now[2] / 1000 < tonumber(ARGV[2]) then redis.call('SET', KEYS[1], ARGV[1]) end
	return 1`

// readPlainly takes no lease, and is slow to store what it has read.
func (a *application) readPlainly(ctx context.Context, random *rand.Rand) {
	deadline := time.Now().Add(plainRecheck)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	keys, pipe := a.someKeys(random, prefixed("plain:")), a.redis.Pipeline()
	for _, key := range keys {
		pipe.Get(ctx, key)
	}
	replies, _ := pipe.Exec(ctx)
	var missed []string
	for i, reply := range replies {
		if reply.Err() != nil {
			missed = append(missed, keys[i])
		}
	}
	values, _ := a.load(ctx, plainRows, missed)
	time.Sleep(time.Duration(random.IntN(400)) * time.Millisecond)
	for key, value := range values {
		pipe.Eval(ctx, setInTime, []string{key}, value, deadline.UnixMilli())
	}
	_, _ = pipe.Exec(ctx)
}

func (a *application) load(ctx context.Context, all string, keys []string) (map[string]string, error) {
	return a.shop.values(ctx, "SELECT k, v FROM ("+all+") t WHERE k IN ('"+strings.Join(keys, "','")+"')")
}
