// Package verify compares Redis with MySQL. It tells a wrong key from one whose change is on its
// way, explains a key, and says what changes would do. It repairs only through the write path.
package verify

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/bloomsync"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/loader"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/store"
	"github.com/rebuilder/rebuilder/rebuild/internal/telemetry"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// Database is what verification needs of MySQL. Package sqldb documents the methods.
type Database interface {
	Plan() *plan.Plan
	Slot(ctx context.Context, rule *plan.Rule, priority write.Priority) (leave func(), err error)
	Now(ctx context.Context, rule *plan.Rule) (time.Time, error)
	Describe(ctx context.Context, shard *plan.Shard, query string) ([]schema.Column, error)
	WithoutRow(ctx context.Context, rule *plan.Rule, t *plan.Template, keys []plan.Key, intact bool) ([]plan.Key, error)
	ScanKeys(ctx context.Context, s plan.TableScan, visit func([]plan.Key) error) error
	SampleKeys(ctx context.Context, s plan.TableScan, n int, visit func([]plan.Key) error) error
	EstimateKeys(ctx context.Context, s plan.TableScan) int64
}

// Verifier checks one rule's keys.
type Verifier struct {
	Redis redis.UniversalClient
	Store *store.Store
	DB    Database
	// Index is the rule's place in the plan.
	Index  int
	Stored *state.Rule
	Writer *write.Writer
	// Endpoint is nil unless the rule has a loader.
	Endpoint  *loader.Endpoint
	Filter    *bloomsync.Filter
	Telemetry *telemetry.Rule
	// Recent returns some keys that have changed since the last call.
	Recent func() []plan.Key
}

// Fault is a way in which a key can be wrong. Package rebuild documents each.
type Fault string

// The faults.
const (
	Differs   Fault = "differs"
	NoRow     Fault = "no_row"
	Missing   Fault = "missing"
	Denied    Fault = "denied"
	Duplicate Fault = "duplicate"
)

// Options says how to verify a rule.
type Options struct {
	Sample   int
	Repair   bool
	Found    func(key string, fault Fault)
	Progress *telemetry.Progress
}

// Verdict says what the verification of a rule found.
type Verdict struct {
	Rule                                                      string
	Keys, NotComparable, Rows, Wrong, Repaired, FilterUnknown int64
	Live                                                      bool
}

// bound returns the rule as it is bound now.
func (v *Verifier) bound() *plan.Rule { return v.DB.Plan().Rules[v.Index] }

// Verify compares the rule's keys with MySQL, both ways. Changes that are on their way cause no finding.
func (v *Verifier) Verify(ctx context.Context, o Options) (Verdict, error) {
	rule := v.bound()
	verdict := Verdict{Rule: rule.Name}
	if rule.Broken != "" {
		return verdict, fmt.Errorf("the rule is broken: %s", rule.Broken)
	}
	if err := rule.NeedServers(); err != nil {
		return verdict, err
	}
	status, err := v.Stored.Status(ctx)
	if err != nil {
		return verdict, err
	}
	verdict.Live = status.Live()
	o.Progress.Total.Store(v.estimate(ctx, rule, int64(o.Sample)))
	for _, t := range rule.Templates {
		c := &fullCheck{
			check:   check{Verifier: v, rule: rule, template: t, progress: o.Progress, live: verdict.Live},
			options: o, verdict: &verdict, listed: map[finding]bool{}, opaque: map[string]bool{}, duplicates: map[string]bool{},
		}
		if err := c.run(ctx); err != nil {
			return verdict, err
		}
	}
	return verdict, nil
}

// coversRows reports whether Redis should know of every row, by its key or in the filter, or a row may be in two tables.
func coversRows(rule *plan.Rule) bool {
	return rule.Rebuild == plan.Always || rule.Bloom != nil || mayDuplicate(rule)
}

// mayDuplicate reports whether a rule loads a key from the first of several tables.
func mayDuplicate(rule *plan.Rule) bool { return rule.Sharded && rule.Compares() && !rule.IsGroup() }

func (v *Verifier) estimate(ctx context.Context, rule *plan.Rule, sample int64) int64 {
	cached, rows := v.Store.Estimate(ctx, rule), int64(0)
	if coversRows(rule) {
		rows = v.DB.EstimateKeys(ctx, v.Writer.TableScan(rule))
	}
	if sample > 0 {
		return min(cached, sample) + min(rows, sample)
	}
	return cached + rows
}
