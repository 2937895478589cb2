//go:build !byaddress

package chaos_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/lease"
)

// bench has the chaos test's readers and record, and no rebuilder. The test plays its part.
type bench struct {
	*world
	*readers
	stale []string
	// last is the latest watermark.
	last int64
}

func newBench(t *testing.T) *bench {
	w := &world{t: t, redises: singleRedis(t)}
	w.Rig = rig.New(t, rig.Options{Redis: w.redises.nodes[0]})
	server := &mysql{}
	server.current.Store(w.MySQL)
	w.shop, w.app = newPlainShop(t, server), &application{}
	w.Config.Rules = w.shop.rules()
	b := &bench{world: w}
	b.readers = newReaders(w, func(read string) { b.stale = append(b.stale, read) })
	b.losses.note(w.redises.histories())
	return b
}

// change commits a new state of an entry, or with no points its deletion.
func (b *bench) change(id, grp, who, points int) error {
	at := b.shop.(plainShop).place
	return b.record.commit(b.t.Context(), at.server, func(d *draft) {
		if points == 0 {
			d.run(fmt.Sprint("DELETE FROM entries WHERE id = ", id), change{entryID(id), row{}})
		} else {
			d.put(id, row{at, grp, who, points})
		}
	})
}

// pass moves every watermark past the commits so far.
func (b *bench) pass() {
	b.last = max(b.last, time.Now().UnixMilli()) + 1
	time.Sleep(time.Until(time.UnixMilli(b.last))) // Later commits are after it.
	for _, p := range b.probes {
		b.do("HSET", keyspace.RuleState(b.Name, p.rule), keyspace.WatermarkField, b.last)
	}
}

func (b *bench) do(command ...any) { do(b.t, b.redises.nodes[0], command...) }

// read stores a key, has the readers read it, and removes it. It returns what they counted, and how many reads they found stale.
func (b *bench) read(command ...any) (seen reads, stale int) {
	b.do(command...)
	b.seen, b.stale = reads{}, nil
	b.readFrom(b.t.Context(), 0)
	b.do("UNLINK", command[1])
	b.seen.Missed = 0
	return b.seen, len(b.stale)
}

func TestTheReadersFindAPlantedOldValueOfEachKind(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	// Group 1 begins with the ids 8 to 15, each with its id as points, and id % 7 as who.
	old := [][]any{
		{"SET", "leased:8", 8}, {"SET", "leased:9", 9}, {"SET", lease.Lock("leased:30"), notFound},
		{"SET", cardKey(8), 8}, {"SET", hashedKey(8), 8}, {"SET", "hot:8", `{"points":8}`}, {"SET", "cached:8", 8},
		{"SET", "served:8", 8}, {"SET", javaStart + "java:000008", 8}, {"SET", "join:9", 0}, {"SET", "page:1:1", 8 + 10 + 12 + 15},
		{"HSET", "row:8", "who", 1, "points", 8}, {"SADD", "set:1", 0, 1, 2, 3, 4, 5, 6},
		{"ZADD", "zset:1", 8, 8, 10, 10, 11, 11, 12, 12, 13, 13, 14, 14, 15, 15},
		{"RPUSH", "list:1", 15, 14, 13, 12, 11, 10, 8},
		{"RPUSH", "list:3", 31, 29, 28, 27, 26, 25, 24},
		{"HSET", "split:1:1", 8, 8, 9, 9, 10, 10, 11, 11, 12, 12, 13, 13},
	}
	require.NoError(t, b.change(30, 0, 0, 0))
	b.pass()
	require.NoError(t, errors.Join(b.change(8, 1, 1, 1000), b.change(9, 0, 0, 0), b.change(30, 3, 2, 1001)))
	for _, command := range old {
		seen, stale := b.read(command...)
		assert.Equal(t, reads{Checked: 1}, seen, "%v before the watermark", command)
		assert.Zero(t, stale, "%v before the watermark", command)
	}
	b.pass()
	for _, command := range old {
		_, stale := b.read(command...)
		assert.Equal(t, 1, stale, "%v", command)
	}

	b.do("UNLINK", keyspace.RuleState(b.Name, "leased"))
	_, stale := b.read("SET", "leased:8", 8)
	assert.Equal(t, 1, stale, "a watermark that is gone had passed the commit all the same")
	seen, _ := b.read("SET", "leased:8", 1000)
	assert.Equal(t, reads{Unbounded: 1}, seen)
}

