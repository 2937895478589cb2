// Package connect turns settings into clients for MySQL, Redis and Kafka.
// Nothing is dialled until a client is used. What the drivers would print goes
// to slog's default logger, at debug level.
package connect

import (
	"strings"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
)

// MySQLName names the source in messages. Like the others, it holds no secret.
func MySQLName(cfg *config.Config) string { return at("MySQL", cfg.MySQL.Hosts) }

// RedisName names Redis in messages.
func RedisName(cfg *config.Config) string {
	switch r := cfg.Redis; {
	case r.Sentinel != nil:
		return at("Redis "+r.Sentinel.Master+" through Sentinel", r.Hosts)
	case r.Cluster:
		return at("Redis Cluster", r.Hosts)
	default:
		return at("Redis", r.Hosts)
	}
}

// KafkaName names Kafka in messages. cfg.Kafka must be set.
func KafkaName(cfg *config.Config) string { return at("Kafka", cfg.Kafka.Brokers) }

func at(server string, hosts []string) string { return server + " at " + strings.Join(hosts, ",") }
