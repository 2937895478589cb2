package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// bindTimeout is how long binding a rule again may wait, as for a lock on its table.
const bindTimeout = 5 * time.Second

// Binder keeps rules bound to their tables as those change. It is safe for concurrent use.
type Binder struct {
	database   string
	refreshing *semaphore.Weighted
	current    atomic.Pointer[plan.Plan]
}

// Bind checks rules against a server, where unqualified tables are in database.
// If they have mistakes, the error is [plan.Problems] and lists them all.
func Bind(ctx context.Context, db *sql.DB, database string, specs []plan.Spec) (*Binder, error) {
	problems, c := plan.Validate(specs), newCatalog(db, database)
	var rules []*plan.Rule
	for i, spec := range specs {
		rule, found, err := c.bind(ctx, i, spec.WithDefaults())
		if err != nil {
			return nil, err
		}
		problems, rules = slices.Concat(problems, found, rule.Overlaps(rules)), append(rules, rule)
	}
	if len(problems) > 0 {
		slices.SortStableFunc(problems, func(a, b plan.Problem) int { return a.Rule - b.Rule })
		return nil, problems
	}
	b := &Binder{database: database, refreshing: semaphore.NewWeighted(1)}
	b.current.Store(plan.New(rules))
	return b, nil
}

// Plan returns the rules as they are bound now.
func (b *Binder) Plan() *plan.Plan { return b.current.Load() }

// Refresh binds some rules again. One that no longer fits its tables is broken until it does.
func (b *Binder) Refresh(ctx context.Context, db *sql.DB, which []*plan.Rule) error {
	if err := b.refreshing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer b.refreshing.Release(1)
	c, rules := newCatalog(db, b.database), slices.Clone(b.Plan().Rules)
	for _, old := range which {
		limited, cancel := context.WithTimeout(ctx, bindTimeout)
		rule, problems, err := c.bind(limited, old.Index, old.Spec)
		cancel()
		if err != nil {
			return err
		}
		rules[old.Index] = rules[old.Index].SucceededBy(rule, problems)
	}
	b.current.Store(plan.New(rules))
	return nil
}

// catalog fills a copy of MySQL's catalog as rules ask for it, each question once.
type catalog struct {
	plan.Catalog
	db           *sql.DB
	logsCascades *bool
}

func newCatalog(db *sql.DB, database string) *catalog {
	return &catalog{db: db, Catalog: plan.Catalog{Database: database, Answers: map[plan.Question]plan.Answer{}}}
}

func (c *catalog) bind(ctx context.Context, index int, spec plan.Spec) (*plan.Rule, plan.Problems, error) {
	for {
		rule, problems, open := plan.Bind(&c.Catalog, index, spec)
		if open == nil {
			return rule, problems, nil
		}
		answer, err := c.ask(ctx, *open)
		switch refusal := schema.Refusal(err); {
		case refusal != nil:
			answer = plan.Answer{Mistake: "MySQL says: " + refusal.Message}
		case err != nil && strings.HasPrefix(err.Error(), "sql: expected "): // It would otherwise pass for an outage.
			answer = plan.Answer{Mistake: "nothing fills the ? in it; write the value out"}
		case err != nil:
			return nil, nil, err
		}
		c.Answers[*open] = answer
	}
}

func (c *catalog) ask(ctx context.Context, q plan.Question) (a plan.Answer, err error) {
	switch q.About {
	case plan.Definition:
		if a.Table, err = schema.Load(ctx, c.db, q.Name); errors.Is(err, schema.ErrNoTable) {
			err = nil
		}
	case plan.TableNames:
		a.Names, _ = schema.TableNames(ctx, c.db, q.Name.Database) // They only improve a message.
	case plan.Cascades:
		a, err = c.cascades(ctx, q.Name)
	case plan.Merges:
		a.Tables, err = schema.Merges(ctx, c.db, q.Name)
	case plan.Result:
		a.Columns, err = describe(ctx, c.db, q.SQL, q.Parameters)
	case plan.StoredFunction:
		err = c.db.QueryRowContext(ctx,
			"SELECT COUNT(*) > 0 FROM information_schema.ROUTINES WHERE ROUTINE_TYPE = 'FUNCTION' AND ROUTINE_SCHEMA = ? AND ROUTINE_NAME = ?",
			q.Name.Database, q.Name.Name).Scan(&a.Exists)
	}
	return a, err
}

func (c *catalog) cascades(ctx context.Context, child cdc.Table) (plan.Answer, error) {
	if c.logsCascades == nil {
		logs, err := schema.LogsCascades(ctx, c.db)
		if err != nil {
			return plan.Answer{}, err
		}
		c.logsCascades = &logs
	}
	keys, err := schema.ForeignKeys(ctx, c.db, child)
	if *c.logsCascades && (errors.Is(err, schema.ErrNoTable) || schema.Refusal(err) != nil) {
		err = nil // Such a server's own changes need no parent.
	}
	keys = slices.DeleteFunc(keys, func(k schema.ForeignKey) bool { return k.OnDelete == schema.NoAction && k.OnUpdate == schema.NoAction })
	return plan.Answer{ForeignKeys: keys, Logs: *c.logsCascades}, err
}

// describe returns the columns of a query without reading a row. Its parameters are all NULL.
func describe(ctx context.Context, db *sql.DB, query string, parameters int) ([]schema.Column, error) {
	rows, err := schema.Query(ctx, db, query+"\nLIMIT 0", make([]any, parameters)...)
	if err != nil {
		return nil, err
	}
	return rows.Columns(), rows.Close()
}
