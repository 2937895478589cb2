// Package store is the write path's cache: the scripts that revoke, claim and store, and the scan of a rule's keys.
//
// Every call is safe to repeat, since go-redis does so after a lost reply. A
// repeated store finds its lock gone and is refused, which only costs a delete.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"unicode"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"github.com/rebuilder/rebuilder/bloomsync"
	"github.com/rebuilder/rebuilder/internal/bigkey"
	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// keysPerScript keeps one script to about a millisecond.
const keysPerScript = 100

// Options configures a Store.
type Options struct {
	Name string
	write.Limits
	// Unlink leaves the freeing of big collections to UNLINK, instead of draining them.
	Unlink bool
	// BackgroundRate slows scans, unless it is zero.
	BackgroundRate int
	// Shards defaults to the store's own.
	Shards *keyspace.Shards
}

// Store writes to one Redis.
type Store struct {
	rdb       redis.UniversalClient
	options   Options
	shards    *keyspace.Shards
	bin       *bigkey.Bin
	deadlines *bigkey.Deadlines
	scans     *rate.Limiter
	// slowWalks are for the scans that have too many keys to keep up with the others.
	walks, slowWalks walks
	// sparePairs holds *pairs.
	sparePairs sync.Pool
}

// New returns the store of a Redis.
func New(rdb redis.UniversalClient, o Options) *Store {
	return &Store{
		rdb: rdb, options: o, shards: cmp.Or(o.Shards, keyspace.NewShards(rdb, o.Name)), scans: rate.NewLimiter(keyspace.ScanRate(o.BackgroundRate), 10),
		bin: bigkey.NewBin(rdb, o.Name), deadlines: bigkey.NewDeadlines(rdb, o.Name), slowWalks: walks{patient: true},
	}
}

// Rule is the [write.Cache] of one rule.
type Rule struct {
	*Store
	filter   *bloomsync.Filter
	kind     string
	commands commands
	// inPlace overwrites a small collection member by member, which keeps its idle time.
	inPlace bool
	// drainAbove is the size above which a script must leave an old value to the bin.
	drainAbove int64
	// metLocks says that some had a lock when it last invalidated many keys.
	metLocks atomic.Bool
}

// commands are those that count, add and remove the members of one type of collection.
type commands struct{ count, add, remove string }

// Rule returns the cache of a rule.
func (s *Store) Rule(spec plan.Spec, filter *bloomsync.Filter) *Rule {
	r := &Rule{Store: s, filter: filter, kind: spec.RedisType(), inPlace: spec.Rebuild == plan.Hot, drainAbove: int64(s.options.Members)}
	r.commands = map[string]commands{
		plan.Hash: {"HLEN", "HSET", "HDEL"}, plan.Set: {"SCARD", "SADD", "SREM"}, plan.ZSet: {"ZCARD", "ZADD", "ZREM"}, plan.List: {"LLEN", "RPUSH", ""},
	}[r.kind]
	if s.options.Unlink || !spec.IsCollection() {
		r.drainAbove = 1 << 50
	}
	return r
}

// AddToFilter implements [write.Cache].
func (s *Rule) AddToFilter(ctx context.Context, keys []string) error {
	err := s.filter.Add(ctx, keys...)
	if errors.Is(err, bloomsync.ErrFormat) {
		return outage.Permanent(err)
	}
	return keyspace.Blame(err)
}

// big is the outcome for a big collection, which the script has left alone.
const big write.Outcome = 'b'

// perScript is how many keys one call may take.
func (s *Store) perScript(ctx context.Context) int { return s.shards.PerCommand(ctx, keysPerScript) }

// run makes calls that each return one letter for each of their keys. It counts those in upper case, which stands for a key that was there.
// The keys of a call that failed are Refused, and the first error is returned with them.
func (s *Store) run(ctx context.Context, script *redis.Script, calls []keyspace.Call, keysEach int) (outcomes []write.Outcome, found int, first error) {
	for i, reply := range keyspace.Run(ctx, s.rdb, script, calls) {
		letters, err := reply.Text()
		if err != nil {
			letters = strings.Repeat(string(write.Refused), len(calls[i].Keys)/keysEach)
			if s.shards.Note(err); len(letters) == 1 && keyspace.IsCrossSlot(err) {
				err = keyspace.ErrParted.Of(err)
			}
			first = worse(first, fmt.Errorf("redis: %w", keyspace.Blame(err)))
		}
		for _, letter := range letters {
			if unicode.IsUpper(letter) {
				found++
			}
		}
		outcomes = append(outcomes, []write.Outcome(strings.ToLower(letters))...)
	}
	return outcomes, found, first
}

// worse returns the first of two errors, unless only the second must be waited out.
func worse(first, second error) error {
	if first == nil || second != nil && outage.IsTrouble(first) && !outage.IsTrouble(second) {
		return second
	}
	return first
}
