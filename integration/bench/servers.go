package main

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	_ "github.com/go-sql-driver/mysql"
	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/localserver"
	"github.com/rebuilder/rebuilder/internal/outage"
)

// bench is one run: its servers, and what it has measured so far.
type bench struct {
	options
	results
	conditions string

	mysql, redis *localserver.Process
	db           *sql.DB
	rdb          redis.UniversalClient
	items        *items
	// cluster is nil unless the current line uses one in place of redis.
	cluster []*localserver.Process
	// kafka and connect are nil while no line needs them.
	kafka   *localserver.Kafka
	connect *localserver.Process

	// atEnd is what the current line leaves to be closed.
	atEnd []func()
}

func mysqlSettings() []string {
	return []string{"--innodb-buffer-pool-size=1G", "--innodb-redo-log-capacity=1G", "--innodb-doublewrite=0"}
}

func (b *bench) start(ctx context.Context) (err error) {
	if b.mysql, err = localserver.StartMySQL(ctx, "9", mysqlSettings()...); err != nil {
		return err
	}
	if b.redis, err = localserver.StartRedis(ctx, "8"); err != nil {
		return err
	}
	b.rdb = redis.NewClient(&redis.Options{Addr: b.redis.Addr(), ReadTimeout: time.Minute})
	if b.db, err = createDatabase(ctx, b.mysql.Addr()); err != nil {
		return err
	}
	if b.items, err = createItems(ctx, b.db, b.scaled(500_000)); err != nil {
		return err
	}
	return b.describe(ctx)
}

func createDatabase(ctx context.Context, addr string) (*sql.DB, error) {
	server, err := sql.Open("mysql", "root@tcp("+addr+")/")
	if err != nil {
		return nil, err
	}
	defer server.Close()
	if _, err := server.ExecContext(ctx, "CREATE DATABASE bench"); err != nil {
		return nil, err
	}
	db, err := sql.Open("mysql", "root@tcp("+addr+")/bench?interpolateParams=true&multiStatements=true")
	if err == nil {
		db.SetMaxIdleConns(32)
	}
	return db, err
}

func (b *bench) describe(ctx context.Context) error {
	var mysql string
	if err := b.db.QueryRowContext(ctx, "SELECT VERSION()").Scan(&mysql); err != nil {
		return err
	}
	info, _ := os.ReadFile("/proc/cpuinfo") // Without it, the architecture stands in.
	_, processor, _ := strings.Cut(regexp.MustCompile(`model name.*`).FindString(string(info)), ": ")
	b.conditions = fmt.Sprintf("%d cores of %s for everything; %s, MySQL %s, Redis %s; scale %v, %d rounds.", runtime.NumCPU(), cmp.Or(processor, runtime.GOARCH),
		runtime.Version(), mysql, b.rdb.InfoMap(ctx, "server").Item("Server", "redis_version"), b.scale, b.repeats)
	return nil
}

// scaled keeps to whole hundreds, the rows of a transaction.
func (b *bench) scaled(n int) int { return max(1, int(float64(n)*b.scale/100)) * 100 }

func (b *bench) runLine(ctx context.Context, l line) error {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(b.repeats+3)*time.Duration(1+b.scale)*90*time.Second)
	defer b.endLine()
	defer cancel()
	b.stopUnneeded(l)
	if err := b.startNeeded(ctx, l); err != nil {
		return err
	}
	if err := b.rdb.FlushAll(ctx).Err(); err != nil {
		return err
	}
	return l.run(b, ctx)
}

func (b *bench) endLine() {
	for _, end := range slices.Backward(b.atEnd) {
		end()
	}
	b.atEnd = nil
}

func (b *bench) startNeeded(ctx context.Context, l line) (err error) {
	if l.kafka && b.kafka == nil {
		if b.kafka, err = startKafka(ctx); err != nil {
			return err
		}
	}
	if l.debezium && b.connect == nil {
		b.connect, err = localserver.StartConnect(ctx, []string{b.broker().Addr()}, jvmOptions("256M", "2G"))
	}
	return err
}

func (b *bench) stopUnneeded(l line) {
	if !l.debezium && b.connect != nil {
		b.connect.Close()
		b.connect = nil
	}
	if !l.kafka && b.kafka != nil {
		b.kafka.Close()
		b.kafka = nil
	}
}

func (b *bench) close() {
	b.stopUnneeded(line{})
	for _, server := range []*localserver.Process{b.mysql, b.redis} {
		if server != nil {
			server.Close()
		}
	}
}

func (b *bench) broker() *localserver.Process { return b.kafka.Brokers[0] }

// startKafka swaps the tests' JVM, which is made to start quickly, for the one that Kafka ships with.
func startKafka(ctx context.Context) (*localserver.Kafka, error) {
	kafka, err := localserver.StartKafka(ctx, localserver.KafkaOptions{})
	if err != nil {
		return nil, err
	}
	broker := kafka.Brokers[0]
	if err = broker.Stop(); err == nil {
		classes := broker.Command[slices.Index(broker.Command, "-cp"):]
		broker.Command = slices.Concat(broker.Command[:1], jvmOptions("1G", "1G"), classes)
		err = broker.Start(ctx)
	}
	if err != nil {
		kafka.Close()
		return nil, err
	}
	return kafka, nil
}

// jvmOptions are those of Kafka's own start scripts.
func jvmOptions(leastHeap, mostHeap string) []string {
	return []string{
		"-Xms" + leastHeap, "-Xmx" + mostHeap, "-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
		"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15", "-Djava.net.preferIPv4Stack=true", "-Dlog4j2.level=WARN",
	}
}

// await asks at each interval until the answer is yes.
func await(ctx context.Context, what string, interval time.Duration, done func() (bool, error)) error {
	err := outage.Poll(ctx, interval, func() (bool, error) {
		ok, err := done()
		return ok || err != nil, err
	})
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}

// rounds runs some sides in turn, round after round, and calls record after each round but those that warm up.
func (b *bench) rounds(warmUps int, record func(), sides ...func() error) error {
	for round := -warmUps; round < b.repeats; round++ {
		if err := inTurn(round, slices.Clone(sides)...); err != nil {
			return err
		}
		if round >= 0 {
			record()
		}
	}
	return nil
}

// inTurn runs the sides of a round, each first in every other round.
func inTurn(round int, sides ...func() error) error {
	if round%2 != 0 {
		slices.Reverse(sides)
	}
	for _, side := range sides {
		if err := side(); err != nil {
			return err
		}
	}
	return nil
}

func perSecond(n int, took time.Duration) float64 { return float64(n) / took.Seconds() }
