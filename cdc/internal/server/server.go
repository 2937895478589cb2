// Package server talks to exactly one MySQL server, whichever servers the
// address leads to later.
package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
	"github.com/rebuilder/rebuilder/cdc/internal/watchlist"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/schema"
)

const (
	// Timeout is how long a server may take to accept a connection, or stay
	// silent on one that carries heartbeats.
	Timeout = 10 * time.Second

	queryTimeout = 30 * time.Second
	movePeriod   = 2 * time.Second
)

// ErrMoved says that new connections reach another server than earlier ones did.
var ErrMoved = errors.New("the address now leads to another server")

// ErrGTIDMode says that GTIDs were turned on or off since Connect.
var ErrGTIDMode = errors.New("gtid_mode was changed")

// Server is one MySQL or MariaDB server, as it was when Connect found it.
type Server struct {
	// DB refuses a connection that reaches any other server, and waits only a second for a locked table.
	DB     *sql.DB
	Config *mysql.Config

	// ID is the value of [schema.ServerID]: MySQL's server_uuid, or on MariaDB SERVER_ID@HOST:PORT.
	ID      string
	MariaDB bool
	// MySQL57 says that it is MySQL 5.7.
	MySQL57 bool
	// GTIDs says that every new transaction gets a GTID.
	GTIDs bool
	// NamesColumns says that the binlog carries the names of columns.
	NamesColumns bool
	// Logs says that the binlog is on.
	Logs bool
	// LogsInInnoDB says that it is a MariaDB with binlog_storage_engine=innodb, whose binlog cannot be read by file and offset.
	LogsInInnoDB bool
	// Instance is the name of an Aurora instance, or "". Those of a cluster may share one ID.
	Instance string
	// ReadOnly says that innodb_read_only is on, as it is on an Aurora reader. DB then refuses every connection.
	ReadOnly bool

	fresh                           *sql.DB // keeps no connection, so that each use dials
	endStatement, channelsStatement string
	logsReplicated                  bool
}

// Connect finds out which server the config leads to now, and refuses one that is ReadOnly.
func Connect(ctx context.Context, config *mysql.Config) (*Server, error) {
	s, err := ConnectReplica(ctx, config)
	if err == nil && s.ReadOnly {
		s.Close()
		return nil, &SetupError{Err: schema.ErrReadOnly, Fix: schema.ReadOnlyFix}
	}
	return s, err
}

// ConnectReplica is Connect for a server that may be ReadOnly.
func ConnectReplica(ctx context.Context, config *mysql.Config) (*Server, error) {
	s := &Server{Config: withDefaults(config)}
	var err error
	if s.fresh, err = schema.Open(s.Config); err != nil {
		return nil, &SetupError{Err: err, Fix: "correct the connection settings"}
	}
	s.fresh.SetMaxIdleConns(0)
	if err = s.identify(ctx); err == nil {
		s.DB, err = schema.Open(schema.Impatient(s.pinned()))
	}
	if err != nil {
		_ = s.fresh.Close()
		return nil, err
	}
	s.DB.SetMaxIdleConns(4)
	return s, nil
}

// Close closes every connection.
func (s *Server) Close() {
	_ = s.DB.Close()
	_ = s.fresh.Close()
}

// Watch returns ErrMoved once new connections reach another server, which old
// ones do not show while a demoted primary is alive. It returns ErrGTIDMode once
// the server needs another fence.
func (s *Server) Watch(ctx context.Context) error {
	return outage.Every(ctx, movePeriod, func() error {
		now := Server{fresh: s.fresh}
		switch {
		case now.identify(ctx) != nil: // the connections in use report outages
		case now.ID != s.ID, now.Instance != s.Instance, now.ReadOnly:
			return ErrMoved
		case now.GTIDs != s.GTIDs:
			return ErrGTIDMode
		}
		return nil
	})
}

// CheckAddress returns ErrMoved if a new connection reaches another server now. It is cheaper than a look of [Server.Watch].
func (s *Server) CheckAddress(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, movePeriod) // The watermark waits for this.
	defer cancel()
	if err := s.fresh.QueryRowContext(ctx, "SELECT "+s.Guard()).Scan(new(int)); errors.Is(Explain(err), ErrMoved) {
		return ErrMoved
	}
	return nil // The connections in use report outages.
}

