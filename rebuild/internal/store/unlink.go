package store

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
)

// keysPerUnlink keeps one UNLINK to well under a millisecond.
const keysPerUnlink = 500

// The commands that take any number of names, and reply how many were there.
const (
	cmdUnlink = "unlink"
	cmdExists = "exists"
)

// unlink sends a command for locks and then removes keys, and counts those of each that were there.
// With shards it names one to a command, which works even while its slot is moving.
func (s *Store) unlink(ctx context.Context, forLocks string, locks, keys []string) (locked, found int, err error) {
	perCommand, pipe := s.shards.PerCommand(ctx, keysPerUnlink), s.rdb.Pipeline()
	ofLocks := queueCounting(ctx, pipe, forLocks, locks, perCommand)
	ofKeys := queueCounting(ctx, pipe, cmdUnlink, keys, perCommand)
	_, err = pipe.Exec(ctx)
	s.shards.Note(err)
	return sum(ofLocks), sum(ofKeys), keyspace.Blame(err)
}

func queueCounting(ctx context.Context, pipe redis.Pipeliner, command string, names []string, perCommand int) (replies []*redis.IntCmd) {
	for chunk := range slices.Chunk(names, perCommand) {
		reply := redis.NewIntCmd(ctx, appendItems(append(make([]any, 0, 1+len(chunk)), command), chunk)...)
		_ = pipe.Process(ctx, reply) // It only queues the command.
		replies = append(replies, reply)
	}
	return replies
}

func sum(replies []*redis.IntCmd) (n int) {
	for _, reply := range replies {
		n += int(reply.Val())
	}
	return n
}

// unlinkOnOneServer removes locks and keys, and counts the keys that were there.
//
// Redis seeks a missing name in two tables for UNLINK, and in one for EXISTS. So the locks of many keys are only counted, unless the last such keys had some.
// The count shares a pipeline with the removal, so that both reach the same server. If there is a lock, its load may store just after that, and all is done again.
func (s *Rule) unlinkOnOneServer(ctx context.Context, locks, keys []string) (found int, err error) {
	many, counted := len(keys) >= keysPerUnlink, 0
	if many && !s.metLocks.Load() {
		counted, found, err = s.unlink(ctx, cmdExists, locks, keys)
		if refused := keyspace.IsWithheld(err) && !keyspace.IsCrossSlot(err); !refused && (counted == 0 || err != nil) {
			return found, err
		}
	}
	revoked, again, err := s.unlink(ctx, cmdUnlink, locks, keys)
	if many {
		s.metLocks.Store(counted+revoked > 0)
	}
	return max(found, again), err
}
