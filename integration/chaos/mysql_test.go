//go:build !byaddress

package chaos_test

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// firstPartitions is how many the rig gives a topic.
const firstPartitions = 3

// mysqlLayout describes one MySQL server of a deployment. Only those of a list have a name.
type mysqlLayout struct {
	name    string
	standby bool
	// namesColumns sets binlog_row_metadata=FULL.
	namesColumns bool
	// version, unless it is empty, replaces that of the suite.
	version string
	noGTIDs bool
	replica replicaUse
}

// replicaUse says how rebuilder knows of the replica that the application reads.
type replicaUse int

const (
	noReplica replicaUse = iota
	// listedReplica is in mysql.replicas.
	listedReplica
	// followedReplica is in mysql.url.
	followedReplica
)

// mysql is one server of the deployment, across its failovers.
type mysql struct {
	mysqlLayout
	// current is the source, and next its standby, if it has one.
	current atomic.Pointer[testenv.Database]
	next    *testenv.Database
	// shown is its replica for reading, if it has one.
	shown *testenv.Database
	// fields is its part of the config.
	fields rig.Fields
	// partitions counts those of its topic.
	partitions int32
}

// start starts the server, or with a source a replica.
func (l mysqlLayout) start(t *testing.T, source *testenv.MySQLServer) *testenv.MySQLServer {
	o := testenv.MySQLOptions{Version: l.version, GTID: new(!l.noGTIDs), ReplicaOf: source}
	if l.replica == followedReplica { // The watermark can pass a commit that is slow to reach the replica, so none returns before it has.
		o.Args = []string{"--rpl-semi-sync-slave-enabled"}
		if source == nil {
			o.Args = []string{"--rpl-semi-sync-master-enabled", "--rpl-semi-sync-master-timeout=3600000"}
		}
	}
	if l.namesColumns {
		o.Version, o.Args = testenv.MySQLVersionExcept("5.7"), []string{"--binlog-row-metadata=FULL"}
	}
	return testenv.StartMySQL(t, o)
}

// startMySQLs takes the rig's database for the first server, and gives each other one the same database and account.
// Only the first may have a replica for reading.
func (w *world) startMySQLs(replica *testenv.MySQLServer) {
	layouts := w.layout.mysqls
	if len(layouts) == 0 {
		layouts = []mysqlLayout{{}}
	}
	for i, l := range layouts {
		s, source := &mysql{mysqlLayout: l, fields: w.Config.MySQL, partitions: firstPartitions}, w.MySQL
		if i > 0 {
			source = w.Join(w.t, l.name, l.start(w.t, nil), "").Database
		}
		if l.name != "" {
			s.fields = rig.Fields{}
			w.Config.Servers = append(w.Config.Servers, &rig.Server{Name: l.name, Fields: s.fields})
		}
		if l.standby {
			s.next = l.start(w.t, source.Server).Open(w.t, source.Name)
		}
		if l.replica != noReplica {
			s.shown = replica.Open(w.t, source.Name)
		}
		if l.replica == listedReplica {
			s.fields["replicas"] = "['" + w.MySQLURL(s.shown.Server.Addr) + "']"
		}
		if l.replica == followedReplica {
			source.Exec(w.t, "GRANT SLAVE MONITOR ON *.* TO "+w.Name)
		}
		s.current.Store(source)
		w.mysqls = append(w.mysqls, s)
	}
}

func (s *mysql) source() *testenv.Database { return s.current.Load() }

// followed returns the server that mysql.url leads to.
func (s *mysql) followed() *testenv.Database {
	if s.replica == followedReplica {
		return s.shown
	}
	return s.source()
}

// awaitReplica waits until it has the catalog, whose last rows are the offers.
func (s *mysql) awaitReplica(t *testing.T) {
	testenv.Eventually(t, "the replica to have the tables", func() bool {
		return s.shown == nil || s.shown.DB.QueryRow("SELECT 1 FROM links.offers LIMIT 1").Scan(new(int)) == nil
	})
}

// asSourceOf fills in SOURCE, in rules that are for this server only.
func (s *mysql) asSourceOf(rules string) string {
	if s.name == "" {
		return strings.ReplaceAll(rules, "SOURCE ", "")
	}
	return strings.ReplaceAll(rules, "SOURCE", "source: "+s.name+",")
}

// label picks its series out of a reader's metrics.
func (s *mysql) label() string {
	if s.name == "" {
		return ""
	}
	return fmt.Sprintf("server=%q", s.name)
}

func (s *mysql) topic(configured string) string {
	if s.name == "" {
		return configured
	}
	return configured + ".server." + s.name
}

func (s *mysql) exec(ctx context.Context, statements string) error {
	_, err := s.source().DB.ExecContext(ctx, statements)
	return err
}

// pairs runs a query with two columns where the application reads, and returns the second by the first.
func (s *mysql) pairs(ctx context.Context, query string) (map[string]string, error) {
	pairs := map[string]string{}
	return pairs, schema.Each(ctx, cmp.Or(s.shown, s.source()).DB, query, nil, func(rows *sql.Rows) error {
		var key, value string
		err := rows.Scan(&key, &value)
		pairs[key] = value
		return err
	})
}
