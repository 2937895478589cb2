package bigkey

import (
	"context"
	_ "embed"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
)

//go:embed settle.lua
var settleScript string

// Deadlines stand in for the TTLs of big collections, which Redis would free in one blocking step.
type Deadlines struct {
	rdb redis.UniversalClient
	key string
}

// NewDeadlines opens the deadlines of the deployment with this name. Their key's name holds the format version.
func NewDeadlines(rdb redis.UniversalClient, name string) *Deadlines {
	return &Deadlines{rdb: rdb, key: keyspace.Prefix(name) + "deadlines:v1"}
}

// Set gives a key a deadline, ttl from now. A ttl of zero takes it away.
func (d *Deadlines) Set(ctx context.Context, key string, ttl time.Duration) error {
	if ttl == 0 {
		return d.rdb.ZRem(ctx, d.key, key).Err()
	}
	return d.rdb.ZAdd(ctx, d.key, after(key, ttl)).Err()
}

// SetIfNone gives a key a deadline unless it has one.
func (d *Deadlines) SetIfNone(ctx context.Context, key string, ttl time.Duration) error {
	return d.rdb.ZAddNX(ctx, d.key, after(key, ttl)).Err()
}

func after(key string, ttl time.Duration) redis.Z {
	return redis.Z{Member: key, Score: float64(time.Now().Add(ttl).UnixMilli())}
}

// Expire calls remove for each key whose deadline has come, unless it has since been given a TTL.
func (d *Deadlines) Expire(ctx context.Context, remove func(key string) error) error {
	_ = d.rdb.Touch(ctx, d.key).Err() // Our other commands leave it looking unused, and so first to be evicted.
	for {
		due, err := d.rdb.ZRangeArgsWithScores(ctx, dueNow(d.key)).Result()
		if err != nil || len(due) == 0 {
			return err
		}
		for _, z := range due {
			key, _ := z.Member.(string)
			ttl, err := d.rdb.PTTL(ctx, key).Result()
			if err == nil && ttl == -1 {
				err = remove(key)
			}
			if err == nil {
				err = d.rdb.Eval(ctx, settleScript, []string{d.key}, key, z.Score).Err()
			}
			if err != nil {
				return err
			}
		}
	}
}