func TestTheReadersFindARowThatTheFilterDenies(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	b.pass()
	filter := keyspace.Prefix(b.Name) + "bloom:" + filteredRule
	b.do("SET", filter+":list", `{"version": 1, "current": {"id": "K3QZ7MW2XB5A", "shards": 1, "bits": 9592, "hashes": 7}}`)
	seen, stale := b.read("SETBIT", filter+":K3QZ7MW2XB5A:0", 0, 1)
	assert.Equal(t, reads{Lookups: 1}, seen, "only the id just past the window has no row")
	assert.Equal(t, 2*lookups-1, stale)
}

func TestTheReadersExcuseOnlyAnUnnoticedLossAndAPendingRecheck(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	require.NoError(t, b.change(8, 1, 1, 1000))
	for range recheckMoves {
		b.pass()
		seen, _ := b.read("SET", "plain:8", 8)
		require.Equal(t, reads{BeforeRecheck: 1}, seen)
	}
	b.pass()
	_, stale := b.read("SET", "plain:8", 8)
	assert.Equal(t, 1, stale)

	b.do("SAVE")
	b.redises.nodes[0].Kill(t)
	b.redises.nodes[0].Start(t)
	b.losses.watch(t.Context())
	seen, _ := b.read("SET", "leased:8", 8)
	assert.Equal(t, reads{InLoss: 1}, seen)

	b.do("HSET", keyspace.Prefix(b.Name)+"canary", "v", 1, "history", b.redises.histories())
	b.do("UNLINK", keyspace.RuleState(b.Name, "leased"))
	b.losses.watch(t.Context())
	seen, _ = b.read("SET", "leased:8", 8)
	assert.Equal(t, reads{InLoss: 1}, seen, "during the replay")
	b.pass()
	_, stale = b.read("SET", "leased:8", 8)
	assert.Equal(t, 1, stale)
}

func TestACommitWhoseOutcomeIsUnknownMayShowUntilItsRowIsRead(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	at := b.shop.(plainShop).place
	require.Error(t, b.record.commit(t.Context(), at.server, func(d *draft) {
		d.put(8, row{at, 1, 1, 1000})
		d.run("SELECT no_such_column")
		d.put(8, row{at, 1, 1, 1001})
	}))
	staleOf := func() (stale []int) {
		b.pass()
		for _, value := range []int{8, 1000, 1001} {
			if _, n := b.read("SET", "leased:8", value); n > 0 {
				stale = append(stale, value)
			}
		}
		return stale
	}
	assert.Empty(t, staleOf())
	require.NoError(t, b.change(9, 1, 1, 1002))
	assert.Equal(t, []int{8, 1001}, staleOf())

	b.record.forget(time.Now().Add(time.Second))
	assert.Len(t, b.record.versions[entryID(8)], 1)
}

func TestAStatementThatFindsNoRowKeepsOtherWritersFromMakingIt(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	at := b.shop.(plainShop).place
	for seed := range uint64(30) {
		require.NoError(t, b.change(8, 0, 0, 0))
		w := writer{rand.New(rand.NewPCG(seed, 0)), &b.world.app.first, &b.world.app.steps, 0}
		d := b.record.begin(func(d *draft) { w.changeEntry(d, at, 8) })
		if !strings.HasPrefix(d.statements[0], "UPDATE labels") {
			require.ErrorIs(t, b.change(8, 1, 1, 1000), errUnsettled, "beside %s", d.statements)
		}
		require.NoError(t, at.server.exec(t.Context(), d.statements[0]))
		b.record.end(at.server, d, true)
		b.record.check(t)
	}
}

func TestALeakHasARiseAndAChangeOfRoleHasNone(t *testing.T) {
	var leak, roles []footprint
	for i := range 30 {
		leak, roles = append(leak, footprint{float64(50 + i), 9e6}), append(roles, footprint{float64(50 + 20*(i/4%2)), 9e6})
	}
	assert.True(t, rise(leak).exceeds(trendSlack(0)))
	assert.False(t, rise(roles).exceeds(trendSlack(0)))
}
