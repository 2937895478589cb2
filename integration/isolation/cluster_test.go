//go:build !byaddress

package isolation_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// shardedShop is a deployment on three masters with no replicas, one of which is to go down.
type shardedShop struct {
	*rig.Rig
	cluster *testenv.RedisCluster
	victim  *testenv.RedisServer
	// dirty and copies are the keys on the other masters: of the rules that delete, and of the one that rebuilds.
	dirty, copies []string
	// unchanged are keys there that no row has, so that no replay removes them and any sweep does.
	unchanged []string
}

const users = 100

// newShardedShop starts one whose victim has the state of a rule.
func newShardedShop(t *testing.T, kafka bool, rule string) (shardedShop, *rig.Process) {
	cluster := testenv.StartRedisCluster(t, 3, 0, "--cluster-require-full-coverage", "no")
	r := rig.New(t, rig.Options{Kafka: kafka, Schema: "CREATE TABLE users (id INT PRIMARY KEY, v INT NOT NULL); INSERT INTO users SELECT n, 0 FROM " + counting(users), Rules: other + `
- {name: page, table: users, key: "page:{id}:*", recheck: 0s}
- {name: copy, table: users, key: "copy:{id}", rebuild: always, type: string, value: v, recheck: 0s}`})
	r.Redis, r.Config.Redis = cluster.Client, rig.Fields{"url": "redis://" + strings.Join(cluster.Addrs, ","), "cluster": "true"}
	service := r.Start(t)
	r.Settle(t)
	s := shardedShop{Rig: r, cluster: cluster, victim: cluster.Master(t, keyspace.RuleState(r.Name, rule))}
	elsewhere := func(keys []string) []string {
		return slices.DeleteFunc(keys, func(key string) bool { return cluster.Master(t, key) == s.victim })
	}
	s.dirty, s.copies = elsewhere(slices.Concat(numbered("user:", users), numbered("page:7:", 20))), elsewhere(numbered("copy:", users))
	s.unchanged = elsewhere(slices.Concat(numbered("user:1000", 20), numbered("page:1000:", 20)))
	r.Plant(t, s.unchanged...)
	return s, service
}

// goesOn changes every row, and waits for the keys on the other masters.
func (s shardedShop) goesOn(t *testing.T, version string) {
	t.Helper()
	s.Plant(t, s.dirty...)
	s.MySQL.Exec(t, "UPDATE users SET v = "+version)
	for _, key := range s.dirty {
		s.Await(t, key, rig.Missing)
	}
	for _, key := range s.copies {
		s.Await(t, key, version)
	}
}

func (s shardedShop) isRight(t *testing.T, service *rig.Process) {
	t.Helper()
	rejoins(t, s.Rig, service)
	s.Settle(t)
	s.Gone(t, numbered("user:", users)...)
	s.Kept(t, s.unchanged...)
	s.Compare(t, rig.Truth{Pattern: "copy:*", Query: "SELECT CONCAT('copy:', id), v FROM users", Complete: true})
}

func TestAMasterThatIsDownStopsNoKeyOnTheOthers(t *testing.T) {
	rig.BothWays(t, func(t *testing.T, kafka bool) {
		s, service := newShardedShop(t, kafka, map[bool]string{false: "user", true: "page"}[kafka])
		s.Plant(t, numbered("user:", users)...)
		s.victim.Pause(t)
		s.MySQL.Exec(t, "UPDATE users SET v = 1")
		service.AwaitLog(t, "set aside", s.victim.Addr)
		s.goesOn(t, "2")
		s.victim.Resume(t)
		s.isRight(t, service)
		s.NeverSwept(t)

		s.victim.Kill(t)
		s.goesOn(t, "3")
		s.victim.Start(t)
		service.AwaitLog(t, "may have lost writes")
		s.isRight(t, service)
	})
}

func TestAWorkerStartsWhileAMasterIsDown(t *testing.T) {
	t.Parallel()
	s, service := newShardedShop(t, true, "user")
	s.Plant(t, numbered("user:", users)...)
	service.Stop(t)
	s.victim.Pause(t)
	service = s.Start(t)
	s.goesOn(t, "1")
	s.victim.Resume(t)
	s.isRight(t, service)
	s.NeverSwept(t)
}

// Once the others have marked it, CLUSTER SHARDS says so.
func TestAMasterThatIsMarkedAsFailedStopsNoKeyOnTheOthers(t *testing.T) {
	t.Parallel()
	s, service := newShardedShop(t, true, "user")
	awaitMarked := func(marked bool) {
		for _, node := range s.cluster.Nodes {
			testenv.Eventually(t, "the masters to agree", func() bool {
				return node == s.victim || strings.Contains(node.Client.ClusterNodes(t.Context()).Val(), "master,fail ") == marked
			})
		}
	}
	for _, node := range s.cluster.Nodes {
		require.NoError(t, node.Client.ConfigSet(t.Context(), "cluster-node-timeout", "3000").Err())
	}
	s.Plant(t, numbered("user:", users)...)
	s.victim.Pause(t)
	awaitMarked(true)
	s.goesOn(t, "1")
	service.Stop(t)
	service = s.Start(t)
	s.goesOn(t, "2")
	s.victim.Resume(t)
	awaitMarked(false)
	s.isRight(t, service)
	s.NeverSwept(t)
}

func TestAMasterThatRefusesWritesStopsNoKeyOnTheOthers(t *testing.T) {
	t.Parallel()
	s, service := newShardedShop(t, false, "copy")
	s.Plant(t, numbered("user:", users)...)
	require.NoError(t, s.victim.Client.ConfigSet(t.Context(), "min-replicas-to-write", "1").Err())
	s.goesOn(t, "1")
	service.AwaitLog(t, "set aside", "too few replicas")
	s.goesOn(t, "2")
	require.NoError(t, s.victim.Client.ConfigSet(t.Context(), "min-replicas-to-write", "0").Err())
	s.isRight(t, service)
	s.NeverSwept(t)
}
