//go:build !byaddress

package isolation_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestAMasterThatIsDownStopsNoKeyOnTheOthers(t *testing.T) {
	t.Parallel()
	const count = 100
	for name, kafka := range map[string]bool{"direct": false, "kafka": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := testenv.StartRedisCluster(t, 3, 0, "--cluster-require-full-coverage", "no")
			r := rig.New(t, rig.Options{Kafka: kafka, Schema: "CREATE TABLE users (id INT PRIMARY KEY, v INT NOT NULL); INSERT INTO users SELECT n, 0 FROM " + counting(count), Rules: other + `
- {name: copy, table: users, key: "copy:{id}", rebuild: always, type: string, value: v, recheck: 0s}`})
			r.Redis, r.Config.Redis = cluster.Client, rig.Fields{"url": "redis://" + strings.Join(cluster.Addrs, ","), "cluster": "true"}
			service := r.Start(t)
			r.Settle(t)

			// The master that goes has a rule's state.
			victim := cluster.Master(t, keyspace.RuleState(r.Name, "user"))
			elsewhere := func(prefix string) []string {
				return slices.DeleteFunc(numbered(prefix, count), func(key string) bool { return cluster.Master(t, key) == victim })
			}
			users, copies := elsewhere("user:"), elsewhere("copy:")
			// No row has these, so no replay removes them, and any sweep of their master does.
			unchanged := elsewhere("user:1000")
			r.Plant(t, unchanged...)
			goesOn := func(version string) {
				r.Plant(t, users...)
				r.MySQL.Exec(t, "UPDATE users SET v = "+version)
				testenv.Eventually(t, "the keys on the other masters to follow", func() bool {
					return !slices.Contains(r.Values(t, users...), rig.Planted) && !slices.ContainsFunc(r.Values(t, copies...), func(v string) bool { return v != version })
				})
			}

			r.Plant(t, numbered("user:", count)...)
			victim.Pause(t)
			r.MySQL.Exec(t, "UPDATE users SET v = 1")
			service.AwaitLog(t, "set aside", victim.Addr)
			goesOn("2")
			victim.Resume(t)
			rejoins(t, r, service)
			r.Gone(t, numbered("user:", count)...)
			r.Compare(t, rig.Truth{Pattern: "copy:*", Query: "SELECT CONCAT('copy:', id), v FROM users", Complete: true})
			r.NeverSwept(t)

			victim.Kill(t)
			goesOn("3")
			victim.Start(t)
			service.AwaitLog(t, "may have lost writes")
			rejoins(t, r, service)
			r.Settle(t)
			r.Kept(t, unchanged...)
			r.Compare(t, rig.Truth{Pattern: "copy:*", Query: "SELECT CONCAT('copy:', id), v FROM users", Complete: true})
			assert.Zero(t, r.Run(t, "status").Code)
		})
	}
}
