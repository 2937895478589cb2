package bigkey

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// Key is a key with its size.
type Key struct {
	Name string
	// Type is Redis's name for it, and "none" for a key that does not exist.
	Type string
	// Size is a string's bytes, or a collection's members. It is 0 for the type of a module.
	Size int64
	// Memory is Redis's estimate in bytes, or 0 if that was withheld or not asked for.
	Memory int64
}

// Limits are the sizes above which a key is big.
type Limits struct{ StringBytes, Members int }

// IsBig reports whether a key is over its limit.
func (l Limits) IsBig(k Key) bool { return l.excess(k) > 1 }

// excess is a key's size as a multiple of its limit.
func (l Limits) excess(k Key) float64 {
	if k.Type == "string" {
		return float64(k.Size) / float64(l.StringBytes)
	}
	return float64(k.Size) / float64(l.Members)
}

// Measure returns the type and size of each key. One that changes its type meanwhile has the size 0.
func Measure(ctx context.Context, rdb redis.Cmdable, names []string) ([]Key, error) {
	pipe, kinds := rdb.Pipeline(), make([]*redis.StatusCmd, len(names))
	for i, name := range names {
		kinds[i] = pipe.Type(ctx, name)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	lengths := map[string]func(context.Context, string) *redis.IntCmd{
		"string": pipe.StrLen, "hash": pipe.HLen, "set": pipe.SCard, "zset": pipe.ZCard, "list": pipe.LLen, "stream": pipe.XLen,
	}
	keys, sizes := make([]Key, len(names)), map[int]*redis.IntCmd{}
	for i, name := range names {
		keys[i] = Key{Name: name, Type: kinds[i].Val()}
		if length, ok := lengths[keys[i].Type]; ok {
			sizes[i] = length(ctx, name)
		}
	}
	_, _ = pipe.Exec(ctx) // Each reply has its own error.
	for i, size := range sizes {
		if err := size.Err(); err != nil && !redis.HasErrorPrefix(err, "WRONGTYPE") {
			return nil, err
		}
		keys[i].Size = size.Val()
	}
	return keys, nil
}

// weigh fills in Memory, which Redis estimates from a few members.
func weigh(ctx context.Context, rdb redis.Cmdable, keys []Key) {
	pipe, usages := rdb.Pipeline(), make([]*redis.IntCmd, len(keys))
	for i, k := range keys {
		usages[i] = pipe.MemoryUsage(ctx, k.Name)
	}
	_, _ = pipe.Exec(ctx) // Managed services withhold the command.
	for i, usage := range usages {
		keys[i].Memory = usage.Val()
	}
}
