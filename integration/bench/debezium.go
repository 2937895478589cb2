package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/internal/localserver"
)

// forThroughput and forLatency are the connector's two tunings.
func forThroughput() map[string]string {
	return map[string]string{
		"max.batch.size": "8192", "max.queue.size": "32768", "poll.interval.ms": "10",
		"producer.override.batch.size": "262144", "producer.override.linger.ms": "20", "producer.override.compression.type": "lz4",
	}
}

func forLatency() map[string]string {
	return map[string]string{
		"max.batch.size": "8192", "max.queue.size": "32768", "poll.interval.ms": "1",
		"producer.override.linger.ms": "0",
		// Like rebuilder by default, it publishes only what finds the key.
		"column.include.list": "bench.items.id",
	}
}

// startConnect runs a standalone Kafka Connect worker with no connector yet.
func startConnect(ctx context.Context, broker string) (*localserver.Process, error) {
	java, err := localserver.Locate("java")
	if err != nil {
		return nil, err
	}
	jars, err := classPath(ctx, "integration/bench/debezium/pom.xml")
	if err != nil {
		return nil, err
	}
	p, err := localserver.NewProcess("connect", 1)
	if err != nil {
		return nil, err
	}
	p.Command = slices.Concat([]string{java}, jvmOptions("256M", "2G"),
		[]string{"-cp", jars, "org.apache.kafka.connect.cli.ConnectStandalone", p.Path("worker.properties")})
	p.Ready = localserver.Answers("http://" + p.Addr() + "/health")
	return p.FirstStart(ctx, os.WriteFile(p.Path("worker.properties"), fmt.Appendf(nil, `bootstrap.servers=%s
listeners=http://%s
offset.storage.file.filename=%s
plugin.discovery=service_load
key.converter=org.apache.kafka.connect.json.JsonConverter
key.converter.schemas.enable=false
value.converter=org.apache.kafka.connect.json.JsonConverter
value.converter.schemas.enable=false
`, broker, p.Addr(), p.Path("offsets")), 0o600))
}

// connector is Debezium following the items table. Its JVM stays warm while it is stopped.
type connector struct {
	url   string
	topic *topic
}

// startConnector returns once a change has come through. The connector lasts until the line ends.
func (b *bench) startConnector(ctx context.Context, tuning map[string]string) (*connector, error) {
	name := freshName()
	host, port, _ := net.SplitHostPort(b.mysql.Addr())
	config := map[string]string{
		"connector.class": "io.debezium.connector.mysql.MySqlConnector", "topic.prefix": name,
		"database.hostname": host, "database.port": port, "database.user": "root", "database.password": "",
		"database.server.id": fmt.Sprint(1<<30 + rand.Int32N(1<<30)), "database.ssl.mode": "disabled", "driver.allowPublicKeyRetrieval": "true",
		"table.include.list": "bench.items", "snapshot.mode": "no_data", "include.schema.changes": "false", "decimal.handling.mode": "string",
		"schema.history.internal":               "io.debezium.storage.file.history.FileSchemaHistory",
		"schema.history.internal.file.filename": b.connect.Path(name + ".history"),
	}
	maps.Copy(config, tuning)
	body, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	c := &connector{url: "http://" + b.connect.Addr() + "/connectors/" + name}
	if c.topic, err = b.openTopic(ctx, name+".bench.items"); err != nil {
		return nil, err
	}
	if _, _, err := localserver.Call(ctx, http.MethodPut, c.url+"/config", string(body)); err != nil {
		return nil, err
	}
	b.atEnd = append(b.atEnd, func() { _, _, _ = localserver.Call(context.Background(), http.MethodDelete, c.url, "") })
	return c, await(ctx, "Debezium's first change", 500*time.Millisecond, func() (bool, error) {
		if _, err := c.status(ctx); err != nil {
			return false, err
		}
		if err := b.items.touch(ctx, 0); err != nil {
			return false, err
		}
		ends, err := c.topic.ends(ctx)
		return ends.sum() > 0, err
	})
}

func (c *connector) status(ctx context.Context) (string, error) {
	_, status, _ := localserver.Call(ctx, http.MethodGet, c.url+"/status", "") // There is none just after it was made.
	if strings.Contains(status, `"FAILED"`) {
		return "", fmt.Errorf("the connector failed: %.3000s", status)
	}
	return status, nil
}

func (c *connector) stop(ctx context.Context) error {
	if _, _, err := localserver.Call(ctx, http.MethodPut, c.url+"/stop", ""); err != nil {
		return err
	}
	return await(ctx, "Debezium to stop", 50*time.Millisecond, func() (bool, error) {
		status, err := c.status(ctx)
		return strings.Contains(status, `"STOPPED"`) && strings.Contains(status, `"tasks":[]`), err
	})
}

func (c *connector) resume(ctx context.Context) error {
	_, _, err := localserver.Call(ctx, http.MethodPut, c.url+"/resume", "")
	return err
}
