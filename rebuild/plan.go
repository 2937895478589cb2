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
	// server names the one that Watch, Rewatch and Refresh concern.
	server string
}

// Compile checks rules against a server, where unqualified tables are in database.
// It only reads. If the rules have mistakes, the error is [Problems] and lists them all.
func Compile(ctx context.Context, db *sql.DB, database string, rules []Rule) (*Plan, error) {
	return CompileServers(ctx, []Server{{DB: db, Database: database}}, rules)
}

// CompileServers is [Compile] for several servers. It does without one that does not answer, as long as each rule has tables on another.
func CompileServers(ctx context.Context, servers []Server, rules []Rule) (*Plan, error) {
	p, err := BindServers(ctx, servers, rules)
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
	return BindServers(ctx, []Server{{DB: db, Database: database}}, rules)
}

// BindServers is [Bind] for several servers. It goes on without those that do not answer within 5 s, unless none does.
func BindServers(ctx context.Context, servers []Server, rules []Rule) (*Plan, error) {
	if err := checkServers(servers); err != nil {
		return nil, err
	}
	catalogs := sqldb.Catalogs{}
	for _, s := range servers {
		catalogs[s.Name] = s.DB
	}
	all := plan.Map(servers, func(s Server) plan.Server { return plan.Server{Name: s.Name, ID: s.ID(), Database: s.Database} })
	binder, err := sqldb.Bind(ctx, all, catalogs, specsOf(rules))
	if err != nil {
		return nil, exported(err)
	}
	return &Plan{binder, servers[0].Name}, nil
}

// On returns the plan as one server's reader sees it: its Watch, Rewatch and Refresh concern that server. Without it, they concern the first.
func (p *Plan) On(server string) *Plan { return &Plan{p.binder, server} }

// Mistakes returns those of the rules that have not fitted their tables yet. A plan from [Compile] has none.
func (p *Plan) Mistakes() Problems {
	mistakes, _ := errors.AsType[Problems](exported(p.binder.Plan().Misfits(func(*plan.Rule) bool { return true })))
	return mistakes
}

// Refresh binds all rules again after a schema change, and checks their SQL. A rule that no longer
// fits its tables is broken until it does: its keys are deleted, and never loaded.
func (p *Plan) Refresh(ctx context.Context, db *sql.DB) error {
	if _, err := plan.ServerNamed(p.binder.Servers(), p.server); err != nil {
		return err
	}
	return p.binder.Refresh(ctx, sqldb.Catalogs{p.server: db}, sqldb.Focus{Depth: sqldb.Queries, List: true}, p.binder.Plan().Rules)
}

// Rewatch is [Plan.Watch] after a schema change to some tables, among which the zero Table stands for all. It reads only
// their definitions, and so suits a reader: a rule whose definition is locked is set aside. With no table it asks nothing, but sees
// to it that rules which do not fit are tried again.
func (p *Plan) Rewatch(ctx context.Context, db *sql.DB, changed []cdc.Table) (cdc.Watch, error) {
	if _, err := plan.ServerNamed(p.binder.Servers(), p.server); err != nil {
		return nil, err
	}
	if err := p.binder.Rewatch(ctx, p.server, db, changed); err != nil {
		return nil, err
	}
	return p.Watch(), nil
}

// Watch returns the tables and columns that a source must deliver.
func (p *Plan) Watch() cdc.Watch { return p.binder.Plan().Watch(p.server) }

// Owner returns the name of the first rule that owns a key, which is as Redis holds it.
func (p *Plan) Owner(key string) (rule string, ok bool) {
	for _, b := range p.binder.Plan().Rules {
		if b.Owns(key) {
			return b.Name, true
		}
	}
	return "", false
}
