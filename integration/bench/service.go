package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/localserver"
)

// itemRule deletes. Lines add fields to it, and leave all else at its default.
const itemRule = `
rules:
  - name: item
    table: items
    key: "item:{id}"
`

// service is a rebuilder process, which may be stopped and started again.
type service struct {
	*localserver.Process
	name string
	rdb  redis.UniversalClient
}

func freshName() string { return "bench-" + strings.ToLower(rand.Text()[:8]) }

// newService configures a process that lasts until the line ends. config is the YAML beyond the servers, and may begin with more fields of mysql.
func (b *bench) newService(name, config string, command ...string) (*service, error) {
	p, err := localserver.NewRebuilder(b.binary, command...)
	if err != nil {
		return nil, err
	}
	b.atEnd = append(b.atEnd, p.Close)
	s := &service{Process: p, name: name, rdb: b.rdb}
	config = fmt.Sprintf("name: %s\nlisten: %s\nlog: {format: json}\nredis: {url: \"redis://%s\", cluster: %t}\nmysql:\n  url: \"mysql://root@%s/bench\"\n%s",
		name, p.Addr(), b.masters()[0].Addr(), b.cluster != nil, b.mysql.Addr(), config)
	return s, os.WriteFile(p.Path(localserver.ConfigFile), []byte(config), 0o600)
}

// startService runs a new deployment without Kafka, and waits until it is up to date.
func (b *bench) startService(ctx context.Context, config string) (*service, error) {
	s, err := b.newService(freshName(), config, "run")
	if err != nil {
		return nil, err
	}
	if err := s.Start(ctx); err != nil {
		return nil, err
	}
	return s, s.awaitWatermark(ctx, time.Now())
}

// stoppedService is a deployment that has saved its position, so that what is written next is its backlog.
func (b *bench) stoppedService(ctx context.Context, config string) (*service, error) {
	s, err := b.startService(ctx, config)
	if err != nil {
		return nil, err
	}
	return s, s.Stop()
}

// startWithKafka runs a reader and a worker of a new deployment.
func (b *bench) startWithKafka(ctx context.Context) (reader, worker *service, err error) {
	name, config := freshName(), fmt.Sprintf("kafka: {brokers: [%q]}", b.broker().Addr())+itemRule
	if reader, err = b.newService(name, config, "run", "--role", "reader"); err != nil {
		return nil, nil, err
	}
	if worker, err = b.newService(name, config, "run", "--role", "worker"); err != nil {
		return nil, nil, err
	}
	if err := errors.Join(reader.Start(ctx), worker.Start(ctx)); err != nil {
		return nil, nil, err
	}
	return reader, worker, worker.awaitWatermark(ctx, time.Now())
}

// awaitWatermark waits until rebuilder promises that every commit before a time is in Redis.
func (s *service) awaitWatermark(ctx context.Context, after time.Time) error {
	return s.awaitField(ctx, keyspace.WatermarkField, after)
}

// awaitField waits for a time in the rule's state to pass another.
func (s *service) awaitField(ctx context.Context, field string, after time.Time) error {
	return s.awaitRule(ctx, "item", field, after)
}

func (s *service) awaitRule(ctx context.Context, rule, field string, after time.Time) error {
	return await(ctx, "the rule's "+field, 5*time.Millisecond, func() (bool, error) {
		if _, ended := s.Exit(); ended {
			return false, fmt.Errorf("rebuilder exited; its log ends:\n%s", s.Log())
		}
		millis, err := s.rdb.HGet(ctx, keyspace.RuleState(s.name, rule), field).Int64()
		if errors.Is(err, redis.Nil) {
			return false, nil
		}
		return time.UnixMilli(millis).After(after), err
	})
}

// restart is when a reader was launched and began to read, when its first batch had
// been applied, and when the watermark passed its launch.
type restart struct{ launched, reading, applying, done time.Time }

func (r restart) took() time.Duration { return r.done.Sub(r.reading) }

// catchUp starts a stopped reader, and waits for its backlog.
func (s *service) catchUp(ctx context.Context) (r restart, err error) {
	r.launched = time.Now()
	if err := s.Launch(); err != nil {
		return r, err
	}
	if err := s.awaitField(ctx, "marked_at", r.launched); err != nil {
		return r, err
	}
	r.applying = time.Now()
	if err := s.awaitWatermark(ctx, r.launched); err != nil {
		return r, err
	}
	r.done = time.Now()
	r.reading, err = s.beganReading(r.launched)
	return r, err
}

func (s *service) beganReading(after time.Time) (time.Time, error) {
	log, err := os.ReadFile(s.Path("log"))
	if err != nil {
		return time.Time{}, err
	}
	for line := range strings.Lines(string(log)) {
		var entry struct {
			Time time.Time
			Msg  string
		}
		if json.Unmarshal([]byte(line), &entry) == nil && strings.HasPrefix(entry.Msg, "reading the ") && entry.Time.After(after) {
			return entry.Time, nil
		}
	}
	return time.Time{}, fmt.Errorf("rebuilder did not log when it began to read; its log ends:\n%s", s.Log())
}

// settle waits for the rechecks, and fails unless the process has applied this many changes without a sweep.
func (s *service) settle(ctx context.Context, changes int) error {
	err := await(ctx, "the rechecks", 250*time.Millisecond, func() (bool, error) {
		waiting, err := s.Metric(ctx, "rebuilder_recheck_keys")
		return waiting == 0, err
	})
	if err != nil {
		return err
	}
	applied, err := s.Metric(ctx, "rebuilder_changes_applied_total")
	if err != nil {
		return err
	}
	sweeps, err := s.Metric(ctx, "rebuilder_jobs_total", `kind="sweep"`)
	if err == nil && (int(applied) != changes || sweeps > 0) {
		err = fmt.Errorf("rebuilder applied %.0f of %d changes, with %.0f sweeps; its log ends:\n%s", applied, changes, sweeps, s.Log())
	}
	return err
}
