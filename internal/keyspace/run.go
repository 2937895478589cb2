package keyspace

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// Call is one run of a script.
type Call struct {
	Keys []string
	Args []any
}

// command is what Script.EvalSha would send, without its allocation for each key.
func (c Call) command(ctx context.Context, script *redis.Script) *redis.Cmd {
	const firstKey = 3
	args := append(make([]any, 0, firstKey+len(c.Keys)+len(c.Args)), "evalsha", script.Hash(), len(c.Keys))
	for i := range c.Keys {
		args = append(args, &c.Keys[i])
	}
	cmd := redis.NewCmd(ctx, append(args, c.Args...)...)
	if len(c.Keys) > 0 {
		cmd.SetFirstKeyPos(firstKey)
	}
	return cmd
}

// Run runs a script several times in one pipeline, and returns each reply with its own error.
// Unlike Script.Run in a pipeline, it sends the source to a server that lacks it.
func Run(ctx context.Context, rdb redis.Cmdable, script *redis.Script, calls []Call) []*redis.Cmd {
	replies := make([]*redis.Cmd, len(calls))
	pipe := rdb.Pipeline()
	for i, call := range calls {
		replies[i] = call.command(ctx, script)
		_ = pipe.Process(ctx, replies[i]) // It only queues the command.
	}
	_, _ = pipe.Exec(ctx)
	for i, call := range calls {
		if redis.HasErrorPrefix(replies[i].Err(), "NOSCRIPT") {
			replies[i] = script.Eval(ctx, pipe, call.Keys, call.Args...)
		}
	}
	_, _ = pipe.Exec(ctx)
	return replies
}
