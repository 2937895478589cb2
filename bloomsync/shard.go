package bloomsync

import (
	"context"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"
)

// pipelineSize bounds the commands in a pipeline, so that other clients are not held up.
const pipelineSize = 256

func (f *Filter) shardKey(g *generation, shard int) string {
	return f.prefix + g.ID + ":" + strconv.Itoa(shard)
}

// shardRange returns the numbers of n shards, from first and wrapping round.
func shardRange(g *generation, first, n int) []int {
	shards := make([]int, min(n, g.Shards))
	for i := range shards {
		shards[i] = (first + i) % g.Shards
	}
	return shards
}

func allShards(g *generation) []int { return shardRange(g, 0, g.Shards) }

// pipelined queues a command for each item, size at a time, and returns what queue returned.
func pipelined[T, C any](ctx context.Context, rdb redis.Cmdable, items []T, size int, queue func(redis.Pipeliner, T) C) ([]C, error) {
	results := make([]C, 0, len(items))
	for chunk := range slices.Chunk(items, size) {
		p := rdb.Pipeline()
		for _, item := range chunk {
			results = append(results, queue(p, item))
		}
		if _, err := p.Exec(ctx); err != nil {
			return nil, err
		}
	}
	return results, nil
}

// inspect counts the bits of those shards that are complete, and returns the others.
func (f *Filter) inspect(ctx context.Context, g *generation, shards []int) (c fillStats, missing []int, err error) {
	type reply struct{ complete, set *redis.IntCmd }
	replies, err := pipelined(ctx, f.rdb, shards, pipelineSize, func(p redis.Pipeliner, shard int) reply {
		key := f.shardKey(g, shard)
		return reply{p.GetBit(ctx, key, 0), p.BitCount(ctx, key, &redis.BitCount{Start: headerBytes, End: -1})}
	})
	for i, r := range replies {
		if r.complete.Val() == 1 {
			c.count(g, int(r.set.Val()))
		} else {
			missing = append(missing, shards[i])
		}
	}
	return c, missing, err
}

func (f *Filter) unlinkShards(ctx context.Context, g *generation) error {
	_, err := pipelined(ctx, f.rdb, allShards(g), pipelineSize, func(p redis.Pipeliner, shard int) *redis.IntCmd {
		return p.Unlink(ctx, f.shardKey(g, shard))
	})
	return err
}
