// Package connect turns settings into clients for MySQL, Redis and Kafka.
// Nothing is dialled until a client is used. What the drivers would print goes
// to slog's default logger, at debug level.
package connect

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
)

const dialTimeout = 5 * time.Second

// MySQL returns the driver's settings for the source. With several hosts, its
// DialFunc connects to the writable one, and closes those connections soon
// after another host takes over. Call it once, and share the result.
func MySQL(cfg *config.Config) *mysql.Config {
	server := cfg.MySQL.Server
	switch len(server.Hosts) {
	case 0:
		c := driverConfig(server, "")
		c.DialFunc = nowhere("MySQL", "mysql.url")
		return c
	case 1:
		return driverConfig(server, server.Hosts[0])
	default:
		return newHostList(server).driverConfig()
	}
}

// Hosts returns the driver's settings for each host of the source, if there are several.
func Hosts(cfg *config.Config) []*mysql.Config {
	if len(cfg.MySQL.Hosts) < 2 {
		return nil
	}
	return eachHost(cfg.MySQL.Server)
}

// Replicas returns the driver's settings for each server in mysql.replicas.
func Replicas(cfg *config.Config) []*mysql.Config { return eachHost(cfg.MySQL.Replicas...) }

func eachHost(servers ...config.Server) (configs []*mysql.Config) {
	for _, server := range servers {
		for _, host := range server.Hosts {
			configs = append(configs, driverConfig(server, host))
		}
	}
	return configs
}

// driverConfig sets no read timeout: each caller's context knows how long its query may take.
func driverConfig(server config.Server, host string) *mysql.Config {
	c := mysql.NewConfig()
	c.Net, c.Addr, c.DBName = "tcp", host, server.Database
	c.User, c.Passwd = server.User, string(server.Password)
	c.Timeout, c.DialFunc = dialTimeout, dialer().DialContext
	c.Logger = mysqlLogger{}
	if c.TLS = server.TLS.Clone(); c.TLS != nil && c.TLS.ServerName == "" {
		c.TLS.ServerName, _, _ = net.SplitHostPort(host)
	}
	return c
}

// dialer's connections notice a vanished peer in about 25 seconds.
func dialer() *net.Dialer {
	return &net.Dialer{
		Timeout:         dialTimeout,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 3},
	}
}

// nowhere is the dialer of a config with no host, which a driver would take for the local server.
func nowhere(server, field string) func(context.Context, string, string) (net.Conn, error) {
	return func(context.Context, string, string) (net.Conn, error) {
		return nil, fmt.Errorf("the config names no %s server; add %s", server, field)
	}
}

type mysqlLogger struct{}

func (mysqlLogger) Print(v ...any) { slog.Debug("MySQL driver", "said", fmt.Sprint(v...)) }

// MySQLName names the source in messages. Like the others, it holds no secret.
func MySQLName(cfg *config.Config) string { return at("MySQL", cfg.MySQL.Hosts) }

func at(server string, hosts []string) string { return server + " at " + strings.Join(hosts, ",") }
