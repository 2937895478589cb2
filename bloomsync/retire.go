package bloomsync

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
)

// Invalidate says that keys may have been missed. Once it returns, every process
// gets Unknown until a build that began after the call is done. It is safe to
// repeat, and works on a full Redis.
func (f *Filter) Invalidate(ctx context.Context) error {
	l, err := f.update(ctx, func(l *list) {
		l.retire(&l.Current)
		l.retire(&l.Next)
	})
	if err != nil {
		return err
	}
	if err := f.settle(ctx, l); err != nil {
		return err
	}
	return f.purge(ctx, l)
}

// Drop removes the filter from Redis.
func (f *Filter) Drop(ctx context.Context) error {
	if err := f.Invalidate(ctx); err != nil {
		return err
	}
	if err := f.tidy(ctx); err != nil {
		return err
	}
	return f.rdb.Unlink(ctx, f.listKey()).Err()
}

// purge removes the shards of l's retired generations, and only then takes those off the list.
func (f *Filter) purge(ctx context.Context, l list) error {
	if len(l.Retired) == 0 {
		return nil
	}
	for _, g := range l.Retired {
		if err := f.unlinkShards(ctx, &g); err != nil {
			return err
		}
	}
	_, err := f.update(ctx, func(now *list) {
		now.Retired = slices.DeleteFunc(now.Retired, func(g generation) bool {
			return slices.ContainsFunc(l.Retired, func(removed generation) bool { return removed.ID == g.ID })
		})
	})
	return err
}

// tidy walks Redis for shards that no list names: those of an evicted list, or
// of a builder that woke after its generation was purged.
func (f *Filter) tidy(ctx context.Context) error {
	shardName := regexp.MustCompile(`^([A-Z2-7]{12}):[0-9]+$`)
	err := keyspace.Scan(ctx, f.rdb, keyspace.Escape(f.prefix)+"*", func(keys []string) error {
		if len(keys) == 0 {
			return nil
		}
		// Read after the page: a generation is listed before it has shards.
		l, err := f.readList(ctx)
		if err != nil {
			return err
		}
		dead := slices.DeleteFunc(keys, func(key string) bool {
			name := shardName.FindStringSubmatch(strings.TrimPrefix(key, f.prefix))
			return name == nil || l.live(name[1])
		})
		_, err = pipelined(ctx, f.rdb, dead, pipelineSize, func(p redis.Pipeliner, key string) *redis.IntCmd { return p.Unlink(ctx, key) })
		return err
	})
	if err != nil {
		return err
	}
	l, err := f.update(ctx, func(l *list) { l.Untidy = l.Next != nil })
	if err != nil {
		return err
	}
	return f.purge(ctx, l)
}
