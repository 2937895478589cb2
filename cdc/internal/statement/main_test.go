package statement

import (
	"cmp"
	"database/sql"
	"errors"
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/watchlist"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	testenv.Main(m)
}

// fixture is a database in which items, orders and größe are watched.
type fixture struct {
	*testenv.Database
	classifier *Classifier
	watch      cdc.Watch
}

func newFixture(t *testing.T, tables string, ignore ...string) *fixture {
	t.Helper()
	return newFixtureIn(t, testenv.MySQL(t), tables, ignore...)
}

func newFixtureIn(t *testing.T, db *testenv.Database, tables string, ignore ...string) *fixture {
	t.Helper()
	f := &fixture{Database: db, watch: cdc.Watch{}}
	if tables != "" {
		f.Exec(t, tables)
	}
	for _, name := range []string{"items", "orders", "größe"} {
		f.watch.Add(cdc.Table{Database: f.Name, Name: name})
	}
	f.connectAs(t, f.Config.User, f.Config.Passwd, ignore...)
	return f
}

func (f *fixture) connectAs(t *testing.T, user, password string, ignore ...string) *sql.DB {
	t.Helper()
	config := f.Config.Clone()
	config.User, config.Passwd = user, password
	db, err := schema.Open(config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	server, err := schema.LoadServer(t.Context(), db)
	require.NoError(t, err)
	f.classifier, err = NewClassifier(db, server, listOf(t, server, f.watch), ignore)
	require.NoError(t, err)
	return db
}

func listOf(t *testing.T, server schema.Server, watch cdc.Watch) *watchlist.List {
	t.Helper()
	list := watchlist.New(watchlist.Exact)
	if server.FoldsCase {
		list = watchlist.New(watchlist.Lowered)
	}
	_, err := list.Set(watch)
	require.NoError(t, err)
	return list
}

// event returns a statement as an event. $db stands for the database's name.
func (f *fixture) event(text string) *replication.QueryEvent {
	return &replication.QueryEvent{Schema: []byte(f.Name), Query: []byte(strings.ReplaceAll(text, "$db", f.Name))}
}

func (f *fixture) classify(t *testing.T, e *replication.QueryEvent) Effect {
	t.Helper()
	effect, err := f.classifier.Classify(t.Context(), e)
	require.NoError(t, err)
	for _, change := range effect.Changes {
		assert.NotEmpty(t, change.Reason)
		assert.NotContains(t, change.Reason, "secret")
	}
	return effect
}

// expect checks that each statement has the effect that it is listed under.
func (f *fixture) expect(t *testing.T, cases map[string][]string) {
	t.Helper()
	for want, statements := range cases {
		for _, text := range statements {
			assert.Equal(t, want, summary(f.classify(t, f.event(text)).Changes), "%.200s", text)
		}
	}
}

// summary writes an OpUnknown as "rows:TABLE" and an OpSchema as
// "schema:TABLE(CHANGED)", with * for all tables or columns.
func summary(changes []cdc.Change) string {
	var parts []string
	for _, change := range changes {
		table := cmp.Or(change.Table.Name, "*")
		switch {
		case change.Op == cdc.OpUnknown:
			parts = append(parts, "rows:"+table)
		case change.Changed == nil:
			parts = append(parts, "schema:"+table+"(*)")
		default:
			parts = append(parts, "schema:"+table+"("+strings.Join(change.Changed, ",")+")")
		}
	}
	slices.Sort(parts)
	return strings.Join(slices.Compact(parts), " ")
}
