package rebuild

import (
	"context"
	"time"

	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// Explanation is what the rules, and MySQL, say of a key.
type Explanation struct {
	// Rules lists those that own the key. The rest is of the first.
	Rules    []string
	Template string
	// SQL and Args find the key's rows. SQL is empty if the key does not say which they are.
	SQL  string
	Args []any
	// Type is the Redis type that the rule stores. It is empty if the rule only
	// deletes, since the value is then the application's own, and is not compared.
	Type string
	// Items are what the rows give: a string, or the arguments of HSET, SADD, ZADD or
	// RPUSH. Without a Type they are the rows, as JSON. Cut says that there are more.
	Items []string
	Cut   bool
	// Note says why there is no SQL, or why the rows make no value.
	Note string
	// Filter is the bloom filter's answer, if the rule keeps one.
	Filter string
	// Fault comes of one comparison, so it may be only a change that is on its way.
	Fault Fault
	// Loader is set if the rule's loader was called, in place of SQL. Its value is then in Items, and is not compared.
	Loader *LoaderCall
	// Asked counts the tables that could hold the key's rows, and Tables lists those that do. SQL is for the first of them.
	// Both are set only for a rule with Tables or several servers.
	Asked  int
	Tables []TableInfo
}

// LoaderCall says how one call of a rule's [Loader] went.
type LoaderCall struct {
	// URL is without its query. Key is the text of the one that was asked for.
	URL, Key string
	// Failure, if set, says why the key would be deleted instead of rebuilt.
	Failure string
	// MadeUp says that no row was found to ask for. Found says that the loader gave a value, of so many Bytes.
	MadeUp, Found bool
	Bytes         int
	Took          time.Duration
}

// TryLoader makes one call of a rule's loader, for one of its table's first rows. It writes nothing.
func (w *Worker) TryLoader(ctx context.Context, rule string) (LoaderCall, error) {
	chosen, err := w.choose(rule)
	if err != nil {
		return LoaderCall{}, err
	}
	call, err := w.verifiers[chosen[0].Index].TryLoader(ctx)
	return LoaderCall(call), err
}

// Explain finds a key's rules and rows, and compares them with Redis. It writes nothing. The key is as Redis holds it; see [KeyEncoding.Name].
func (w *Worker) Explain(ctx context.Context, key string) (Explanation, error) {
	owners, _ := plan.Divide(w.db.Plan().Rules, func(r *plan.Rule) bool { return r.Owns(key) })
	if len(owners) == 0 {
		return Explanation{}, nil
	}
	e, err := w.verifiers[owners[0].Index].Explain(ctx, owners[0], key)
	return Explanation{
		Rules: plan.Map(owners, func(r *plan.Rule) string { return r.Name }), Template: e.Template, SQL: e.SQL, Args: e.Args,
		Type: e.Type, Items: e.Items, Cut: e.Cut, Note: e.Note, Filter: e.Filter, Fault: Fault(e.Fault), Loader: (*LoaderCall)(e.Loader),
		Asked: e.Asked, Tables: plan.Map(e.Tables, func(p plan.Place) TableInfo { return TableInfo{Server: p.Server, Table: p.Table} }),
	}, err
}