// Writable reports whether read_only is off.
func (s *Server) Writable(ctx context.Context) (writable bool, err error) {
	// Some servers give the setting as a word.
	err = s.DB.QueryRowContext(ctx, "SELECT CONCAT(@@global.read_only) IN ('0', 'OFF')").Scan(&writable)
	return writable, err
}

// Is reports whether other is this very server, and not a copy that has its id. Only then does it see a lock taken here.
func (s *Server) Is(ctx context.Context, other *Server) (same bool, err error) {
	if s.ID != other.ID {
		return false, nil
	}
	conn, err := s.DB.Conn(ctx)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	name := "rebuilder:" + rand.Text()
	if _, err := conn.ExecContext(ctx, "DO GET_LOCK(?, 0)", name); err != nil {
		return false, err
	}
	err = other.DB.QueryRowContext(ctx, "SELECT IS_USED_LOCK(?) IS NOT NULL", name).Scan(&same)
	_, releaseErr := conn.ExecContext(ctx, "DO RELEASE_LOCK(?)", name)
	return same, cmp.Or(err, releaseErr)
}

// Case says how the server treats the case of names.
func (s *Server) Case(ctx context.Context) (names watchlist.Case, err error) {
	err = s.DB.QueryRowContext(ctx, "SELECT @@lower_case_table_names").Scan(&names)
	return names, err
}

// Guard returns an expression that fails on any other server, with an error
// that [Explain] turns into ErrMoved.
func (s *Server) Guard() string {
	same := fmt.Sprintf("HEX(%s) = '%X' AND %s", schema.ServerID, s.ID, schema.InnoDBWritable)
	if s.Instance != "" {
		same += fmt.Sprintf(" AND HEX(@@aurora_server_id) = '%X'", s.Instance)
	}
	return "(SELECT 1 UNION ALL SELECT 2 FROM DUAL WHERE NOT (" + same + "))"
}

// pinned has the driver evaluate the guard on each connection that it opens.
func (s *Server) pinned() *mysql.Config {
	config := s.Config.Clone()
	if config.Params == nil {
		config.Params = map[string]string{}
	}
	config.Params["@rebuilder_guard"] = s.Guard()
	return config
}

func (s *Server) identify(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	conn, err := s.fresh.Conn(ctx) // so that both answers are one server's
	if err != nil {
		return Explain(err)
	}
	defer conn.Close()
	v, err := schema.Variables(ctx, conn, `SHOW GLOBAL VARIABLES WHERE Variable_name IN
		('version', 'log_bin', 'gtid_mode', 'binlog_row_metadata', 'log_replica_updates', 'log_slave_updates',
		'binlog_storage_engine', 'aurora_server_id', 'innodb_read_only')`)
	if err == nil {
		err = conn.QueryRowContext(ctx, "SELECT "+schema.ServerID).Scan(&s.ID)
	}
	if err != nil {
		return Explain(err)
	}
	s.MariaDB, s.MySQL57 = strings.Contains(v["version"], "MariaDB"), schema.IsMySQL57(v["version"])
	s.GTIDs = s.MariaDB || v["gtid_mode"] == "ON"
	s.NamesColumns = v["binlog_row_metadata"] == "FULL"
	s.Logs, s.LogsInInnoDB = v["log_bin"] == "ON", strings.EqualFold(v["binlog_storage_engine"], "innodb")
	s.Instance, s.ReadOnly = v["aurora_server_id"], v["innodb_read_only"] == "ON"
	s.logsReplicated = cmp.Or(v["log_replica_updates"], v["log_slave_updates"]) != "OFF"
	s.endStatement, s.channelsStatement = logpos.EndStatement(v["version"]), channelsStatement(v["version"])
	return nil
}

func withDefaults(config *mysql.Config) *mysql.Config {
	config = config.Clone()
	config.Net = cmp.Or(config.Net, "tcp")
	if _, _, err := net.SplitHostPort(config.Addr); err != nil && config.Net == "tcp" {
		config.Addr = net.JoinHostPort(cmp.Or(config.Addr, "127.0.0.1"), "3306")
	}
	config.DBName = "" // reading goes on after DROP DATABASE
	config.Logger = &mysql.NopLogger{}
	config.Timeout = cmp.Or(config.Timeout, Timeout)
	config.ReadTimeout = max(config.ReadTimeout, queryTimeout)
	config.WriteTimeout = cmp.Or(config.WriteTimeout, queryTimeout)
	return config
}
