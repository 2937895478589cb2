package cache

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"
)

// call runs commands on c.rdb behind the breakers. A missing key is no error.
func (c *Client) call(ctx context.Context, commands func() error) error {
	err := ended(ctx)
	switch {
	case err != nil:
		return err // which is not held against Redis
	case c.cluster != nil:
		err = commands() // Each finds its master's breaker.
	default:
		err = c.breaker.run(commands)
	}
	if err == nil || errors.Is(err, redis.Nil) {
		return nil
	}
	if !errors.Is(err, ErrUnavailable) {
		c.opts.Hooks.error(err)
	}
	return err
}

// faults says which items of a pipeline failed. Outside a cluster, they fail together.
type faults struct {
	err  error
	each []error // nil if err holds for every item
}

func (f faults) of(item int) error {
	if f.each == nil {
		return f.err
	}
	return f.each[item]
}

// total reports whether the pipeline failed as a whole.
func (f faults) total() bool { return f.err != nil && f.each == nil }

// pipeline is call for a pipeline. Unless it fails before sending, it calls queue
// for each item, which must queue the same number of commands each time.
func (c *Client) pipeline(ctx context.Context, items int, queue func(p redis.Pipeliner, i int)) (f faults) {
	f.err = c.call(ctx, func() error {
		p := c.rdb.Pipeline()
		for i := range items {
			queue(p, i)
		}
		cmds, err := p.Exec(ctx)
		if err != nil && c.cluster != nil && items > 0 {
			for item := range slices.Chunk(cmds, len(cmds)/items) {
				f.each = append(f.each, firstError(item))
			}
		}
		return cmp.Or(firstError(cmds), err)
	})
	return f
}

// firstError passes over missing keys, and prefers any other error to an open breaker.
func firstError(cmds []redis.Cmder) (unavailable error) {
	for _, cmd := range cmds {
		switch err := cmd.Err(); {
		case err == nil || errors.Is(err, redis.Nil):
		case errors.Is(err, ErrUnavailable):
			unavailable = err
		default:
			return err
		}
	}
	return unavailable
}
