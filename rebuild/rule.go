package rebuild

import (
	"crypto/tls"
	"errors"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/internal/keytmpl"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// Mode says which dirty keys are loaded afresh. The rest are deleted.
type Mode string

// The modes of a rule.
const (
	// Never only deletes.
	Never Mode = "never"
	// Hot rebuilds a key that was read within the rule's HotWithin.
	Hot Mode = "hot"
	// Cached rebuilds a key that is in Redis.
	Cached Mode = "cached"
	// Always keeps a key for every row.
	Always Mode = "always"
)

// Type is the shape of a rule's values.
type Type string

// The shapes of a value.
const (
	// JSON is one row as a JSON object.
	JSON Type = "json"
	// String is one row's Value column, verbatim.
	String Type = "string"
	// Hash is one row, or with Member a group of rows from Member to Value.
	Hash Type = "hash"
	// Set is the Member of each row in a group.
	Set Type = "set"
	// ZSet is the Member and Score of each row in a group.
	ZSet Type = "zset"
	// List is the Member of each row in a group, by OrderBy.
	List Type = "list"
)

// Off turns off a rule's TTL, Jitter or Recheck, where zero asks for the default.
const Off = -1

// Rule ties the rows of a table to Redis keys. Name, Keys, and Table or Tables are
// required. docs/configuration.md describes each field in full.
type Rule struct {
	Name string
	// Table is "name" or "database.name".
	Table string
	// Keys are templates such as "user:{id}". A rule that rebuilds has one.
	Keys []string
	// Where is an SQL condition. A row that fails it is not cached.
	Where string
	// Columns go into the value. The default is every visible column.
	Columns []string

	// Rebuild defaults to Never.
	Rebuild Mode
	// HotWithin defaults to a minute.
	HotWithin time.Duration

	// Type defaults to JSON.
	Type Type
	// Value, Member and Score name columns; see the constants of Type.
	Value, Member, Score string
	// OrderBy is an SQL ordering, such as "stars DESC, id".
	OrderBy string
	// Split spreads a hash or set over this many keys.
	Split int

	// Query is a SELECT to load from instead of Table. It must return the key's columns.
	Query string
	// DependsOn lists the other tables whose changes dirty the rule's keys.
	DependsOn []Dependency

	// TTL defaults to an hour. Each key's is drawn evenly from TTL ± Jitter.
	TTL time.Duration
	// Jitter is a fraction of TTL, 0.1 by default.
	Jitter float64
	// Recheck is how long after a change its keys are handled again, 2 s by default.
	Recheck time.Duration

	// Bloom, if set, keeps a filter of the rule's keys.
	Bloom *Bloom
	// IgnoreCascades leaves out the sweeps for foreign-key cascades that the server does not log.
	IgnoreCascades bool

	// KeyEncoding defaults to TextKeys.
	KeyEncoding KeyEncoding
	// Loader, if set, has the application make the values, in place of a SELECT.
	Loader *Loader
	// Notify, if set, is a Redis channel that is told of the keys which were deleted or rebuilt.
	Notify string
	// Tables, in place of Table, is a regular expression over the whole of "database.name". The rule's
	// rows are those of all the tables that match. A named group in it is a placeholder.
	Tables string
	// Sources names the servers that hold the rule's tables. The default is all.
	Sources []string
}

// KeyEncoding says how a key's text becomes the bytes that Redis holds.
type KeyEncoding string

// The encodings of a key.
const (
	// TextKeys are the text itself, in UTF-8.
	TextKeys KeyEncoding = "text"
	// JavaKeys are Strings in Java's serialisation, as RedisTemplate writes them by default.
	JavaKeys KeyEncoding = "java"
)

// Name returns the bytes under which Redis holds the key with this text.
func (e KeyEncoding) Name(text string) string { return keytmpl.Encoding(e).Name(text) }

// Loader is the application's endpoint, which docs/loader.md describes.
type Loader struct {
	URL string
	// Token, if set, is sent as a bearer token.
	Token string
	// Timeout is that of one call, 5 s by default.
	Timeout time.Duration
	// TLS may be nil. An https URL is then checked against the system's authorities.
	TLS *tls.Config
}

// String keeps the token, and any secret in the URL, out of what is printed.
func (Loader) String() string { return "a loader" }

// GoString implements fmt.GoStringer.
func (l Loader) GoString() string { return l.String() }

// MarshalText does the same for JSON and logs.
func (l Loader) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// Dependency says which of a rule's keys a change in another table dirties.
// It has Map or Keys, or neither if the rule's keys have no placeholders.
type Dependency struct {
	Table string
	// Map gives, for each key column, this table's column that holds its value.
	Map map[string]string
	// Keys is a SELECT that returns the key columns. Each {column} in it stands
	// for that column of the changed row.
	Keys string
	// Tables is as in a [Rule]. A group that has the name of one of the rule's ties each table to those where that is the same.
	Tables string
	// Sources defaults to the rule's.
	Sources []string
}

// Bloom sizes a rule's filter.
type Bloom struct {
	// Capacity is the number of keys to size for. The default follows the table.
	Capacity uint64
	// Rate is the share of false positives, 0.01 by default.
	Rate float64
}

func specsOf(rules []Rule) []plan.Spec {
	return plan.Map(rules, func(r Rule) plan.Spec {
		return plan.Spec{
			Name: r.Name, Table: r.Table, Keys: r.Keys, Where: r.Where, Columns: r.Columns, Rebuild: string(r.Rebuild), HotWithin: r.HotWithin,
			Type: string(r.Type), Value: r.Value, Member: r.Member, Score: r.Score, OrderBy: r.OrderBy, Split: r.Split, Query: r.Query,
			DependsOn: plan.Map(r.DependsOn, func(d Dependency) plan.Dependency { return plan.Dependency(d) }),
			TTL:       r.TTL, Jitter: r.Jitter, Recheck: r.Recheck, Bloom: (*plan.Bloom)(r.Bloom), IgnoreCascades: r.IgnoreCascades,
			KeyEncoding: keytmpl.Encoding(r.KeyEncoding), Loader: (*plan.Loader)(r.Loader), Notify: r.Notify, Tables: r.Tables, Sources: r.Sources,
		}
	})
}

// Validate returns the mistakes in rules that show without a server. [Compile] finds the rest.
func Validate(rules []Rule) Problems { return problemsOf(plan.Validate(specsOf(rules), nil)) }

// Problem is one mistake in a rule.
type Problem struct {
	// Rule is the rule's index.
	Rule int
	// Field is the path of the field as rebuilder.yaml spells it, such as "key",
	// "columns[2]" or "depends_on[0].map". It is empty for the rule as a whole.
	Field string
	// Message names the rule, the mistake and the fix.
	Message string
}

// Problems is the error for rules that cannot be used. It lists every mistake found.
type Problems []Problem //nolint:errname // It is a list first: Validate returns one that is no error.

// Error implements error.
func (ps Problems) Error() string {
	return strings.Join(plan.Map(ps, func(p Problem) string { return p.Message }), "\n")
}

func problemsOf(found plan.Problems) Problems {
	return plan.Map(found, func(p plan.Problem) Problem { return Problem(p) })
}

// exported returns an error as it is, except for the parts' list of mistakes.
func exported(err error) error {
	if found, ok := errors.AsType[plan.Problems](err); ok {
		return problemsOf(found)
	}
	return err
}
