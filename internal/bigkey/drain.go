package bigkey

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/outage"
)

// drainBatch is how many members one command removes: well under a millisecond's work.
const drainBatch = 500

// drain removes a collection's members in batches, resting as long as it works, and then unlinks what is left.
func drain(ctx context.Context, rdb redis.UniversalClient, key string, removed func(members int)) error {
	kind, err := rdb.Type(ctx, key).Result()
	if err != nil {
		return err
	}
	for cursor, more := uint64(0), true; more; more = cursor != 0 {
		began := time.Now()
		var n int64
		if n, cursor, err = drainStep(ctx, rdb, key, kind, cursor); err != nil {
			return err
		}
		removed(int(n))
		if err := outage.Sleep(ctx, time.Since(began)); err != nil {
			return err
		}
	}
	return rdb.Unlink(ctx, key).Err()
}

// drainStep removes one batch. The next cursor is 0 after the last.
func drainStep(ctx context.Context, rdb redis.UniversalClient, key, kind string, cursor uint64) (removed int64, next uint64, err error) {
	if kind == "list" {
		return trimList(ctx, rdb, key)
	}
	remove, stride := map[string]string{"hash": "HDEL", "zset": "ZREM", "set": "SREM"}[kind], 2
	switch remove {
	case "":
		return 0, 0, nil
	case "SREM":
		stride = 1
	}
	items, next, err := keyspace.ScanMembers(ctx, rdb, kind, key, cursor, drainBatch).Result()
	if err != nil || len(items) == 0 {
		return 0, next, err
	}
	args := []any{remove, key}
	for i := 0; i < len(items); i += stride {
		args = append(args, items[i])
	}
	removed, err = rdb.Do(ctx, args...).Int64()
	return removed, next, err
}

func trimList(ctx context.Context, rdb redis.Cmdable, key string) (removed int64, left uint64, err error) {
	length, err := rdb.LLen(ctx, key).Result()
	if err != nil {
		return 0, 0, err
	}
	removed = min(length, drainBatch)
	return removed, uint64(length - removed), rdb.LTrim(ctx, key, drainBatch, -1).Err()
}
