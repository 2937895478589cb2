package cache

import (
	"cmp"
	"context"
	"slices"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

// cluster is the application's cluster client with each command behind the
// breaker of its key's master. That holds for the methods below, which are those
// that this package, leases and the bloom filter use. Any other goes unguarded.
type cluster struct {
	redis.UniversalClient
	masters *masters
}

func newCluster(client *Client, rdb clusterClient) *cluster {
	return &cluster{UniversalClient: rdb, masters: &masters{client: client, rdb: rdb, byAddr: map[string]*master{}}}
}

func (c *cluster) Process(ctx context.Context, cmd redis.Cmder) error {
	err := c.masters.guard(ctx, keyOf(cmd), func() error { return c.UniversalClient.Process(ctx, cmd) })
	cmd.SetErr(err)
	return err
}

func (c *cluster) Get(ctx context.Context, key string) *redis.StringCmd {
	return send(ctx, c, c.draft().Get(ctx, key))
}

func (c *cluster) HGet(ctx context.Context, key, field string) *redis.StringCmd {
	return send(ctx, c, c.draft().HGet(ctx, key, field))
}

func (c *cluster) SCard(ctx context.Context, key string) *redis.IntCmd {
	return send(ctx, c, c.draft().SCard(ctx, key))
}

func (c *cluster) Unlink(ctx context.Context, keys ...string) *redis.IntCmd {
	return send(ctx, c, c.draft().Unlink(ctx, keys...))
}

func (c *cluster) Eval(ctx context.Context, script string, keys []string, args ...any) *redis.Cmd {
	return send(ctx, c, c.draft().Eval(ctx, script, keys, args...))
}

func (c *cluster) Pipeline() redis.Pipeliner { return splitPipeline{c.draft(), c} }

func (c *cluster) Pipelined(ctx context.Context, queue func(redis.Pipeliner) error) ([]redis.Cmder, error) {
	p := c.Pipeline()
	if err := queue(p); err != nil {
		return nil, err
	}
	return p.Exec(ctx)
}

// draft builds commands without sending them.
func (c *cluster) draft() redis.Pipeliner { return c.UniversalClient.Pipeline() }

func send[C redis.Cmder](ctx context.Context, c *cluster, cmd C) C {
	_ = c.Process(ctx, cmd) // cmd has the error.
	return cmd
}

// keyOf returns a command's first key.
func keyOf(cmd redis.Cmder) string {
	at := 1
	if cmd.Name() == "eval" {
		at = 3
	}
	key, _ := cmd.Args()[at].(string)
	return key
}

// splitPipeline sends each master a pipeline of its own, since go-redis can fail all of one for a single master.
type splitPipeline struct {
	redis.Pipeliner
	cluster *cluster
}

func (p splitPipeline) Exec(ctx context.Context) ([]redis.Cmder, error) {
	all := slices.Clone(p.Cmds())
	p.Discard()
	ms := p.cluster.masters
	if err := ms.ready(ctx); err != nil {
		return all, fail(all, err)
	}
	_ = eachMaster(ctx, ms, all, keyOf, func(cmds []redis.Cmder) error {
		err := ms.guard(ctx, keyOf(cmds[0]), func() error {
			own := p.cluster.draft()
			_ = own.BatchProcess(ctx, cmds...) // It only queues.
			_, err := own.Exec(ctx)
			return cmp.Or(firstError(cmds), err)
		})
		if isOutage(err) {
			return fail(cmds, err)
		}
		return err
	})
	return all, firstError(all)
}

// fail gives every command an error, since one that got no reply looks like one that got an empty one.
func fail(cmds []redis.Cmder, err error) error {
	for _, cmd := range cmds {
		cmd.SetErr(err)
	}
	return err
}

// eachMaster calls do with the items of each master, all at once, and returns
// one of the errors. The slots must be loaded.
func eachMaster[T any](ctx context.Context, ms *masters, items []T, key func(T) string, do func([]T) error) error {
	groups := map[string][]T{}
	for _, item := range items {
		addr, _ := ms.locate(ctx, key(item)) // do meets the error again.
		groups[addr] = append(groups[addr], item)
	}
	if len(groups) == 1 {
		return do(items)
	}
	var running errgroup.Group
	for _, group := range groups {
		running.Go(func() error { return do(group) })
	}
	return running.Wait()
}
