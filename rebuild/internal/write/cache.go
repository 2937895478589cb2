package write

import (
	"context"
	"errors"
	"time"
)

// Cache is one rule's keys in Redis. Every call is safe to repeat, since a client does so after a lost reply.
// One that fails with an outage.Trouble has still done its work on the keys that the trouble does not concern.
type Cache interface {
	// Invalidate revokes the leases of keys, and then removes their values. It counts those that had one, and works on a full Redis.
	Invalidate(ctx context.Context, keys []string) (found int, err error)
	// Discard removes the values of keys, and leaves their locks. It works on a full Redis.
	Discard(ctx context.Context, keys []string) error
	// Claim revokes the leases of keys, and takes the locks of those that are wanted.
	// Each outcome is Deleted, Load, Patch, Busy or Present, or with an error Refused.
	Claim(ctx context.Context, c Claim, keys []string) (outcomes []Outcome, found int, err error)
	// Renew keeps a token's locks from expiring until stop is called, and Release frees those that it still holds.
	Renew(ctx context.Context, token string, keys []string) (stop func())
	Release(ctx context.Context, token string, keys []string)

	// Put stores values that are not big collections, each if token still holds its lock.
	// Each outcome is Stored, Deleted or Refused.
	Put(ctx context.Context, token string, values []Value) ([]Outcome, error)
	// Patch adds the items of v to a collection and removes other members, if token
	// still holds its lock and the key is still there. The outcome is Stored or Refused.
	Patch(ctx context.Context, token string, v Value, remove []string) (Outcome, error)
	// Stage begins a big collection for a key whose lock token holds.
	Stage(token, key string) Stage

	// Read calls visit with the place and the value of each key that holds a string on its master.
	Read(ctx context.Context, keys []string, visit func(at int, value string)) error

	// AddToFilter adds keys to the rule's bloom filter.
	AddToFilter(ctx context.Context, keys []string) error
	// Publish sends a message on a channel. Its error may be [ErrNoChannel].
	Publish(ctx context.Context, channel, message string) error
}

// ErrNoChannel says that Redis will not let this user publish on a channel.
var ErrNoChannel = errors.New("the channel is closed to this user")

// Stage is a collection being built in chunks under another name, where no reader sees it.
// It ends with Finish or Abandon.
type Stage interface {
	// Append adds items. Its error may be [ErrRefused].
	Append(ctx context.Context, items []string) error
	// Finish appends the last items and swaps the collection in. The outcome is Stored, Deleted or Refused.
	Finish(ctx context.Context, last Value) (Outcome, error)
	Abandon(ctx context.Context)
}

// ErrRefused says that a collection cannot be finished, because its lease or a part of it was lost.
var ErrRefused = errors.New("the lease was lost")

// Value is what a key is to hold.
type Value struct {
	Key string
	// Items are a string's one value, or the arguments of HSET, SADD, ZADD or
	// RPUSH. With none, the key is removed.
	Items []string
	// TTL is zero for none.
	TTL time.Duration
}

// Claim is a request for the locks of dirty keys.
type Claim struct {
	Token     string
	Want      Want
	HotWithin time.Duration
	Conflict  Conflict
	// PatchAbove is the number of members above which a key may be patched. Negative means never.
	PatchAbove int
	// Tallied asks for the count of the keys that had a value.
	Tallied bool
}

// Want says which keys are to be loaded.
type Want string

// The choices of Want. Under WantHot and WantCached the other keys are deleted.
const (
	WantAll     Want = "all"
	WantCached  Want = "cached"
	WantHot     Want = "hot"
	WantMissing Want = "missing"
)

// Conflict says what to do about a lock that another worker holds.
type Conflict string

// The choices of Conflict.
const (
	// Wait reports a wanted key as Busy, and revokes the lease of one that is not wanted.
	Wait Conflict = "wait"
	// Steal takes the lock.
	Steal Conflict = "steal"
	// Spare reports a wanted key as Busy, and leaves the lock in any case.
	Spare Conflict = "spare"
)

// Outcome is what became of one key.
type Outcome byte

// The outcomes. The scripts return these letters.
const (
	// Deleted says that the key is gone.
	Deleted Outcome = 'd'
	// Stored says that the key holds its new value.
	Stored Outcome = 's'
	// Refused says that the lease is lost. The old value must be discarded.
	Refused Outcome = 'r'
	// Load says that the lock is taken, and the whole value is to be loaded.
	Load Outcome = 'l'
	// Patch says that the lock is taken, and that changed members may be patched.
	Patch Outcome = 'p'
	// Busy says that another worker holds the lock.
	Busy Outcome = 'w'
	// Present says that a key which was only to be loaded if missing is there.
	Present Outcome = 'k'
)
