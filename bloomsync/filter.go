// Package bloomsync keeps a bloom filter of a rule's keys in plain Redis
// strings, and rebuilds it under writes.
//
// A filter never answers [Absent] for a row that was committed before the
// rule's watermark. Wherever it cannot be sure of that, as after an eviction or
// while the watermark is old, it answers [Unknown].
//
// The service calls [Filter.Add] for each new key and [Filter.Maintain] every
// few seconds. Applications call [Filter.Check], usually through package cache.
// docs/protocol.md specifies what is stored.
package bloomsync

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
)

// Options configures a [Filter]. Redis, Name and Rule are required.
type Options struct {
	// Redis must send reads to masters: a replica may lack the newest keys.
	Redis redis.UniversalClient
	// Name is the deployment's name, and Rule the rule's, as in rebuilder.yaml.
	Name, Rule string
	// Capacity is the number of keys to size for. The default follows the
	// table. Only building uses it.
	Capacity uint64
	// Rate is the share of false positives at capacity, 0.01 by default. Only
	// building uses it.
	Rate float64
	// MaxLag is how far the watermark may be from this machine's clock before
	// every answer is Unknown, 5 s by default.
	MaxLag time.Duration
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// Keys is the table behind a filter.
type Keys interface {
	// Count estimates the number of keys. A poor estimate costs a second walk.
	Count(ctx context.Context) (uint64, error)
	// Walk calls visit, one call at a time, with the key of every row that was
	// committed before Walk was called. A key may come twice.
	Walk(ctx context.Context, visit func(keys []string) error) error
}

// Filter is one rule's filter. It is safe for concurrent use, and any number of
// processes may use the same filter at once.
type Filter struct {
	opts   Options
	rdb    redis.UniversalClient
	log    *slog.Logger
	prefix string
	// window is how many shards a build holds in memory. More take more walks.
	window int

	view        atomic.Pointer[view]         // what Check last read
	listed      atomic.Pointer[[]generation] // what Add last read
	maintenance maintenance
}

// New returns a filter. It does not contact Redis.
func New(o Options) *Filter {
	o.Rate = cmp.Or(o.Rate, 0.01)
	o.MaxLag = cmp.Or(o.MaxLag, 5*time.Second)
	return &Filter{
		opts:   o,
		rdb:    o.Redis,
		log:    cmp.Or(o.Logger, slog.Default()).With("rule", o.Rule),
		prefix: keyspace.Prefix(o.Name) + "bloom:" + o.Rule + ":",
		window: 8192, // 64 MiB, or 55 million keys at the default rate
	}
}
