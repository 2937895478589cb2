package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/rebuilder/rebuilder/internal/localserver"
)

var (
	//go:embed shop.sql
	shopSQL string
	//go:embed rebuilder.yaml
	configTemplate string
)

// stack is the servers and rebuilder, as local processes.
type stack struct {
	mysql, redis, rebuilder *localserver.Process
	kafka                   *localserver.Kafka
}

func (s *stack) start(ctx context.Context, o options) error {
	if err := s.startServers(ctx, o.kafka); err != nil {
		return err
	}
	fmt.Println("Loading the shop and starting rebuilder...")
	db, err := openMySQL("root@"+s.mysql.Addr(), "")
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.ExecContext(ctx, shopSQL); err != nil {
		return fmt.Errorf("load the shop: %w", err)
	}
	return s.startRebuilder(ctx, o.binary)
}

func (s *stack) startServers(ctx context.Context, withKafka bool) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		s.mysql, err = localserver.StartMySQL(ctx, "9")
		return err
	})
	group.Go(func() (err error) {
		s.redis, err = localserver.StartRedis(ctx, "8", localserver.WithoutDangerousCommands()...)
		return err
	})
	if !withKafka {
		fmt.Println("Starting MySQL and Redis...")
		return group.Wait()
	}
	group.Go(func() (err error) {
		s.kafka, err = localserver.StartKafka(ctx, localserver.KafkaOptions{})
		return err
	})
	fmt.Println("Starting MySQL, Redis and Kafka...")
	return group.Wait()
}

func (s *stack) startRebuilder(ctx context.Context, binary string) (err error) {
	if binary, err = filepath.Abs(binary); err != nil {
		return err
	}
	if s.rebuilder, err = localserver.NewRebuilder(binary, "run"); err != nil {
		return err
	}
	if err := os.WriteFile(s.config(), []byte(s.configText()), 0o600); err != nil {
		return err
	}
	return s.rebuilder.Start(ctx)
}

// configText fills the variables in, so that the file serves for other commands too.
func (s *stack) configText() string {
	values := map[string]string{
		"MYSQL_ADDR": s.mysql.Addr(), "MYSQL_PASSWORD": "demo", "REDIS_ADDR": s.redis.Addr(), "LISTEN": s.rebuilder.Addr(),
	}
	text := configTemplate
	if s.kafka == nil {
		text, _, _ = strings.Cut(text, "\nkafka:") // the last section
	} else {
		values["KAFKA_ADDR"] = s.kafka.Brokers[0].Addr()
	}
	return os.Expand(text, func(name string) string { return values[name] })
}

func (s *stack) config() string { return s.rebuilder.Path(localserver.ConfigFile) }

func (s *stack) addresses() addresses {
	return addresses{mysql: "root@" + s.mysql.Addr(), redis: s.redis.Addr(), rebuilder: s.rebuilder.Addr()}
}

func (s *stack) close() {
	for _, process := range []*localserver.Process{s.rebuilder, s.redis, s.mysql} {
		if process != nil {
			process.Close()
		}
	}
	if s.kafka != nil {
		s.kafka.Close()
	}
}
