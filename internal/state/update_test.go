package state

import (
	"context"
	"errors"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

// overloaded is a process whose pipelines wait in line. Between them it calls meanwhile.
type overloaded struct {
	line      *semaphore.Weighted
	meanwhile func() error
}

func (overloaded) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (overloaded) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (o overloaded) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if cmds[0].Name() != "evalsha" { // a new connection's
			return next(ctx, cmds)
		}
		if err := o.line.Acquire(ctx, 1); err != nil {
			return err
		}
		defer o.line.Release(1)
		return errors.Join(o.meanwhile(), next(ctx, cmds))
	}
}

func TestManyChangesAtOnceGetPastAnotherWorkersMarks(t *testing.T) {
	const changes = 100
	f := flowing(t)
	ctx, giveUp := context.WithCancelCause(t.Context())
	defer giveUp(nil)
	calls := 0
	f.rdb.AddHook(overloaded{semaphore.NewWeighted(1), func() error {
		if calls++; calls > 5*changes {
			giveUp(errors.New("they keep each other's reads out of date"))
		}
		if calls%10 != 0 {
			return nil
		}
		return f.rdb.HSet(ctx, f.rule.key, "marked_at", calls).Err()
	}})
	var group errgroup.Group
	for i := range changes {
		group.Go(func() error { return f.rule.Enqueue(ctx, Retry, "a test", []Entry{{Key: strconv.Itoa(i)}}) })
	}
	require.NoError(t, errors.Join(group.Wait(), context.Cause(ctx)))
	assert.GreaterOrEqual(t, calls, changes)
	assert.Len(t, must(f.rule.Queue(ctx, Retry)), changes)
}
