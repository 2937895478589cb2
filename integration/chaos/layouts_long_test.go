//go:build long && !byaddress

package chaos_test

import (
	"testing"

	"github.com/rebuilder/rebuilder/internal/testenv"
)

func layouts() map[string]layout {
	return map[string]layout{
		"sentinel": {redis: sentinelRedis, kafka: true, brokers: min(3, *brokersFlag), mysqls: []mysqlLayout{{standby: true}}},
		"cluster": {
			redis: clusterRedis, kafka: true, brokers: min(1, *brokersFlag),
			mysqls: []mysqlLayout{{version: "8.4", noGTIDs: true, replica: listedReplica}},
		},
		"direct": {redis: singleRedis, mysqls: []mysqlLayout{{standby: true}}},
		"sharded": {
			redis: singleRedis, kafka: *brokersFlag > 0, brokers: min(1, *brokersFlag),
			mysqls: []mysqlLayout{{name: "east", standby: true}, {name: "west", namesColumns: true}},
		},
		"hidden": {redis: hiddenRedis, mysqls: []mysqlLayout{{version: "mariadb", replica: followedReplica}}},
		"topics": {redis: singleRedis, debezium: true, mysqls: []mysqlLayout{{}}},
	}
}

// hiddenRedis is an imitation of Redis Enterprise, in front of real servers.
func hiddenRedis(t *testing.T) redises {
	p := testenv.StartShardProxy(t, testenv.RedisEnterprise(), 3)
	return redises{nodes: []*testenv.RedisServer{p.RedisServer}, hidden: &hiddenShards{ShardProxy: p}}
}
