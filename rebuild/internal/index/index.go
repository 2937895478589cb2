// Package index finds the keys of a pattern without a walk of the keyspace. It keeps, in the worker's memory, the names
// that may exist for each rule with a *. One walk fills it, and Redis's notices of writes keep it complete.
//
// It may hold a name that is gone, and never lacks one that is there. Where it cannot be sure of that, it gives no answer.
package index

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/internal/keytmpl"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/telemetry"
)

// patience is how long a caller waits for a master's answer, before it does without the index.
const patience = time.Second

// confirmRenewals lets a confirmation wait longer, since its answer comes behind a notice for each key that the caller has just deleted.
const confirmRenewals = 4

// Cache is what else an index needs of Redis. Package store documents the methods.
type Cache interface {
	Gone(ctx context.Context, keys []string) (gone, unanswered []string)
	PaceScan(ctx context.Context) error
}

// Options configures an [Index].
type Options struct {
	Open  Opener
	Cache Cache
	// Plan returns the rules as they are bound now.
	Plan func() *plan.Plan
	// Bytes bounds the names of all rules together. With none, there is no index.
	Bytes   int
	Metrics *telemetry.Metrics
	Log     *slog.Logger
}

// Index is that of one worker, for all its rules.
type Index struct {
	Options
	// templates are those with a *, of all rules.
	templates []*keytmpl.Template

	mu sync.Mutex
	// parts has one for each rule with a *, in the plan's order.
	parts []*part
	// session is nil while there is no link.
	session *session
	// credit is how many more names may be looked for in Redis.
	credit int
}

// New returns an index that gives no answer until it runs.
func New(o Options) *Index {
	x := &Index{Options: o}
	for _, rule := range o.Plan().Rules {
		if templates := rule.Wildcards(); len(templates) > 0 {
			x.templates = append(x.templates, templates...)
			x.parts = append(x.parts, newPart(rule.Index, templates, o.Metrics.Rule(rule.Name, o.Log)))
		}
	}
	return x
}

// part returns that of a rule, or nil if it has no *.
func (x *Index) part(rule int) *part {
	if at, found := slices.BinarySearchFunc(x.parts, rule, func(p *part, rule int) int { return p.rule - rule }); found {
		return x.parts[at]
	}
	return nil
}

// State returns that of the rule at a place in the plan.
func (x *Index) State(rule int) state.Indexing {
	if p := x.part(rule); p != nil {
		return p.state()
	}
	return ""
}

// Find returns the names that match some of a rule's patterns and had a value or a lock before the call, among others.
//
// That holds only if no master has come that the index knows nothing of. The caller may delete them at once, and must not count
// the work as done unless confirm then reports true. If confirm is nil, the index has no answer.
func (x *Index) Find(ctx context.Context, rule *plan.Rule, patterns []string) (found []string, confirm func(context.Context) bool) {
	p := x.part(rule.Index)
	if p == nil {
		return nil, nil
	}
	x.mu.Lock()
	s, n, ready := x.session, p.names, p.state() == state.IndexReady && p.isFor(rule)
	x.mu.Unlock()
	// Only names that were complete before the sync began are complete after it.
	if !ready || !s.await(ctx, s.syncs, 0) {
		return nil, nil
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if p.names != n {
		return nil, nil
	}
	return n.find(patterns), func(ctx context.Context) bool { return s.await(ctx, s.confirms, confirmRenewals) }
}

// Await waits while a rule's names are being filled in, since that ends sooner than a caller's own walks would. It waits for one try at most.
func (x *Index) Await(ctx context.Context, rule int) error {
	p, began := x.part(rule), time.Now()
	if p == nil {
		return nil
	}
	var filling *names
	return outage.Poll(ctx, 10*time.Millisecond, func() (bool, error) {
		x.mu.Lock()
		defer x.mu.Unlock()
		if filling == nil {
			x.refresh()
			filling = p.names
		}
		return p.state() != state.IndexFilling || filling != nil && p.names != filling || x.session == nil && time.Since(began) > patience, nil
	})
}
