// Package cache reads through Redis to MySQL, in a way that keeps the cache
// right and spares the database.
//
// A hit is one GET. A miss asks the rule's bloom filter, takes the key's lease,
// calls the application's loader, and stores the value only if no change has
// revoked the lease meanwhile. Everyone else who misses waits for that value.
// While Redis is down, a limited number of reads go straight to the loader.
//
// Make one [Client] for the process, and from it a [Cache] or a [Hash] for each
// kind of key. A loader must start a fresh SELECT each time, outside any
// transaction, on the source or on a replica that rebuilder.yaml lists.
//
// For a rule with a loader, [NewEndpoint] makes the values when the service asks.
//
// docs/client.md is the guide, and docs/protocol.md is for other languages.
package cache

import "errors"

var (
	// ErrNotFound means that there is no such row. A loader returns it to say so.
	ErrNotFound = errors.New("cache: not found")
	// ErrOverloaded means that Redis could not serve a read, and that the limit
	// on going straight to the loader was reached.
	ErrOverloaded = errors.New("cache: Redis cannot serve the read, and the limit on direct loads is reached")
	// ErrUnavailable means that Redis was not asked, because the breaker is open.
	// On a cluster, that is the breaker of a key's master.
	ErrUnavailable = errors.New("cache: the breaker on Redis is open")
	// ErrTooManyMisses means that the caller has asked too often for what does
	// not exist. See [WithCaller].
	ErrTooManyMisses = errors.New("cache: the caller has asked for too many keys that do not exist")
	// ErrNotCached means that a hash, or a part of it, is not in Redis.
	ErrNotCached = errors.New("cache: the hash is not in Redis")
)
