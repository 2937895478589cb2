package connect

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/go-sql-driver/mysql"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
)

// findWritable returns the preferred host if it is writable, else the first that is.
func findWritable(ctx context.Context, server config.Server, preferred string) (string, error) {
	hosts := server.Hosts
	if i := slices.Index(hosts, preferred); i > 0 {
		hosts = slices.Concat(hosts[i:], hosts[:i])
	}
	answers := make([]chan error, len(hosts))
	for i, host := range hosts {
		answers[i] = make(chan error, 1)
		// A probe that is cut short counts against this client in the server's
		// max_connect_errors, so each runs to its end.
		go func() { answers[i] <- probe(ctx, driverConfig(server, host)) }()
	}
	failure := errors.New("no host in mysql.url is writable")
	for i, host := range hosts {
		err := <-answers[i]
		if err == nil {
			return host, nil
		}
		failure = fmt.Errorf("%w; %s: %w", failure, host, err)
	}
	return "", failure
}

// probe returns nil if a server takes writes.
func probe(ctx context.Context, c *mysql.Config) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	connector, err := mysql.NewConnector(c)
	if err != nil {
		return err
	}
	db := sql.OpenDB(connector)
	defer db.Close()
	var writable bool
	// Some servers give the setting as a word.
	const query = "SELECT CONCAT(@@global.read_only) IN ('0', 'OFF') AND CONCAT(@@global.innodb_read_only) IN ('0', 'OFF')"
	if err := db.QueryRowContext(ctx, query).Scan(&writable); err != nil {
		return err
	}
	if !writable {
		return errors.New("read_only is on")
	}
	return nil
}
