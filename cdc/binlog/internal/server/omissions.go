package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// CheckLogged returns a [SetupError] if the server is set to keep changes to
// watched tables out of its binlog. Reading it would look healthy and see nothing.
func (s *Server) CheckLogged(ctx context.Context, watch cdc.Watch) error {
	status, err := s.logStatus(ctx)
	if err != nil {
		return err
	}
	for table := range watch {
		if option, fix := filter(status, table.Database); option != "" {
			return &SetupError{
				Err: fmt.Errorf("%s keeps the database %s out of the binlog", option, table.Database),
				Fix: "restart the server " + fix,
			}
		}
	}
	if s.logsReplicated {
		return nil
	}
	if replicates, err := s.replicates(ctx); !replicates || err != nil {
		return err
	}
	return &SetupError{
		Err: errors.New("the server is a replica that keeps what it replicates out of its binlog"),
		Fix: "connect to its source, or restart it with --log-replica-updates (on MariaDB, --log-slave-updates)",
	}
}

// filter names the option that leaves a database out, if one does. The server
// disregards the list to ignore when it has a list to log.
func filter(status map[string]string, database string) (option, fix string) {
	only, ignored := status["Binlog_Do_DB"], status["Binlog_Ignore_DB"]
	lists := func(list, name string) bool { return strings.Contains(","+list+",", ","+name+",") }
	switch {
	case only != "" && !lists(strings.ToLower(only), strings.ToLower(database)):
		return "--binlog-do-db", "without that option, or with it for this database too"
	case only == "" && lists(ignored, database):
		return "--binlog-ignore-db", "without that option"
	}
	return "", ""
}

func (s *Server) replicates(ctx context.Context) (bool, error) {
	if s.MariaDB { // its SHOW REPLICA STATUS needs one more privilege
		rows, err := schema.NamedRows(ctx, s.DB, "SHOW GLOBAL STATUS LIKE 'Slaves_running'")
		return len(rows) > 0 && rows[0]["Value"] != "0", err
	}
	channels, err := schema.NamedRows(ctx, s.DB, "SHOW REPLICA STATUS")
	return slices.ContainsFunc(channels, func(c map[string]string) bool { return c["Replica_SQL_Running"] == "Yes" }), err
}
