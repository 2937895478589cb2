//go:build !byaddress

package evidence_test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestAnAddressThatComesToLeadToAnotherRedisIsFollowed(t *testing.T) {
	t.Parallel()
	old, next := testenv.StartRedis(t, "--repl-diskless-sync-delay", "0"), testenv.StartRedis(t)
	address := testenv.NewProxy(t, old.Addr)
	r := rig.New(t, rig.Options{Redis: old, Schema: items, Rules: deleting + mirroring})
	r.Config.Redis["url"] = "redis://" + address.Addr
	host, port, err := net.SplitHostPort(old.Addr)
	require.NoError(t, err)
	require.NoError(t, next.Client.Do(t.Context(), "REPLICAOF", host, port).Err())
	testenv.Eventually(t, "the copy", func() bool { return strings.Contains(next.Client.Info(t.Context()).Val(), "master_link_status:up") })
	r.Start(t)
	r.Settle(t)
	for range 3 { // for a checkpoint that is past the backfill
		r.CatchUp(t)
	}
	r.Plant(t, "item:1", "item:2")
	r.Redis = next.Client
	r.Await(t, "item:2", rig.Planted)

	require.NoError(t, next.Client.Do(t.Context(), "REPLICAOF", "NO", "ONE").Err())
	address.SetTarget(next.Addr)
	r.MySQL.Exec(t, "UPDATE items SET v = 1 WHERE id = 1")
	r.CatchUp(t)
	r.Gone(t, "item:1")
	r.Kept(t, "item:2")
	r.Holds(t, "copy:1", "1")
}

func TestAWorkerThatStartsJustAfterTheAddressHasMovedIsNotRefused(t *testing.T) {
	t.Parallel()
	old, next := testenv.StartRedis(t), testenv.StartRedis(t)
	address := testenv.NewProxy(t, old.Addr)
	r := rig.New(t, rig.Options{Redis: old, Schema: items, Rules: deleting, Kafka: true})
	r.Config.Redis["url"] = "redis://" + address.Addr
	r.Start(t)
	r.CatchUp(t)

	address.SetTarget(next.Addr)
	r.Redis = next.Client
	r.Start(t, "--role", "worker")
	r.CatchUp(t)
	r.Plant(t, "item:1")
	r.MySQL.Exec(t, "UPDATE items SET v = 1 WHERE id = 1")
	r.CatchUp(t)
	r.Gone(t, "item:1")
}

// A demoted master still answers the scripts that only read.
func TestWithoutINFOAMasterThatWasDemotedIsTakenToHaveFailedOver(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t, "--user", "blind", "on", ">"+rig.Password, "~*", "+@all", "-info")
	r := rig.New(t, rig.Options{Redis: server, Schema: items, Rules: deleting})
	r.Config.Redis["url"] = "redis://blind:" + rig.Password + "@" + server.Addr
	service := r.Start(t)
	r.Settle(t)
	// Each run of the canary's script is denied INFO. A read, and a write with the client's retries, are five.
	runs := func() (count int64) {
		for _, entry := range server.Client.ACLLog(t.Context(), 100).Val() {
			if entry.Context != "toplevel" {
				count += entry.Count
			}
		}
		return count
	}
	host, port, err := net.SplitHostPort(testenv.FreeAddr(t))
	require.NoError(t, err)
	require.NoError(t, server.Client.Do(t.Context(), "REPLICAOF", host, port).Err())
	before := runs()
	testenv.Eventually(t, "a write of the canary to fail", func() bool { return runs() > before+10 })
	require.NoError(t, server.Client.Do(t.Context(), "REPLICAOF", "NO", "ONE").Err())
	testenv.Eventually(t, "the loss to be noticed", func() bool { return service.Metric(t, "rebuilder_redis_losses_total") > 0 })
}

func TestAWorkerWaitsForTheOnlyMasterOfACluster(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartRedisCluster(t, 1, 1)
	master := cluster.Master(t, "item:1")
	r := rig.New(t, rig.Options{Redis: master, Schema: items, Rules: deleting})
	r.Config.Redis["url"], r.Config.Redis["cluster"] = "redis://"+strings.Join(cluster.Addrs, ","), "true"
	master.Pause(t)
	service := r.Launch(t, "run")
	service.AwaitLog(t, "waiting for", "does not answer")
	master.Resume(t)
	service.AwaitReady(t)
}

