package server

import (
	"context"
	"fmt"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
	"github.com/rebuilder/rebuilder/cdc/internal/watchlist"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// CheckLogged returns a [SetupError] if the server is set to keep changes to
// watched tables out of its binlog. Reading it would look healthy and see nothing.
// Of a pattern, it checks the tables that match now.
func (s *Server) CheckLogged(ctx context.Context, watch cdc.Watch) error {
	status, err := s.logStatus(ctx)
	if err != nil {
		return err
	}
	list := watchlist.New(watchlist.Exact)
	if _, err := list.Set(watch); err != nil {
		return err
	}
	if list.HasPatterns() && status["Binlog_Do_DB"]+status["Binlog_Ignore_DB"] != "" {
		tables, err := schema.AllTables(ctx, s.DB)
		if err != nil {
			return err
		}
		list.Listed(tables)
	}
	for _, table := range list.Tables(nil) {
		if option, fix := filter(status, table.Database); option != "" {
			return &SetupError{
				Err: fmt.Errorf("%s keeps the database %s out of the binlog", option, table.Database),
				Fix: "restart the server " + fix,
			}
		}
	}
	return nil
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

// Purged returns the transactions that the server has and its binlog files do not. Only MySQL's GTIDs show them.
func (s *Server) Purged(ctx context.Context) (*logpos.Set, error) {
	if s.MariaDB || !s.GTIDs {
		return logpos.NewSet(), nil
	}
	return s.set(ctx, "gtid_purged")
}

// UnloggedSessions returns the ids of the connections that are at work with sql_log_bin off.
// Visible is false if performance_schema does not show them. The query is slow on a server with many connections.
func (s *Server) UnloggedSessions(ctx context.Context) (ids []string, visible bool, err error) {
	if s.MariaDB {
		return nil, false, nil
	}
	rows, err := schema.NamedRows(ctx, s.DB, `SELECT t.PROCESSLIST_ID AS id, v.VARIABLE_VALUE AS logs
		FROM performance_schema.variables_by_thread v JOIN performance_schema.threads t USING (THREAD_ID)
		WHERE v.VARIABLE_NAME = 'sql_log_bin' AND t.NAME LIKE '%/one_connection'
		AND (t.PROCESSLIST_COMMAND = 'Query' OR t.PROCESSLIST_COMMAND = 'Sleep' AND t.PROCESSLIST_TIME < 30)`)
	if code := Code(err); code == gomysql.ER_TABLEACCESS_DENIED_ERROR || code == gomysql.ER_COLUMNACCESS_DENIED_ERROR {
		return nil, false, nil
	}
	for _, row := range rows {
		if row["logs"] == "OFF" {
			ids = append(ids, row["id"])
		}
	}
	return ids, len(rows) > 0, err
}
