package write

import (
	"context"
	"errors"

	"golang.org/x/sync/semaphore"

	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// Loader is where values come from: MySQL, or the application's endpoint. Its own failures are a [QueryError] or an [EndpointError].
type Loader interface {
	// Down reports whether it is refusing queries.
	Down() bool
	// Enter waits for a slot, in which the caller may run one Load at a time until it calls leave.
	Enter(ctx context.Context, rule *plan.Rule, p Priority) (leave func(), err error)
	// Load reads the rows of keys or, with patch, of their dirty members. It calls
	// visit with the place of each row's key and the row's items, which are reused.
	Load(ctx context.Context, rule *plan.Rule, keys []plan.Key, patch bool, visit func(at int, items []string) error) error
}

// Database is MySQL, which also has the keys that changes do not give.
type Database interface {
	Loader
	// Find adds to work the keys of its lookups and unread rows or, where they are many, hands them to spill.
	Find(ctx context.Context, work *plan.Work, p Priority, spill func(*plan.Work) error) error
}

// Priority orders the waiting for a slot.
type Priority bool

// The priorities.
const (
	Live       Priority = true
	Background Priority = false
)

// Acquire takes one of each semaphore, in order, or else none.
func Acquire(ctx context.Context, limits ...*semaphore.Weighted) (release func(), err error) {
	held := 0
	release = func() {
		for _, limit := range limits[:held] {
			limit.Release(1)
		}
	}
	for ; held < len(limits); held++ {
		if err := limits[held].Acquire(ctx, 1); err != nil {
			release()
			return nil, err
		}
	}
	return release, nil
}

// ErrTooMuch ends a load whose values do not fit in memory at once. It is tried again with fewer keys.
var ErrTooMuch = errors.New("the values do not fit in memory at once")

// ErrDown is wrapped by the error for a query that MySQL did not answer, or that was not tried because it is down.
var ErrDown = errors.New("MySQL is not answering")

// QueryError is a failure of MySQL, as opposed to one of the cache.
type QueryError struct{ Err error }

func (e QueryError) Error() string { return e.Err.Error() }
func (e QueryError) Unwrap() error { return e.Err }

// ErrEndpoint matches every [EndpointError].
var ErrEndpoint = errors.New("a loader has failed")

// EndpointError is a failure of the application's endpoint. It holds no secret and no row data.
type EndpointError struct {
	Name string
	Err  error
	// Lasting says that it is not to be waited out, as with a wrong token.
	Lasting bool
}

func (e EndpointError) Error() string { return "the loader at " + e.Name + ": " + e.Err.Error() }
func (e EndpointError) Unwrap() error { return e.Err }

// Is makes it match [ErrEndpoint].
func (EndpointError) Is(target error) bool { return target == ErrEndpoint }

// BlamesRows reports whether MySQL refused a query for what some row holds, so that other keys may still load.
func BlamesRows(err error) bool {
	const syntaxOrAccess = "42"
	e := schema.Refusal(err)
	return e != nil && string(e.SQLState[:2]) != syntaxOrAccess
}

// Limits are the sizes above which a value is big, and above which it is not cached.
type Limits struct{ StringBytes, Members, MaxBytes, MaxMembers int }

// Uncacheable says why a key that has rows has no value.
type Uncacheable string

// The reasons, as the metric names them.
const (
	SeveralRows Uncacheable = "several_rows"
	TooBig      Uncacheable = "too_big"
	QueryFailed Uncacheable = "query_failed"
	NoEntry     Uncacheable = "no_entry"
)

// Size measures one key's rows as they come.
type Size struct {
	Rows, Bytes int
	Uncacheable Uncacheable
}

// Add counts a row's items, and returns their size.
func (s *Size) Add(rule *plan.Rule, limits Limits, items []string) (bytes int) {
	for _, item := range items {
		bytes += len(item)
	}
	s.Rows, s.Bytes = s.Rows+1, s.Bytes+bytes
	switch {
	case rule.Loader != nil && len(items) == 0:
		s.Uncacheable = NoEntry
	case !rule.IsGroup() && s.Rows > 1:
		s.Uncacheable = SeveralRows
	case bytes > limits.MaxBytes || s.Rows > limits.MaxMembers:
		s.Uncacheable = TooBig
	}
	return bytes
}
