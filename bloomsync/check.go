package bloomsync

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"
)

// Answer is what a filter says of a key.
type Answer uint8

// The answers of a filter.
const (
	// Unknown means that the filter cannot say. Treat it as Maybe.
	Unknown Answer = iota
	// Maybe means that a row probably has the key.
	Maybe
	// Absent means that no row committed before the watermark has the key.
	Absent
)

// String returns "unknown", "maybe" or "absent".
func (a Answer) String() string {
	switch a {
	case Maybe:
		return "maybe"
	case Absent:
		return "absent"
	default:
		return "unknown"
	}
}

// Check answers for each key, at the cost of one Redis command each. With an
// error, every answer is Unknown.
func (f *Filter) Check(ctx context.Context, keys ...string) ([]Answer, error) {
	v, err := f.recentView(ctx)
	for tries := 0; err == nil && v.answers && tries < 3; tries++ {
		asked := v.list.Current
		var answers []Answer
		if answers, err = f.ask(ctx, asked, keys); err != nil {
			break
		}
		if v.recent() && !slices.Contains(answers, Unknown) {
			return answers, nil
		}
		// The reply outlasted the view, or a shard has gone, perhaps to a switch.
		if v, err = f.readView(ctx); err == nil && v.answers && v.list.Current.is(asked.ID) {
			return answers, nil
		}
	}
	return make([]Answer, len(keys)), err
}

func (f *Filter) ask(ctx context.Context, g *generation, keys []string) ([]Answer, error) {
	if len(keys) == 1 {
		cmd := f.checkCommand(ctx, g, keys[0])
		err := f.rdb.Process(ctx, cmd)
		return []Answer{answerOf(cmd.Val())}, err
	}
	cmds, err := pipelined(ctx, f.rdb, keys, pipelineSize, func(p redis.Pipeliner, key string) *redis.IntSliceCmd {
		cmd := f.checkCommand(ctx, g, key)
		_ = p.Process(ctx, cmd) // It only queues.
		return cmd
	})
	answers := make([]Answer, len(cmds))
	for i, cmd := range cmds {
		answers[i] = answerOf(cmd.Val())
	}
	return answers, err
}

// checkCommand reads a shard's "complete" mark and a key's bits at one instant.
func (f *Filter) checkCommand(ctx context.Context, g *generation, key string) *redis.IntSliceCmd {
	args := make([]any, 0, 5+3*g.Hashes)
	args = append(args, "bitfield_ro", f.shardKey(g, g.shardOf(key)), "GET", "u1", 0)
	for _, offset := range g.offsets(key) {
		args = append(args, "GET", "u1", offset)
	}
	return redis.NewIntSliceCmd(ctx, args...)
}

func answerOf(bits []int64) Answer {
	switch {
	case len(bits) == 0 || bits[0] == 0:
		return Unknown
	case slices.Contains(bits, 0):
		return Absent
	default:
		return Maybe
	}
}