func TestStateThatWasLostWhileStoppedIsNoFirstStart(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		lost, policy   string
		evicts, sweeps bool
	}{
		"only the rule's":             {lost: "rule:*", policy: "keep", sweeps: true},
		"all but the position":        {lost: "[^p]*", policy: "keep", sweeps: true},
		"all, where Redis evicts":     {lost: "*", policy: "auto", evicts: true, sweeps: true},
		"all, where it does not":      {lost: "*", policy: "auto"},
		"all, under the choice keep":  {lost: "*", policy: "keep", evicts: true},
		"all, under the choice sweep": {lost: "*", policy: "sweep", sweeps: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, rig.Options{Redis: testenv.StartRedis(t, "--maxmemory-policy", "allkeys-lru"), Schema: items, Rules: deleting})
			service := r.Start(t)
			testenv.Eventually(t, "the canary to name the rule", func() bool {
				return r.Redis.HExists(t.Context(), "rebuilder:"+r.Name+":canary", "rule:item").Val()
			})
			service.Stop(t)
			if c.evicts {
				r.Plant(t, "ballast")
				require.NoError(t, r.Redis.ConfigSet(t.Context(), "maxmemory", "1").Err())
				r.Await(t, "ballast", rig.Missing)
				require.NoError(t, r.Redis.ConfigSet(t.Context(), "maxmemory", "0").Err())
			}
			for _, key := range r.Keys(t, "rebuilder:"+r.Name+":"+c.lost) {
				require.NoError(t, r.Redis.Del(t.Context(), key).Err())
			}
			r.Plant(t, "item:1")
			r.Config.Top["first_start"] = c.policy

			doctor := r.Run(t, "doctor").Stdout
			service = r.Start(t)
			r.CatchUp(t)
			if c.sweeps {
				assert.Contains(t, doctor, "a start will sweep item")
				assert.NotContains(t, service.Log(t), "keys that are already in Redis are unchecked")
				r.Gone(t, "item:1")
			} else {
				assert.Contains(t, doctor, "a start will keep the cached keys")
				r.Kept(t, "item:1")
			}
		})
	}
}

func TestARuleThatNeverMeetsAKeyIsWarnedOf(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Options{Schema: "CREATE TABLE items (id INT PRIMARY KEY, v INT)", Rules: `
- {name: item, table: items, key: "item:{id}"}
- {name: cached, table: items, key: "cached:{id}", rebuild: cached, type: string, value: v}
- {name: pages, table: items, key: "page:{id}:*"}
- {name: typo, table: items, key: "itme:{id}"}`})
	service := r.Start(t)
	r.CatchUp(t)
	r.Plant(t, "item:1", "item:2", "cached:1", "page:7:1")
	var rows []string
	for id := range 120 {
		rows = append(rows, fmt.Sprintf("(%d, 0)", id))
	}
	r.MySQL.Exec(t, "INSERT INTO items VALUES "+strings.Join(rows, ","))
	for rule, found := range map[string]int64{"item": 2, "cached": 1, "pages": 1, "typo": 0} {
		testenv.Eventually(t, "the tally of "+rule, func() bool { return r.State(t, rule).Tally == state.Tally{Dirty: 120, Found: found} })
	}
	service.AwaitMetric(t, 0, "rebuilder_recheck_keys")
	service.AwaitMetric(t, 1, "rebuilder_rule_unmet", `rule="typo"`)
	assert.EqualValues(t, 480, service.Metric(t, "rebuilder_dirty_keys_total"))
	assert.EqualValues(t, 4, service.Metric(t, "rebuilder_found_keys_total"))
	service.AwaitLog(t, "WARN", "rule=typo", "none was in Redis")

	s := status(t, r)
	assert.Equal(t, [2]int{120, 2}, [2]int{s.Rules[0].Dirty, s.Rules[0].Found})
	assert.Contains(t, r.Run(t, "status").Stdout, "warning  Rule typo: many of its rows have changed")
	assert.Contains(t, service.Get(t, "/"), `<td class="number">120</td>`)
}
