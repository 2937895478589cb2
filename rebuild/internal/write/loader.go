package write

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// Loader is where values come from: MySQL, or the application's endpoint. Its own failures are a [QueryError] or an [EndpointError].
type Loader interface {
	// Down reports whether it is refusing all of a rule's queries.
	Down(rule *plan.Rule) bool
	// Enter waits for a slot, in which the caller may run one Load at a time until it calls leave.
	Enter(ctx context.Context, rule *plan.Rule, p Priority) (leave func(), err error)
	// Load reads the rows of keys. It calls visit with the place of each row's key and the row's items, which are reused.
	// With an [*IncompleteError], it has read all rows of the other keys.
	Load(ctx context.Context, rule *plan.Rule, keys []plan.Key, r Reading, visit func(at int, items []string) error) error
}

// Reading says how keys are loaded.
type Reading struct {
	// Patch reads only the rows of their dirty members.
	Patch    bool
	Priority Priority
	// Every, if set, has a sharded rule ask every table even for a key of one row. It is told of each table that has rows for a key.
	Every func(at int, in *plan.Shard)
}

// IncompleteError lists, by their places, the keys whose rows are not all known.
type IncompleteError struct {
	// Unanswered may have rows in a table that did not answer, as Err tells. Unfit have some in one that does not fit the rule.
	Unanswered, Unfit []int
	Err               error
}

func (e *IncompleteError) Error() string {
	if e.Err == nil {
		return "some keys have rows in a table that does not fit the rule"
	}
	return e.Err.Error()
}

func (e *IncompleteError) Unwrap() error { return e.Err }

// ListLife is how old the list of a rule's tables may be when a load relies on it.
//
// A process that has not heard of a new table would store a group without its rows, or delete an always key as having none.
// So no key is written for that long after a table is found. A load without the table then took its lease before that write, and loses it.
const ListLife = 500 * time.Millisecond

// Database is MySQL, which also has the keys that changes do not give.
type Database interface {
	Loader
	// Find adds to work the keys of its lookups and unread rows or, where they are many, hands them to spill.
	Find(ctx context.Context, work *plan.Work, p Priority, spill func(*plan.Work) error) error
	// JoinedAt returns when this process last found a table of the rule that it had not known.
	JoinedAt(rule *plan.Rule) time.Time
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
	Misfit      Uncacheable = "misfit_table"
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
