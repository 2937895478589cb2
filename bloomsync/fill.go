package bloomsync

import (
	"context"
	_ "embed"
	"math/bits"
	"slices"

	"github.com/redis/go-redis/v9"
)

var (
	//go:embed prepare.lua
	prepareScript string
	//go:embed merge.lua
	mergeScript string
)

// mergeSize is how many shards one pipeline uploads.
const mergeSize = 8

// draft is what a walk found for one shard.
type draft struct {
	key     string
	created int64
	bits    []byte
}

// fill makes shards of a listed generation complete. It returns the statistics of
// what the table put into them, and how many keys that was.
//
// A shard exists before the walk begins, so each key is either seen by the walk
// or added to the shard. If the shard is evicted in between, it loses the keys
// that were added and its creation time together: the merge is then refused, and
// the shard is left for a repair. The same holds for a builder that was frozen.
func (f *Filter) fill(ctx context.Context, g *generation, shards []int, keys Keys) (c fillStats, walked uint64, err error) {
	for window := range slices.Chunk(shards, f.window) {
		drafts, err := f.prepare(ctx, g, window)
		if err != nil {
			return c, 0, err
		}
		n, err := walk(ctx, g, drafts, keys)
		if err != nil {
			return c, 0, err
		}
		if err := f.merge(ctx, g, window, drafts); err != nil {
			return c, 0, err
		}
		walked += n
		for _, d := range drafts {
			c.count(g, onesCount(d.bits))
		}
	}
	return c, walked, nil
}

func (f *Filter) prepare(ctx context.Context, g *generation, shards []int) (map[int]*draft, error) {
	cmds, err := pipelined(ctx, f.rdb, shards, pipelineSize, func(p redis.Pipeliner, shard int) *redis.Cmd {
		return p.Eval(ctx, prepareScript, []string{f.shardKey(g, shard)}, g.shardBytes()-1)
	})
	drafts := make(map[int]*draft, len(shards))
	for i, cmd := range cmds {
		created, err := cmd.Int64()
		if err != nil {
			return nil, err
		}
		drafts[shards[i]] = &draft{key: f.shardKey(g, shards[i]), created: created, bits: make([]byte, g.Bits/8)}
	}
	return drafts, err
}

func walk(ctx context.Context, g *generation, drafts map[int]*draft, keys Keys) (n uint64, err error) {
	err = keys.Walk(ctx, func(keys []string) error {
		for _, key := range keys {
			if d := drafts[g.shardOf(key)]; d != nil {
				n++
				for _, offset := range g.offsets(key) {
					d.bits[offset/8-headerBytes] |= 0x80 >> (offset % 8)
				}
			}
		}
		return ctx.Err()
	})
	return n, err
}

func (f *Filter) merge(ctx context.Context, g *generation, shards []int, drafts map[int]*draft) error {
	// A shard that was prepared after its generation was purged gets no keys added.
	l, err := f.readList(ctx)
	if err != nil {
		return err
	}
	if !l.live(g.ID) {
		return errSuperseded
	}
	_, err = pipelined(ctx, f.rdb, shards, mergeSize, func(p redis.Pipeliner, shard int) *redis.Cmd {
		d := drafts[shard]
		return p.Eval(ctx, mergeScript, []string{d.key}, d.created, d.bits)
	})
	return err
}

func onesCount(data []byte) (n int) {
	for _, b := range data {
		n += bits.OnesCount8(b)
	}
	return n
}
