package connect

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/rebuilder/rebuilder/cdc/binlog"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/rebuild"
)

// Server is one of a config's MySQL servers, with its clients.
type Server struct {
	config.MySQL
	Driver *mysql.Config
	// DB is for short reads of the catalog.
	DB *sql.DB
}

// Servers are those of a config, in its order.
type Servers []Server

// OpenServers returns a config's servers, which the caller closes. The sessions of impatient ones give up on a lock at once.
func OpenServers(cfg *config.Config, impatient bool) (all Servers, err error) {
	for _, settings := range cfg.MySQL {
		s := Server{MySQL: settings, Driver: MySQL(settings)}
		session := s.Driver
		if impatient {
			session = schema.Impatient(session)
		}
		if s.DB, err = schema.Open(session); err != nil {
			return nil, errors.Join(err, all.Close())
		}
		// After a failover, an idle connection would go on describing the old server's tables.
		s.DB.SetConnMaxIdleTime(time.Second)
		all = append(all, s)
	}
	return all, nil
}

// Close closes the clients.
func (all Servers) Close() (err error) {
	for _, s := range all {
		err = errors.Join(err, s.DB.Close())
	}
	return err
}

// Title names them in messages.
func (all Servers) Title() string {
	names := make([]string, len(all))
	for i, s := range all {
		names[i] = MySQLName(s.MySQL)
	}
	return strings.Join(names, " and ")
}

// ForRules returns them as rules are bound to them, and as a worker that replays nothing takes them.
func (all Servers) ForRules() []rebuild.Server {
	servers := make([]rebuild.Server, len(all))
	for i, s := range all {
		servers[i] = rebuild.Server{Name: s.Name, Original: s.Original, DB: s.DB, Database: s.Database, MySQL: s.Driver}
	}
	return servers
}

// Answering is ForRules after a round of questions. Those that were silent fail at once, and are not waited for again.
// Call done when they are no longer used.
func (all Servers) Answering(silences []error) (servers []rebuild.Server, done func()) {
	var standIns Servers
	servers = all.ForRules()
	for i, silence := range silences {
		if silence == nil {
			continue
		}
		failing := all[i].Driver.Clone()
		failing.DialFunc = func(context.Context, string, string) (net.Conn, error) { return nil, silence }
		db, _ := schema.Open(failing) // OpenServers has had the same settings accepted.
		servers[i].MySQL, servers[i].DB, standIns = failing, db, append(standIns, Server{DB: db})
	}
	return servers, func() { _ = standIns.Close() }
}

// Index returns the place of the server with a name, or -1.
func (all Servers) Index(name string) int {
	return slices.IndexFunc(all, func(s Server) bool { return s.Name == name })
}

// Each calls a function for all side by side, and returns the errors in their order.
func (all Servers) Each(call func(i int, s Server) error) []error {
	errs := make([]error, len(all))
	var calling sync.WaitGroup
	for i, s := range all {
		calling.Go(func() { errs[i] = call(i, s) })
	}
	calling.Wait()
	return errs
}

// Ask is Each for a short question. Once one server has answered it, the others have only a little more patience.
func (all Servers) Ask(ctx context.Context, patience time.Duration, ask func(ctx context.Context, i int, s Server) error) []error {
	asking, cancel := context.WithCancel(ctx)
	defer cancel()
	answered := sync.OnceValue(func() *time.Timer { return time.AfterFunc(patience, cancel) })
	defer func() { answered().Stop() }()
	return all.Each(func(i int, s Server) error {
		err := ask(asking, i, s)
		if err == nil {
			answered()
		} else if asking.Err() != nil && ctx.Err() == nil {
			err = fmt.Errorf("no answer in %v", patience)
		}
		return err
	})
}

// Logger returns slog's default one, which for a server in a list adds its name.
func (s Server) Logger() *slog.Logger { return logger(s.Server) }

// Binlog returns the options for a deployment's reader of the server, with nothing to watch, no position and no metrics.
func (s Server) Binlog(deployment string) binlog.Options {
	return binlog.Options{
		Name: deployment, MySQL: s.Driver, Replicas: Replicas(s.MySQL), Hosts: Hosts(s.MySQL),
		OnFailover: s.OnFailover, IgnoreStatements: s.IgnoreStatements, Logger: s.Logger(),
	}
}
