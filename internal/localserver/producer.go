package localserver

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// ProducerOptions says what Debezium, Canal or Maxwell reads, and where it writes.
type ProducerOptions struct {
	// MySQL is a host:port. User is root if it is empty.
	MySQL, User, Password string
	// Databases are those whose tables are captured.
	Databases []string
	Brokers   []string
	// Topic is the topic of Canal or Maxwell, or Debezium's topic.prefix.
	Topic string
	// Settings are in the producer's own names, and win. An empty value removes a setting.
	// Canal has only those that deploy/canal/Canal.java reads, and its producer's canal.mq.* and kafka.*.
	Settings map[string]string
	// TimeZone is the JVM's, such as Asia/Shanghai. It is UTC if it is empty.
	TimeZone string
}

// StartProducer runs "debezium", "canal" or "maxwell", and returns once every later change will be sent.
// After a Stop, Start has it go on from the position that it saved.
//
// Canal and Maxwell need a server from StartProducerMySQL. Maxwell keeps its state there, in a database
// named "maxwell_" and the topic.
func StartProducer(ctx context.Context, kind string, o ProducerOptions) (*Process, error) {
	var prepare func(*Process, ProducerOptions) ([]string, error)
	switch kind {
	case "debezium":
		prepare = prepareDebezium
	case "canal":
		prepare = prepareCanal
	case "maxwell":
		prepare = prepareMaxwell
	default:
		return nil, fmt.Errorf("unknown producer %q; known: debezium, canal, maxwell", kind)
	}
	return startJava(ctx, kind, quickJVM(o.TimeZone), func(p *Process) ([]string, error) { return prepare(p, o) })
}

// StartProducerMySQL starts a server that all three producers can read, with GTIDs on. It is MySQL 8.0,
// because these releases of Canal and Maxwell send SHOW MASTER STATUS.
func StartProducerMySQL(ctx context.Context, args ...string) (*Process, error) {
	root, err := Checkout()
	if err != nil {
		return nil, err
	}
	return StartMySQL(ctx, "8.0", append([]string{
		"--gtid-mode=ON", "--enforce-gtid-consistency=ON", "--default-authentication-plugin=mysql_native_password",
		"--character-set-server=utf8mb4", "--collation-server=utf8mb4_0900_ai_ci", // Maxwell stops at a row with utf8mb3.
		"--init-file=" + filepath.Join(root, "deploy", "maxwell", "login.sql"),
	}, args...)...)
}

func quickJVM(zone string) []string {
	return []string{
		"-Xmx768m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true",
		"-Dfile.encoding=UTF-8", "-Duser.timezone=" + cmp.Or(zone, "UTC"), "-Dlog4j2.level=INFO",
	}
}

// startJava runs the jars that servers.sh knows by name. prepare writes the files that they need,
// sets Ready, and returns the main class with its arguments.
func startJava(ctx context.Context, name string, jvm []string, prepare func(*Process) ([]string, error)) (*Process, error) {
	java, err := javaFor(name)
	if err != nil {
		return nil, err
	}
	jars, err := Locate(name)
	if err != nil {
		return nil, err
	}
	p, err := NewProcess(name, 1)
	if err != nil {
		return nil, err
	}
	main, err := prepare(p)
	p.Command = slices.Concat([]string{java}, jvm, []string{"-cp", filepath.Join(jars, "*")}, main)
	return p.FirstStart(ctx, err)
}

func javaFor(name string) (string, error) {
	switch name {
	case "canal": // Its main class is run from source.
		javac, err := Locate("jdk")
		return filepath.Join(filepath.Dir(javac), "java"), err
	case "maxwell": // It needs Nashorn, which Java 15 dropped.
		return Locate("java-11")
	}
	return Locate("java")
}

func prepareCanal(p *Process, o ProducerOptions) ([]string, error) {
	root, err := Checkout()
	if err != nil {
		return nil, err
	}
	p.Ready = logsAgain(p, "find start position successfully")
	return []string{filepath.Join(root, "deploy", "canal", "Canal.java"), "canal.properties"},
		writeProperties(p, "canal.properties", o.over(map[string]string{
			"canal.instance.master.address": o.MySQL, "canal.instance.mysql.slaveId": replicaID(),
			"canal.instance.dbUsername": o.user(), "canal.instance.dbPassword": o.Password,
			"canal.instance.filter.regex": "(" + strings.Join(o.Databases, "|") + `)\..*`,
			"kafka.bootstrap.servers":     strings.Join(o.Brokers, ","), "kafka.acks": "all",
			"canal.mq.topic": o.Topic, "canal.mq.partition": "0", "canal.mq.flatMessage": "true",
		}))
}

func prepareMaxwell(p *Process, o ProducerOptions) ([]string, error) {
	host, port, _ := net.SplitHostPort(o.MySQL)
	p.Ready = logsAgain(p, "Binlog connected")
	return []string{"com.zendesk.maxwell.Maxwell", "--config", "maxwell.properties"},
		writeProperties(p, "maxwell.properties", o.over(map[string]string{
			"host": host, "port": port, "user": o.user(), "password": o.Password, "replica_server_id": replicaID(),
			"jdbc_options":    "allowPublicKeyRetrieval=true&serverTimezone=UTC",
			"schema_database": "maxwell_" + strings.NewReplacer(".", "_", "-", "_").Replace(o.Topic),
			"filter":          "exclude: *.*, include: /^(" + strings.Join(o.Databases, "|") + ")$/.*",
			"producer":        "kafka", "kafka.bootstrap.servers": strings.Join(o.Brokers, ","), "kafka_topic": o.Topic,
		}))
}

func (o ProducerOptions) user() string { return cmp.Or(o.User, "root") }

// over lays the caller's settings over ours.
func (o ProducerOptions) over(settings map[string]string) map[string]string {
	maps.Copy(settings, o.Settings)
	maps.DeleteFunc(settings, func(name, _ string) bool {
		value, given := o.Settings[name]
		return given && value == ""
	})
	return settings
}

// replicaID is above any port number, which is what the servers have as their ids.
func replicaID() string { return strconv.Itoa(1<<30 + rand.IntN(1<<30)) }

func writeProperties(p *Process, name string, properties map[string]string) error {
	return os.WriteFile(p.Path(name), encodeProperties(properties), 0o600)
}

// logsAgain is a Ready that waits for a phrase in the log, once more for each start.
func logsAgain(p *Process, phrase string) func(context.Context) error {
	read := 0
	return func(context.Context) error {
		log, err := os.ReadFile(p.Path("log"))
		if err != nil {
			return err
		}
		if !bytes.Contains(log[read:], []byte(phrase)) {
			return fmt.Errorf("it has not logged %q", phrase)
		}
		read = len(log)
		return nil
	}
}
