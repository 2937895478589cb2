package cache

import (
	"context"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"
)

// Walk calls visit with each field of a hash, by HSCAN, until visit fails. A
// field may come twice, and one that changes during the walk may be left out.
//
// Walk returns [ErrNotCached] if the hash or any part of it is missing, or is
// beyond the rule's MaxStaleness. It looks before it starts, but a part can also
// go during the walk, after some calls of visit.
func (h *Hash) Walk(ctx context.Context, key string, visit func(field, value string) error) error {
	parts := h.parts(key)
	if err := h.requireParts(ctx, parts); err != nil {
		return err
	}
	for _, part := range parts {
		for cursor, first := "0", true; first || cursor != "0"; first = false {
			next, pairs, err := h.scan(ctx, part, cursor)
			if err != nil {
				return err
			}
			for i := 0; i < len(pairs); i += 2 {
				if err := visit(pairs[i].(string), pairs[i+1].(string)); err != nil {
					return err
				}
			}
			cursor = next
		}
	}
	return nil
}

func (h *Hash) requireParts(ctx context.Context, parts []string) error {
	if !h.fresh(ctx) {
		return fmt.Errorf("%w within MaxStaleness", ErrNotCached)
	}
	cmds := make([]*redis.IntCmd, len(parts))
	err := h.client.pipeline(ctx, len(parts), func(p redis.Pipeliner, i int) { cmds[i] = p.Exists(ctx, parts[i]) }).err
	if err != nil {
		return fmt.Errorf("cache: walking a hash: %w", err)
	}
	if slices.ContainsFunc(cmds, func(exists *redis.IntCmd) bool { return exists.Val() == 0 }) {
		return ErrNotCached
	}
	return nil
}

// scan goes through a script, since a bare HSCAN of a hash that has gone looks like its last page.
func (h *Hash) scan(ctx context.Context, part, cursor string) (next string, pairs []any, err error) {
	var reply []any
	err = h.client.call(ctx, func() (err error) {
		reply, err = h.client.rdb.Eval(ctx, presentScript, []string{part}, "HSCAN", cursor, "COUNT", hashPage).Slice()
		return err
	})
	switch {
	case err != nil && isWrongType(err):
		return "", nil, h.wrongType("hash", err)
	case err != nil:
		return "", nil, fmt.Errorf("cache: walking a hash: %w", err)
	case reply == nil:
		return "", nil, ErrNotCached
	}
	return reply[0].(string), reply[1].([]any), nil
}
