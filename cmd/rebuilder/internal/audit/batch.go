package audit

import (
	"context"
	"strings"

	"github.com/redis/go-redis/v9"
)

// batch is a pipeline that does without the commands that Redis refuses.
type batch struct {
	pipe     redis.Pipeliner
	commands []string
	refusals *refusals
}

func (p *prober) newBatch() *batch { return &batch{pipe: p.node.Pipeline(), refusals: p.refusals} }

// ask queues a command of one or two words. The reply stays empty if Redis has refused it before.
func (b *batch) ask(ctx context.Context, command, argument string) *redis.Cmd {
	if b.refusals.has(command) {
		return redis.NewCmd(ctx)
	}
	b.commands = append(b.commands, command)
	if first, second, ok := strings.Cut(command, " "); ok {
		return b.pipe.Do(ctx, first, second, argument)
	}
	return b.pipe.Do(ctx, command, argument)
}

func (b *batch) run(ctx context.Context) error {
	replies, err := b.pipe.Exec(ctx)
	if err != nil && !hasPrefix(err, "") {
		return err // not a reply from Redis
	}
	for i, reply := range replies {
		if err := b.refusals.note(b.commands[i], reply.Err()); err != nil {
			return err
		}
	}
	return nil
}

func text(reply *redis.Cmd) string {
	value, _ := reply.Val().(string)
	return value
}

func number(reply *redis.Cmd) int64 {
	value, _ := reply.Val().(int64)
	return value
}
