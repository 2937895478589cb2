//go:build long && !byaddress

package chaos_test

func layouts() map[string]layout {
	return map[string]layout{
		"sentinel": {redis: sentinelRedis, kafka: true, brokers: min(3, *brokersFlag), mysqls: []mysqlLayout{{standby: true}}},
		"cluster":  {redis: clusterRedis, kafka: true, brokers: min(1, *brokersFlag), mysqls: []mysqlLayout{{}}},
		"direct":   {redis: singleRedis, mysqls: []mysqlLayout{{standby: true}}},
		"sharded": {
			redis: singleRedis, kafka: *brokersFlag > 0, brokers: min(1, *brokersFlag),
			mysqls: []mysqlLayout{{name: "east", standby: true}, {name: "west", namesColumns: true}},
		},
	}
}
