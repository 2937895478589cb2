package rig

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rebuilder/rebuilder/internal/testenv"
)

// Server is one MySQL server of a list. The deployment reaches it through a proxy, and the test directly.
type Server struct {
	Name string
	*testenv.Database
	Proxy *testenv.Proxy
	// Fields is its entry in the config.
	Fields Fields
}

// List gives the rig's own database a name, and returns it as a server for [Config.Servers].
func (r *Rig) List(t testing.TB, name string) *Server {
	t.Helper()
	return r.list(t, name, r.MySQL)
}

// Join makes the deployment's database and account on another server, runs a schema there, and returns it for [Config.Servers].
// The database has the same name as the rig's own.
func (r *Rig) Join(t testing.TB, name string, server *testenv.MySQLServer, schema string) *Server {
	t.Helper()
	server.Exec(t, "CREATE DATABASE "+r.MySQL.Name)
	db := server.Open(t, r.MySQL.Name)
	if schema != "" {
		db.Exec(t, schema)
	}
	r.CreateAccount(t, server)
	return r.list(t, name, db)
}

func (r *Rig) list(t testing.TB, name string, db *testenv.Database) *Server {
	proxy := testenv.NewProxy(t, db.Server.Addr)
	return &Server{Name: name, Database: db, Proxy: proxy, Fields: Fields{"url": r.MySQLURL(proxy.Addr)}}
}

func (c Config) mysqlLines() string {
	if c.Servers == nil {
		return c.MySQL.lines("  ")
	}
	var b strings.Builder
	for _, s := range c.Servers {
		fmt.Fprintf(&b, "  - name: %s\n%s", s.Name, s.Fields.lines("    "))
	}
	return b.String()
}
