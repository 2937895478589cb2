package sqldb

import (
	"context"
	"database/sql"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

const (
	// bindTimeout is how long binding one rule again may take.
	bindTimeout = 5 * time.Second
	// bindsAtOnce is how many rules are bound at once, for each [Depth].
	bindsAtOnce = 3
	// checkPeriod is how long the unsettled rules of a process without a worker go unchecked.
	checkPeriod = 3 * time.Second
)

// Depth says how much binding asks of MySQL.
type Depth int

const (
	// Definitions reads only the catalog, which few locks keep from being read. The rule's SQL is taken to be as it last was.
	Definitions Depth = iota
	// Queries also has MySQL check the rule's SQL.
	Queries
)

// Binder keeps rules bound to their tables as those change. It is safe for concurrent use.
type Binder struct {
	database string
	slots    [Queries + 1]*semaphore.Weighted
	current  atomic.Pointer[plan.Plan]
	// checking says that Rewatch has a check under way.
	checking atomic.Bool

	mu    sync.Mutex
	rules []binding
	// calls numbers the calls of Refresh, and checkedAt is when the last one began that checked SQL.
	calls     int
	checkedAt time.Time
}

// binding is what the binder remembers of a rule.
type binding struct {
	// call is the one that bound it.
	call int
	// results are MySQL's last answers about its SQL. The map is never changed.
	results map[plan.Question]plan.Answer
	// stale says that its tables may have changed since then.
	stale bool
}

// Bind binds rules to a server, where unqualified tables are in database. If they have mistakes that no change
// in MySQL would mend, the error is [plan.Problems] and lists all that they have. Others are left in [plan.Rule.Mistakes].
func Bind(ctx context.Context, db *sql.DB, database string, specs []plan.Spec) (*Binder, error) {
	b := &Binder{database: database, rules: make([]binding, len(specs))}
	for depth := range b.slots {
		b.slots[depth] = semaphore.NewWeighted(bindsAtOnce)
	}
	c, rules := newCatalog(db, database, Queries), make([]*plan.Rule, len(specs))
	for i, spec := range specs {
		rules[i] = &plan.Rule{Spec: spec.WithDefaults(), Index: i}
	}
	err := write.InParallel(ctx, slices.Clone(rules), bindsAtOnce, func(ctx context.Context, r *plan.Rule) (err error) {
		rules[r.Index], b.rules[r.Index], err = c.bind(ctx, r, nil)
		return err
	})
	if err != nil {
		return nil, err
	}
	problems := plan.Validate(specs)
	lasting := len(problems)
	for i, rule := range rules {
		overlaps := rule.Overlaps(rules[:i])
		problems, lasting = slices.Concat(problems, rule.Mistakes, overlaps), lasting+len(overlaps)
	}
	if lasting > 0 {
		slices.SortStableFunc(problems, func(a, b plan.Problem) int { return a.Rule - b.Rule })
		return nil, problems
	}
	b.current.Store(plan.New(rules))
	return b, nil
}

// Plan returns the rules as they are bound now.
func (b *Binder) Plan() *plan.Plan { return b.current.Load() }

// Refresh binds some rules again. One that no longer fits its tables is broken until it does. If MySQL does not answer, they are left unsettled.
func (b *Binder) Refresh(ctx context.Context, db *sql.DB, depth Depth, which []*plan.Rule) error {
	b.mu.Lock()
	b.calls++
	call, known := b.calls, slices.Clone(b.rules)
	if depth == Queries {
		b.checkedAt = time.Now()
	}
	b.mu.Unlock()

	c, bound, bindings := newCatalog(db, b.database, depth), make([]*plan.Rule, len(known)), make([]binding, len(known))
	err := write.InParallel(ctx, which, bindsAtOnce, func(ctx context.Context, r *plan.Rule) error {
		release, err := write.Acquire(ctx, b.slots[depth])
		if err != nil {
			return err
		}
		defer release()
		ctx, cancel := context.WithTimeout(ctx, bindTimeout)
		defer cancel()
		bound[r.Index], bindings[r.Index], err = c.bind(ctx, r, known[r.Index].results)
		return err
	})

	b.mu.Lock()
	defer b.mu.Unlock()
	rules := slices.Clone(b.Plan().Rules)
	for _, r := range which {
		switch i := r.Index; {
		case b.rules[i].call > call: // A later call has been quicker.
		case bound[i] == nil:
			b.rules[i].stale = true
		default:
			rules[i], b.rules[i] = rules[i].SucceededBy(bound[i]), bindings[i]
			b.rules[i].call = call
		}
	}
	b.current.Store(plan.New(rules))
	return err
}

// Unsettled reports whether a rule should be bound again: it does not fit, it is in trouble, or its SQL has not been checked since its tables changed.
func (b *Binder) Unsettled(rule *plan.Rule) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.rules[rule.Index].stale || !rule.Fits() || rule.Trouble != plan.Trouble{}
}

// doubt notes that MySQL has refused one of a rule's queries.
func (b *Binder) doubt(rule *plan.Rule) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.rules[rule.Index].stale = true
}

// Rewatch reads the definitions of the rules on some tables again. With no table it returns at
// once, and has the unsettled rules checked in the background unless a worker is seeing to that.
func (b *Binder) Rewatch(ctx context.Context, db *sql.DB, tables []cdc.Table) error {
	if len(tables) > 0 {
		return b.Refresh(ctx, db, Definitions, b.Plan().Watching(tables))
	}
	b.mu.Lock()
	due := time.Since(b.checkedAt) > checkPeriod
	b.mu.Unlock()
	if unsettled, _ := plan.Divide(b.Plan().Rules, b.Unsettled); due && len(unsettled) > 0 && !b.checking.Swap(true) {
		go func() {
			defer b.checking.Store(false)
			_ = b.Refresh(ctx, db, Queries, unsettled) // They stay unsettled.
		}()
	}
	return nil
}
