package store

import (
	"context"
	_ "embed"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/lease"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

var (
	//go:embed patch.lua
	patchSource string
	patchScript = redis.NewScript(patchSource)
)

// Patch implements [write.Cache]. A key that is big afterwards has a deadline and no TTL.
func (s *Rule) Patch(ctx context.Context, token string, v write.Value, remove []string) (write.Outcome, error) {
	args := appendItems(appendItems([]any{token, s.kind, s.commands.count, s.commands.add, s.commands.remove, len(remove)}, remove), v.Items)
	reply, err := patchScript.Run(ctx, s.rdb, []string{lease.Lock(v.Key), v.Key}, args...).Int64Slice()
	if errors.Is(err, redis.Nil) {
		return write.Refused, nil
	}
	if err != nil {
		return write.Refused, err
	}
	members, left := int(reply[0]), time.Duration(reply[1])*time.Millisecond
	switch {
	case members > s.options.MaxMembers:
		return write.Refused, nil
	case members <= s.options.Members:
	case left > 0:
		if err = s.deadlines.Set(ctx, v.Key, left); err == nil {
			err = s.rdb.Persist(ctx, v.Key).Err()
		}
	case v.TTL > 0:
		err = s.deadlines.SetIfNone(ctx, v.Key, v.TTL)
	}
	return write.Stored, err
}
