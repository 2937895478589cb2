package rebuild

import (
	"context"
	"database/sql"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/rebuild/internal/sqldb"
)

// Plan is a set of rules bound to the tables that they read. It is safe for concurrent use.
type Plan struct {
	binder *sqldb.Binder
}

// Compile checks rules against a server, where unqualified tables are in database.
// It only reads. If the rules have mistakes, the error is [Problems] and lists them all.
func Compile(ctx context.Context, db *sql.DB, database string, rules []Rule) (*Plan, error) {
	binder, err := sqldb.Bind(ctx, db, database, specsOf(rules))
	if err != nil {
		return nil, exported(err)
	}
	return &Plan{binder}, nil
}

// Refresh binds the rules again after a schema change. A rule that no longer fits
// its tables is broken until it does: its keys are deleted, and never loaded.
func (p *Plan) Refresh(ctx context.Context, db *sql.DB) error {
	return p.binder.Refresh(ctx, db, p.binder.Plan().Rules)
}

// Watch returns the tables and columns that a source must deliver.
func (p *Plan) Watch() cdc.Watch { return p.binder.Plan().Watch() }

// Owner returns the name of the first rule that owns a key.
func (p *Plan) Owner(key string) (rule string, ok bool) {
	for _, b := range p.binder.Plan().Rules {
		if b.Owns(key) {
			return b.Name, true
		}
	}
	return "", false
}
