package keyspace

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/localserver"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// scriptCall is a call that writes, on a Redis that holds scriptData.
type scriptCall struct{ path, keys, args string }

func scriptData() []string {
	return []string{"SET lock T", "SET text old", "HSET hash f v", "SADD set a b", "SADD built c", "SETRANGE shard 15 0", "ZADD zset 1 a"}
}

// callsThatNeedRoom add to what Redis holds. Several remove something first.
func callsThatNeedRoom() []scriptCall {
	return []scriptCall{
		{"cache/store", "lock text", "T new 0"},
		{"cache/notfound", "lock text", "T 9000"},
		{"cache/count", "misses", "9000 1 2"},
		{"bloomsync/prepare", "new", "15"},
		{"rebuild/internal/store/claim", "lock free gone text", "W 9000 cached 0 steal string -1 9 2"},
		{"rebuild/internal/store/claim", "free text", "W 9000 all 0 steal string -1 9 1"},
		{"rebuild/internal/store/claim", "free gone", "W 9000 all 0 steal string -1 9 2"},
		{"rebuild/internal/store/put", "lock set", "T set 0 9 9 SADD SREM 0 1 z"},
		{"rebuild/internal/store/set", "lock text", "T 1 0 new"},
		{"rebuild/internal/store/patch", "lock set", "T set SCARD SADD SREM 1 a z"},
		{"rebuild/internal/store/append", "lock built", "T SCARD SADD 1 z"},
	}
}

// callsThatMustRun keep the promise, or make room.
func callsThatMustRun() []scriptCall {
	return []scriptCall{
		{"cache/acquire", "free", "T 9000"},
		{"internal/lease/acquire", "free", "T 9000"},
		{"internal/lease/acquire", "lock", "T 9000"},
		{"internal/lease/renew", "lock", "T 9000"},
		{"internal/lease/release", "lock", "T"},
		{"bloomsync/add", "shard", "70 71"},
		{"bloomsync/merge", "shard", "0 12345678"},
		{"bloomsync/swap", "text", "old new"},
		{"internal/state/position", "new", "bytes"},
		{"internal/state/swap", "hash", "2 0 2 0 0 f v g w"},
		{"internal/state/canary", "new", "REPLID 0 rule:a 1"},
		{"internal/state/dequeue", "hash", "f v"},
		{"internal/bigkey/aside", "set new", ""},
		{"internal/bigkey/recover", "zset", "2 b"},
		{"internal/bigkey/settle", "zset", "a 1"},
		{"rebuild/internal/store/discard", "text set", "9"},
		{"rebuild/internal/store/swap", "lock set built new", "T 1 0 9 SCARD"},
	}
}

func arguments(text string) (all []any) {
	for word := range strings.FieldsSeq(text) {
		all = append(all, word)
	}
	return all
}

// run makes the call after some commands, and reports whether it changed anything.
func (c scriptCall) run(t *testing.T, rdb *redis.Client, commands ...string) (changed bool, err error) {
	t.Helper()
	for _, command := range slices.Concat([]string{"REPLICAOF NO ONE", "CONFIG SET maxmemory 0", "FLUSHALL"}, scriptData(), commands) {
		require.NoError(t, rdb.Do(t.Context(), arguments(command)...).Err(), command)
	}
	info := func(section, field string) string {
		fields, err := Info(t.Context(), rdb, section)
		require.NoError(t, err)
		return fields[field]
	}
	root, err := localserver.Checkout()
	require.NoError(t, err)
	source, err := os.ReadFile(filepath.Join(root, c.path+".lua"))
	require.NoError(t, err)
	args := arguments(strings.Replace(c.args, "REPLID", info("replication", "master_replid"), 1))
	before := info("persistence", "rdb_changes_since_last_save")
	err = rdb.Eval(t.Context(), string(source), strings.Fields(c.keys), args...).Err()
	return info("persistence", "rdb_changes_since_last_save") != before, err
}

