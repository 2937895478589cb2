package translate

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/server"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/gate"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// fixture is a translator on a database of its own. In the texts that it takes, ZOO stands for that database.
type fixture struct {
	*Translator
	t       testing.TB
	db      *testenv.Database
	decoder envelope.Decoder
	topic   string
	headers map[string]string
}

// newFixture watches tables that are given as "name column column". A name with a backslash is a pattern.
func newFixture(t testing.TB, format envelope.Format, tables string, watched ...string) *fixture {
	f := &fixture{t: t, db: testenv.MySQL(t), decoder: envelope.Decoder{Format: format}, topic: "all"}
	f.db.Exec(t, tables)
	watch := cdc.Watch{}
	for _, entry := range watched {
		words := strings.Fields(entry)
		name := cdc.Table{Database: f.db.Name, Name: words[0]}
		if strings.Contains(name.Name, `\`) {
			name = cdc.Matching(f.db.Name + `\.` + name.Name)
		}
		watch.Add(name, words[1:]...)
	}
	s, err := server.Connect(t.Context(), f.db.Config)
	require.NoError(t, err)
	t.Cleanup(s.Close)
	g, err := gate.New(t.Context(), s)
	require.NoError(t, err)
	f.Translator, err = New(t.Context(), s, g, Options{Format: format, Watch: func(context.Context) (cdc.Watch, error) { return watch, nil }})
	require.NoError(t, err)
	return f
}

func (f *fixture) named(text string) string { return strings.ReplaceAll(text, "ZOO", f.db.Name) }

// add does with a value what a reader does.
func (f *fixture) add(value []byte, run *Run) {
	m, unreadable := f.decoder.Decode(value)
	m.ReadHeaders(func(name string) ([]byte, bool) {
		if text, ok := f.headers[name]; ok {
			return []byte(text), true
		}
		return nil, false
	})
	var err error
	if unreadable == nil {
		unreadable, err = f.Message(f.t.Context(), f.topic, m, run)
	}
	if unreadable != nil {
		err = f.Unreadable(f.t.Context(), f.topic, m, unreadable, run)
	}
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) run(values ...string) (run Run) {
	for _, value := range values {
		f.add([]byte(f.named(value)), &run)
	}
	return run
}

func (f *fixture) read(values ...string) string { return describe(f.run(values...).Changes) }

func (f *fixture) tend() string {
	var run Run
	require.NoError(f.t, f.Tend(f.t.Context(), &run))
	return describe(run.Changes)
}

// describe prints changes as "op table before>after [changed]". A star is all tables or all columns, and ? is Absent.
func describe(changes []cdc.Change) string {
	var texts []string
	for _, c := range changes {
		text := string(c.Op) + " " + c.Table.Name
		if c.Table == (cdc.Table{}) {
			text += "*"
		}
		if c.Before != nil || c.After != nil {
			text += " " + join(c.Before, ",") + ">" + join(c.After, ",")
		}
		if c.Changed != nil {
			text += fmt.Sprint(" ", c.Changed)
		} else if c.Op == cdc.OpUpdate || c.Op == cdc.OpSchema {
			text += " [*]"
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, "; ")
}

func join(values []cdc.Value, separator string) string {
	texts := make([]string, len(values))
	for i, v := range values {
		switch texts[i] = v.Data; v.Kind {
		case cdc.Absent:
			texts[i] = "?"
		case cdc.Null:
			texts[i] = "NULL"
		case cdc.Binary:
			texts[i] = fmt.Sprintf("x%x", v.Data)
		}
	}
	return strings.Join(texts, separator)
}

func debezium(op, table, before, after string) string {
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":{"version":"3.7.1.Final","connector":"mysql","name":"site","ts_ms":1700000000123,"snapshot":"false",`+
		`"db":"ZOO","table":%q,"server_id":1,"gtid":null,"file":"","pos":0,"row":0},"transaction":null,"op":%q,"ts_ms":1700000000200}`, before, after, table, op)
}

func debeziumDDL(database, sql string) string {
	return fmt.Sprintf(`{"source":{"db":%q,"ts_ms":1700000000123,"snapshot":"false"},"databaseName":%[1]q,"ddl":%q}`, database, sql)
}

func canal(kind, table, old, data string) string {
	return fmt.Sprintf(`{"data":%s,"database":"ZOO","es":1700000000000,"isDdl":false,"old":%s,"sql":"","table":%q,"type":%q}`, data, old, table, kind)
}

func canalText(kind, database, sql string, isDDL bool) string {
	return fmt.Sprintf(`{"data":null,"database":%q,"es":1700000000000,"isDdl":%t,"sql":%q,"table":"","type":%q}`, database, isDDL, sql, kind)
}

func maxwell(kind, table, old, data string) string {
	return fmt.Sprintf(`{"database":"ZOO","table":%q,"type":%q,"ts":1700000000,"data":%s,"old":%s}`, table, kind, data, old)
}
