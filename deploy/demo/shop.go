package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/outage"
)

// shop stands for the application: it writes to MySQL and reads from Redis.
type shop struct {
	db    *sql.DB
	redis *redis.Client
}

func openShop(at addresses) (*shop, error) {
	db, err := openMySQL(at.mysql, "shop")
	if err != nil {
		return nil, err
	}
	return &shop{db: db, redis: redis.NewClient(&redis.Options{Addr: at.redis})}, nil
}

func openMySQL(address, database string) (*sql.DB, error) {
	u, err := url.Parse("mysql://" + address)
	if err != nil {
		return nil, errors.New("the address of MySQL must look like user:password@host:port")
	}
	config := mysql.NewConfig()
	config.Net, config.Addr, config.DBName, config.MultiStatements = "tcp", u.Host, database, true
	config.User = u.User.Username()
	config.Passwd, _ = u.User.Password()
	return sql.Open("mysql", config.FormatDSN())
}

func (s *shop) close() {
	_ = s.db.Close()
	_ = s.redis.Close()
}

// play makes the scene's change, and times it from sending the statement to reading the new value.
func (s *shop) play(ctx context.Context, scene scene) error {
	if err := s.prepare(ctx, scene); err != nil {
		return err
	}
	fmt.Printf("\n%s\n  Redis  %s = %s\n  MySQL  %s\n", scene.title, scene.key, scene.before, scene.change)
	start := time.Now()
	if _, err := s.db.ExecContext(ctx, scene.change); err != nil {
		return err
	}
	if err := s.awaitValue(ctx, scene.key, scene.after); err != nil {
		return err
	}
	fmt.Printf("  Redis  %s = %s   after %.1f ms\n", scene.key, scene.after, time.Since(start).Seconds()*1000)
	return nil
}

func (s *shop) prepare(ctx context.Context, scene scene) error {
	if err := s.db.PingContext(ctx); err != nil {
		return err
	}
	if scene.cached {
		if err := s.redis.Set(ctx, scene.key, scene.before, time.Hour).Err(); err != nil {
			return err
		}
	}
	return s.awaitValue(ctx, scene.key, scene.before)
}

func (s *shop) awaitValue(ctx context.Context, key, want string) error {
	return await(ctx, key+" to be "+want, func(ctx context.Context) error {
		got, err := s.read(ctx, key)
		if err == nil && got != want {
			return fmt.Errorf("it is %s", got)
		}
		return err
	})
}

func (s *shop) read(ctx context.Context, key string) (string, error) {
	value, err := s.redis.Get(ctx, key).Result()
	switch {
	case errors.Is(err, redis.Nil):
		return missing, nil
	case redis.HasErrorPrefix(err, "WRONGTYPE"):
		return s.readSortedSet(ctx, key)
	default:
		return value, err
	}
}

func (s *shop) readSortedSet(ctx context.Context, key string) (string, error) {
	members, err := s.redis.ZRangeWithScores(ctx, key, 0, -1).Result()
	pairs := make([]string, len(members))
	for i, member := range members {
		pairs[i] = fmt.Sprintf("%s: %g", member.Member, member.Score)
	}
	return "{" + strings.Join(pairs, ", ") + "}", err
}

// await polls until check passes, for a minute at most.
func await(ctx context.Context, what string, check func(context.Context) error) error {
	end := time.Now().Add(time.Minute)
	return outage.Poll(ctx, 200*time.Microsecond, func() (bool, error) {
		if err := check(ctx); err != nil {
			return time.Now().After(end), fmt.Errorf("waited a minute for %s: %w", what, err)
		}
		return true, nil
	})
}
