package rebuild

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/sqldb"
)

// Plan is a set of rules bound to the tables that they read. It is safe for concurrent use.
type Plan struct {
	binder *sqldb.Binder
}

// Compile checks rules against a server, where unqualified tables are in database.
// It only reads. If the rules have mistakes, the error is [Problems] and lists them all.
func Compile(ctx context.Context, db *sql.DB, database string, rules []Rule) (*Plan, error) {
	p, err := Bind(ctx, db, database, rules)
	if err != nil {
		return nil, err
	}
	if mistakes := p.Mistakes(); len(mistakes) > 0 {
		return nil, mistakes
	}
	for _, rule := range p.binder.Plan().Rules {
		if rule.Partial {
			return nil, fmt.Errorf("rule %q: %s", rule.Name, rule.Trouble.Problem)
		}
	}
	return p, nil
}

// Bind is [Compile] for a service, which one rule's table must not keep from starting. It keeps the rules whose tables are locked, missing or
// do not fit. [Worker.Prepare] refuses those with a mistake that have not run before, and the others are set aside until they can go on.
//
// It waits for a lock as long as the sessions of db do, so give those a short lock_wait_timeout.
func Bind(ctx context.Context, db *sql.DB, database string, rules []Rule) (*Plan, error) {
	binder, err := sqldb.Bind(ctx, db, database, specsOf(rules))
	if err != nil {
		return nil, exported(err)
	}
	return &Plan{binder}, nil
}

// Mistakes returns those of the rules that have not fitted their tables yet. A plan from [Compile] has none.
func (p *Plan) Mistakes() Problems {
	mistakes, _ := errors.AsType[Problems](exported(p.binder.Plan().Misfits(func(*plan.Rule) bool { return true })))
	return mistakes
}

// Refresh binds all rules again after a schema change, and checks their SQL. A rule that no longer
// fits its tables is broken until it does: its keys are deleted, and never loaded.
func (p *Plan) Refresh(ctx context.Context, db *sql.DB) error {
	return p.binder.Refresh(ctx, db, sqldb.Queries, p.binder.Plan().Rules)
}

// Rewatch is [Plan.Watch] after a schema change to some tables, among which the zero Table stands for all. It reads only
// their definitions, and so suits a reader: a rule whose definition is locked is set aside. With no table it asks nothing, but sees
// to it that rules which do not fit are tried again.
func (p *Plan) Rewatch(ctx context.Context, db *sql.DB, changed []cdc.Table) (cdc.Watch, error) {
	if err := p.binder.Rewatch(ctx, db, changed); err != nil {
		return nil, err
	}
	return p.Watch(), nil
}

// Watch returns the tables and columns that a source must deliver.
func (p *Plan) Watch() cdc.Watch { return p.binder.Plan().Watch() }

// Owner returns the name of the first rule that owns a key, which is as Redis holds it.
func (p *Plan) Owner(key string) (rule string, ok bool) {
	for _, b := range p.binder.Plan().Rules {
		if b.Owns(key) {
			return b.Name, true
		}
	}
	return "", false
}
