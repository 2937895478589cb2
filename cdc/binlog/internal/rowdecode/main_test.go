package rowdecode_test

import (
	"cmp"
	"context"
	"database/sql"
	"flag"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog/internal/rowdecode"
	"github.com/rebuilder/rebuilder/cdc/internal/watchlist"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestMain(m *testing.M) {
	// These are defaults, which the command line overrides.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "5", "rapid.nofailfile": "true", "rapid.shrinktime": "1s"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	testenv.Main(m)
}

// fixture is a database, its binlog, and a decoder that watches its table t.
type fixture struct {
	*testenv.Database
	t       testing.TB
	db      *sql.DB
	table   cdc.Table
	list    *watchlist.List
	decoder *rowdecode.Decoder
	stream  *replication.BinlogStreamer
	// at is the end of the last event read, and begun the start of its transaction.
	at, begun cdc.Origin
}

// logged is a row event, or else a statement.
type logged struct {
	rows   *replication.RowsEvent
	images []byte
	origin cdc.Origin
}

// newFixture runs setUp, and then watches some columns, or all of them if none is named.
func newFixture(t testing.TB, server *testenv.MySQLServer, setUp string, columns ...string) *fixture {
	t.Helper()
	f := &fixture{Database: server.Database(t), t: t}
	f.table = cdc.Table{Database: f.Name, Name: "t"}
	f.Exec(t, setUp)
	var err error
	f.db, err = schema.Open(f.Config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = f.db.Close() })
	f.restart(false, columns...)
	f.connect()
	return f
}

func shared(t testing.TB) *testenv.MySQLServer { return testenv.MySQL(t).Server }

// restart replaces the decoder, as a new process would.
func (f *fixture) restart(resumed bool, columns ...string) {
	facts, err := schema.LoadServer(f.t.Context(), f.db)
	require.NoError(f.t, err)
	if f.list = watchlist.New(watchlist.Exact); facts.FoldsCase {
		f.list = watchlist.New(watchlist.Lowered)
	}
	f.decoder = rowdecode.New(f.db, facts, f.list, len(columns) == 0)
	f.setWatch(cdc.Watch{f.table: columns})
	if resumed {
		require.NoError(f.t, f.decoder.Resume(f.t.Context()))
	}
}

func (f *fixture) setWatch(watch cdc.Watch) {
	_, err := f.list.Set(watch)
	require.NoError(f.t, err)
	f.decoder.WatchChanged()
}

func (f *fixture) connect() {
	host, port, _ := net.SplitHostPort(f.Config.Addr)
	number, _ := strconv.ParseUint(port, 10, 16)
	cfg := replication.BinlogSyncerConfig{
		ServerID: 1<<31 | rand.Uint32(), Host: host, Port: uint16(number), User: f.Config.User, Password: f.Config.Passwd,
		RowsEventDecodeFunc: capture, RenderJSONAsMySQLText: true, DisableRetrySync: true, Logger: slog.New(slog.DiscardHandler),
	}
	if f.Server.MariaDB {
		cfg.Flavor = mysql.MariaDBFlavor
	}
	syncer := replication.NewBinlogSyncer(cfg)
	f.t.Cleanup(syncer.Close)
	f.at = f.end()
	var err error
	f.stream, err = syncer.StartSync(mysql.Position{Name: f.at.File, Pos: uint32(f.at.Offset)})
	require.NoError(f.t, err)
}

// capture leaves the row images of an event undecoded, as its only value.
func capture(e *replication.RowsEvent, data []byte) error {
	start, err := e.DecodeHeader(data)
	e.Rows = [][]any{{data[start:]}}
	return err
}

func (f *fixture) end() cdc.Origin {
	file, offset := f.BinlogEnd(f.t)
	return cdc.Origin{File: file, Offset: offset}
}

// log runs statements, and returns what was logged for the database since the last call.
func (f *fixture) log(statements string) (events []logged) {
	f.t.Helper()
	f.Exec(f.t, "SET sql_mode = 'ALLOW_INVALID_DATES'; "+statements)
	ctx, cancel := context.WithTimeout(f.t.Context(), time.Minute)
	defer cancel()
	for end := f.end(); cmp.Or(strings.Compare(f.at.File, end.File), cmp.Compare(f.at.Offset, end.Offset)) < 0; {
		e, err := f.stream.GetEvent(ctx)
		require.NoError(f.t, err)
		events = f.collect(events, e)
		f.at.Offset = max(f.at.Offset, uint64(e.Header.LogPos))
		if rotate, ok := e.Event.(*replication.RotateEvent); ok {
			f.at = cdc.Origin{File: string(rotate.NextLogName), Offset: rotate.Position}
		}
	}
	return events
}

func (f *fixture) collect(events []logged, event *replication.BinlogEvent) []logged {
	switch e := event.Event.(type) {
	case *replication.GTIDEvent, *replication.MariadbGTIDEvent:
		f.begun = f.at
	case *replication.TransactionPayloadEvent:
		for _, inner := range e.Events {
			events = f.collect(events, inner)
		}
	case *replication.RowsEvent:
		if string(e.Table.Schema) == f.Name {
			return append(events, logged{rows: e, images: e.Rows[0][0].([]byte), origin: f.begun})
		}
	case *replication.QueryEvent:
		if string(e.Schema) == f.Name && string(e.Query) != "BEGIN" && string(e.Query) != "COMMIT" {
			return append(events, logged{origin: f.begun})
		}
	}
	return events
}

// decode forgets the table at every statement, as the reader does at DDL.
func (f *fixture) decode(events ...logged) (changes []cdc.Change) {
	f.t.Helper()
	for _, e := range events {
		if e.rows == nil {
			f.decoder.Forget(f.table)
			continue
		}
		var err error
		changes, err = f.decoder.Decode(f.t.Context(), e.rows, e.images, e.origin, changes)
		require.NoError(f.t, err)
	}
	return changes
}

func (f *fixture) changes(statements string) []cdc.Change {
	f.t.Helper()
	return f.decode(f.log(statements)...)
}

func (f *fixture) change(statements string) cdc.Change {
	f.t.Helper()
	changes := f.changes(statements)
	require.Len(f.t, changes, 1)
	return changes[0]
}

func (f *fixture) selectAll(t require.TestingT, query string, args ...any) (all [][]cdc.Value) {
	rows, err := schema.Query(f.t.Context(), f.db, query, args...)
	require.NoError(t, err, query)
	for rows.Next() {
		all = append(all, slices.Clone(rows.Values()))
	}
	require.NoError(t, rows.Err())
	return all
}

func number(data string) cdc.Value { return cdc.Value{Kind: cdc.Number, Data: data} }
func text(data string) cdc.Value   { return cdc.Value{Kind: cdc.Text, Data: data} }
func binary(data string) cdc.Value { return cdc.Value{Kind: cdc.Binary, Data: data} }
