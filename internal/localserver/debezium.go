package localserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"golang.org/x/time/rate"
)

const connectMain = "org.apache.kafka.connect.cli.ConnectStandalone"

// StartConnect runs a standalone Kafka Connect worker with Debezium's jars and no connector yet, on a JVM with these options.
// Its REST API is at Addr.
func StartConnect(ctx context.Context, brokers, jvm []string) (*Process, error) {
	return startJava(ctx, "debezium", jvm, func(p *Process) ([]string, error) {
		p.Ready = Answers("http://" + p.Addr() + "/health")
		return []string{connectMain, "worker.properties"}, writeWorker(p, brokers)
	})
}

// DebeziumConfig is the config of a MySQL connector. It departs from the defaults only in taking no snapshot of the rows,
// and in keeping its schema history in the worker's folder.
func DebeziumConfig(o ProducerOptions) map[string]string {
	host, port, _ := net.SplitHostPort(o.MySQL)
	const json = "org.apache.kafka.connect.json.JsonConverter" // A connector's settings for a converter count only if it names one.
	return o.over(map[string]string{
		"name": o.Topic, "topic.prefix": o.Topic, "connector.class": "io.debezium.connector.mysql.MySqlConnector",
		"database.hostname": host, "database.port": port, "database.user": o.user(), "database.password": o.Password,
		"database.server.id": replicaID(), "database.ssl.mode": "disabled", "driver.allowPublicKeyRetrieval": "true",
		"database.include.list": strings.Join(o.Databases, ","), "snapshot.mode": "no_data",
		"key.converter": json, "value.converter": json,
		"schema.history.internal":               "io.debezium.storage.file.history.FileSchemaHistory",
		"schema.history.internal.file.filename": "./" + o.Topic + ".history",
	})
}

func prepareDebezium(p *Process, o ProducerOptions) ([]string, error) {
	connected := logsAgain(p, "Connected to binlog at")
	seldom := rate.Sometimes{Interval: 2 * time.Second} // Each question slows the worker's start.
	p.Ready = func(ctx context.Context) error {
		var status string // There is none at first.
		seldom.Do(func() {
			_, status, _ = Call(ctx, http.MethodGet, "http://"+p.Addr()+"/connectors/"+o.Topic+"/status", "")
		})
		if strings.Contains(status, `"FAILED"`) {
			// The worker outlives its connector. Start gives up once it has ended, and shows the end of the log.
			p.Kill()
			return errors.Join(errors.New("the connector failed"), os.WriteFile(p.Path("log"), fmt.Appendf(nil, "%.4000s", status), 0o600))
		}
		return connected(ctx)
	}
	return []string{connectMain, "worker.properties", "connector.properties"},
		errors.Join(writeWorker(p, o.Brokers), writeProperties(p, "connector.properties", DebeziumConfig(o)))
}

func writeWorker(p *Process, brokers []string) error {
	return writeProperties(p, "worker.properties", map[string]string{
		"bootstrap.servers": strings.Join(brokers, ","), "listeners": "http://" + p.Addr(),
		"offset.storage.file.filename": p.Path("offsets"), "plugin.discovery": "service_load",
		"key.converter":   "org.apache.kafka.connect.json.JsonConverter",
		"value.converter": "org.apache.kafka.connect.json.JsonConverter",
	})
}