// onOldAndNew runs a test on the oldest Redis, and on the suite's.
func onOldAndNew(t *testing.T, test func(*testing.T, *redis.Client)) {
	t.Parallel()
	for _, version := range slices.Compact([]string{localserver.OldestRedis, testenv.RedisVersion()}) {
		t.Run(version, func(t *testing.T) {
			rdb := redis.NewClient(&redis.Options{Addr: testenv.StartRedisVersion(t, version).Addr, MaxRetries: -1, ReadTimeout: -1})
			t.Cleanup(func() { _ = rdb.Close() })
			test(t, rdb)
		})
	}
}

func TestAFullRedisRunsEachScriptWholeOrNotAtAll(t *testing.T) {
	const fill = "CONFIG SET maxmemory 1"
	onOldAndNew(t, func(t *testing.T, rdb *redis.Client) {
		for _, call := range callsThatNeedRoom() {
			changed, err := call.run(t, rdb)
			assert.True(t, changed && err == nil, "%v with room: %v", call, err)
			changed, err = call.run(t, rdb, fill)
			assert.True(t, IsFull(err), "%v: %v", call, err)
			assert.False(t, changed, call)
		}
		for _, call := range callsThatMustRun() {
			changed, err := call.run(t, rdb, fill)
			assert.True(t, changed && err == nil, "%v: %v", call, err)
		}
	})
}

// A replica may lack a key that its master has, so an answer from it would pass for work done.
func TestAReplicaRefusesTheScriptsThatFindNothingToDo(t *testing.T) {
	onOldAndNew(t, func(t *testing.T, rdb *redis.Client) {
		follow := "REPLICAOF " + strings.Replace(testenv.FreeAddr(t), ":", " ", 1)
		for _, call := range []scriptCall{
			{"rebuild/internal/store/claim", "free gone", "W 9000 cached 0 steal string -1 9 1"},
			{"rebuild/internal/store/claim", "free text", "W 9000 missing 0 steal string -1 9 1"},
			{"rebuild/internal/store/discard", "gone", "9"},
			{"rebuild/internal/store/read", "text gone", ""},
			{"bloomsync/add", "gone", "70"},
			{"bloomsync/swap", "text", "older old"},
			{"internal/state/swap", "hash", "2 0 0 0 0 f v"},
			{"internal/state/canary", "new", "other 0"},
		} {
			changed, err := call.run(t, rdb)
			assert.True(t, !changed && err == nil, "%v on a master: %v", call, err)
			_, err = call.run(t, rdb, follow)
			assert.True(t, redis.IsReadOnlyError(err), "%v: %v", call, err)
		}
	})
}

// An application's user may have only the commands that the scripts with a #!lua line called.
func TestAnApplicationNeedsANewCommandOnlyOnTheOldestRedis(t *testing.T) {
	onOldAndNew(t, func(t *testing.T, rdb *redis.Client) {
		const rights = "ACL SETUSER default -@write +flushall +hset +zadd +setrange +sadd +setbit +unlink +set +pexpire"
		server, err := Info(t.Context(), rdb, "server")
		require.NoError(t, err)
		commands := []string{rights, "CONFIG SET maxmemory 1"}
		if strings.HasPrefix(server["redis_version"], localserver.OldestRedis) {
			commands[0] += " +persist"
		}
		for _, call := range []scriptCall{{"bloomsync/add", "shard", "70 71"}, {"bloomsync/swap", "text", "old new"}, {"cache/acquire", "free", "T 9000"}} {
			changed, err := call.run(t, rdb, commands...)
			assert.True(t, changed && err == nil, "%v: %v", call, err)
			assert.EqualValues(t, -1, rdb.PTTL(t.Context(), "shard").Val(), "the shard stays, with no TTL")
		}
	})
}

func TestARefusalIsKnownInAScriptToo(t *testing.T) {
	onOldAndNew(t, func(t *testing.T, rdb *redis.Client) {
		_, err := scriptCall{"cache/present", "text", "HMGET f"}.run(t, rdb)
		assert.True(t, Says(err, "WRONGTYPE"), err)
		assert.False(t, IsFull(err) || IsForbidden(err), err)
		_, err = scriptCall{"cache/store", "lock text", "T new 0"}.run(t, rdb, "ACL SETUSER default -get")
		assert.True(t, IsForbidden(err), err)
	})
}
