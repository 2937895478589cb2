package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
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

// connector is Debezium following the items table. Its JVM stays warm while it is stopped.
type connector struct {
	url   string
	topic *topic
}

// startConnector returns once a change has come through. The connector lasts until the line ends.
func (b *bench) startConnector(ctx context.Context, tuning map[string]string) (*connector, error) {
	name := freshName()
	maps.Copy(tuning, map[string]string{
		"table.include.list": "bench.items", "include.schema.changes": "false", "decimal.handling.mode": "string",
		"key.converter.schemas.enable": "false", "value.converter.schemas.enable": "false",
	})
	config := localserver.DebeziumConfig(localserver.ProducerOptions{
		MySQL: b.mysql.Addr(), Databases: []string{"bench"}, Topic: name, Settings: tuning,
	})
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
