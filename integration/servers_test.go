//go:build !byaddress

package integration_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

const (
	orderTables = `
		CREATE TABLE order_0 (id INT PRIMARY KEY, customer INT NOT NULL, v INT NOT NULL, KEY (customer));
		CREATE TABLE order_1 LIKE order_0;`
	eastOrders = "INSERT INTO order_0 VALUES (1, 7, 0); INSERT INTO order_1 VALUES (2, 8, 0)"
	westOrders = "INSERT INTO order_0 VALUES (3, 7, 0); INSERT INTO order_1 VALUES (4, 9, 0)"

	orderRules = `
- {name: page, tables: 'DB\.order_\d+', key: "page:{id}", recheck: 0s}
- {name: order, tables: 'DB\.order_\d+', key: "order:{id}", rebuild: always, type: string, value: v, recheck: 0s}
- {name: orders, tables: 'DB\.order_\d+', key: "orders:{customer}", rebuild: always, type: set, member: id, recheck: 0s}`
)

// shards is a deployment whose orders are in two tables on each of two servers.
type shards struct {
	*rig.Rig
	east, west *rig.Server
}

// newShards starts nothing. The package's own server is east.
func newShards(t *testing.T, west *testenv.MySQLServer, kafka bool) shards {
	r := rig.New(t, rig.Options{Schema: orderTables + eastOrders, Kafka: kafka})
	s := shards{r, r.List(t, "east"), r.Join(t, "west", west, orderTables+westOrders)}
	r.Config.Rules = strings.ReplaceAll(orderRules, "DB", r.MySQL.Name)
	r.Config.Servers = []*rig.Server{s.east, s.west}
	return s
}

// onTwoServers runs a test without Kafka and with it, with one more MySQL for both.
func onTwoServers(t *testing.T, test func(t *testing.T, s shards)) {
	t.Parallel()
	west := testenv.StartMySQL(t, testenv.MySQLOptions{})
	rig.BothWaysInTurn(t, func(t *testing.T, kafka bool) {
		t.Parallel()
		test(t, newShards(t, west, kafka))
	})
}

// statusReport is the part of `status --json` that is about servers and tables.
type statusReport struct {
	Verdict, Summary string
	Servers          []struct {
		Name, Level, State, Reader, Position, Fence string
		Backlog                                     *int
		Lag                                         *float64 `json:"lag_seconds"`
	}
	Rules []struct {
		State   string
		Tables  int `json:"table_count"`
		Misfits []struct{ Server, Table, Problem string }
	}
}

func (s shards) status(t *testing.T, flags ...string) (report statusReport) {
	t.Helper()
	result := s.Run(t, append([]string{"status", "--json"}, flags...)...)
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &report), result)
	return report
}

func TestTheChangesOfTwoServersFlowAndRowsMoveBetweenThem(t *testing.T) {
	onTwoServers(t, func(t *testing.T, s shards) {
		service := s.Start(t)
		s.Settle(t)
		s.Holds(t, "orders:7", "set{1 3}")
		s.Plant(t, "page:1", "page:2", "page:3", "page:4")
		s.east.Exec(t, "UPDATE order_0 SET v = 10")
		s.west.Exec(t, "UPDATE order_1 SET v = 40")
		s.CatchUp(t)
		s.Gone(t, "page:1", "page:4")
		s.Kept(t, "page:2", "page:3")
		s.Await(t, "order:1", "10")
		s.Await(t, "order:4", "40")

		// One row is copied before it is deleted, and the other deleted first.
		s.west.Exec(t, "INSERT INTO order_1 VALUES (1, 7, 11); DELETE FROM order_1 WHERE id = 4")
		s.CatchUp(t)
		s.Gone(t, "order:4")
		s.east.Exec(t, "DELETE FROM order_0 WHERE id = 1; INSERT INTO order_0 VALUES (4, 7, 41)")
		s.Settle(t)
		s.Holds(t, "order:1", "11")
		s.Holds(t, "order:4", "41")
		s.Holds(t, "orders:7", "set{1 3 4}")
		s.Gone(t, "orders:9")
		s.NeverSwept(t)

		report := s.status(t, "--max-lag", "1m")
		assert.Equal(t, "trusted", report.Verdict, report)
		assert.Equal(t, 4, report.Rules[0].Tables)
		require.Len(t, report.Servers, 2)
		for i, name := range []string{"east", "west"} {
			row := report.Servers[i]
			assert.Equal(t, []string{name, "up to date", "reading"}, []string{row.Name, row.State, row.Reader})
			assert.Equal(t, s.Topic != nil, row.Backlog != nil, "a backlog")
			assert.Equal(t, s.Topic == nil, row.Position != "", "a position")
			assert.InDelta(t, 3, service.Metric(t, "rebuilder_reader_changes_total", `kind="row"`, fmt.Sprintf("server=%q", name)), 0)
			service.AwaitLog(t, "reading the binlog", "source="+name)
		}
	})
}
