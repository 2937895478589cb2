// Package binlog reads changes from the binlog of MySQL or MariaDB, and passes
// each on only once a SELECT can see it.
//
// A [Reader] follows the log from a saved position, [Follow] from the present,
// and [Replay] reads a range of the past. They need the privileges SELECT,
// REPLICATION SLAVE and REPLICATION CLIENT, and write nothing to the server.
package binlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/go-sql-driver/mysql"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rebuilder/rebuilder/cdc"
)

// Options says what to read, and from where.
type Options struct {
	// Name is shared by readers that stand by for each other. Only a [Reader] needs it.
	Name string
	// MySQL is the server to read. Its DialFunc may choose among hosts, as long as
	// it keeps to one while that one is the source.
	MySQL *mysql.Config
	// Replicas are other servers on which a change must be readable before it is passed on.
	Replicas []*mysql.Config
	// Hosts are the servers that MySQL's DialFunc chooses among, if it does. After a
	// failover a [Reader] looks for the former source there, and among the Replicas.
	Hosts []*mysql.Config
	// OnFailover defaults to FailoverAuto.
	OnFailover OnFailover
	// Watch says which tables to read. It is asked at each connection and after
	// each [cdc.OpSchema]. Its answer must not be modified afterwards. It may hold
	// patterns; see [cdc.Matching]. One that does not compile ends the run.
	Watch func(context.Context) (cdc.Watch, error)
	// Rewatch, if set, is asked in place of Watch after a schema change, with the tables that it concerns, among
	// which the zero Table stands for all. It is also asked about once a second with none, and must then answer at once.
	Rewatch func(ctx context.Context, changed []cdc.Table) (cdc.Watch, error)
	// AllColumns puts whole rows into changes, whatever columns Watch lists.
	AllColumns bool
	// ReuseChanges says that the sink is done with a batch's slice of changes when Apply returns, so that a later batch may fill it.
	// The sink may still keep copies of the changes.
	ReuseChanges bool
	// IgnoreStatements lists tables, as "table" or "database.table" with * as a
	// wildcard, whose statements logged as text are known to change nothing watched.
	IgnoreStatements []string
	// Positions keeps the position. Only a [Reader] needs it.
	Positions cdc.Positions
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
	// Metrics, if set, gets a [Reader]'s metrics.
	Metrics prometheus.Registerer
}

// complete checks what every way of reading needs, and fills in defaults.
func (o *Options) complete() error {
	o.Logger = cmp.Or(o.Logger, slog.Default())
	if err := o.checkServers(); err != nil {
		return err
	}
	if o.Watch == nil {
		return errors.New("binlog: Options.Watch is nil: set it to say which tables to read")
	}
	if !slices.Contains([]OnFailover{"", FailoverAuto, FailoverKeep, FailoverSweep}, o.OnFailover) {
		return fmt.Errorf("binlog: Options.OnFailover is %q: set it to auto, keep or sweep", o.OnFailover)
	}
	return CheckIgnoreStatements(o.IgnoreStatements...)
}

func (o *Options) checkServers() error {
	switch {
	case o.MySQL == nil:
		return errors.New("binlog: Options.MySQL is nil: set it to the server to read")
	case slices.Contains(o.Hosts, nil):
		return errors.New("binlog: Options.Hosts holds a nil config: leave it out")
	case slices.Contains(o.Replicas, nil):
		return errors.New("binlog: Options.Replicas holds a nil config: leave it out")
	}
	return nil
}
