//go:build long

package doctor_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestTwoServersWithTheirOwnTablesAndSettings(t *testing.T) {
	t.Parallel()
	east := testenv.MySQL(t)
	west := testenv.StartMySQL(t, testenv.MySQLOptions{Args: []string{"--table-open-cache=20", "--binlog-row-image=MINIMAL"}}).Database(t)
	east.Exec(t, items+"; CREATE TABLE order_0 (id INT PRIMARY KEY, code INT, KEY (code))")
	for i := range 30 {
		west.Exec(t, fmt.Sprintf("CREATE TABLE order_%d (id INT PRIMARY KEY, code INT)", i))
	}
	topic := testenv.Kafka(t)
	s := kafkaSetup(topic)
	s.mysql, s.rules = list(east.URL, west.URL), fmt.Sprintf(`
- {name: item, table: items, key: 'item:{id}', source: [east, west]}
- {name: order, tables: '(%s|%s)\.order_\d+', key: 'order:{code}', rebuild: hot}`, east.Name, west.Name)
	r := s.examine(t)
	r.shows("servers", "ok")
	r.shows("tables", "advice|none of its tables is on west", "ok|31 tables: 1 on east, 30 on west")
	r.shows("table_cache", "ok|server east", "advice|server west: the rules have 30 tables, and table_open_cache is 20|table_open_cache = 50")
	r.shows("indexes", "advice|server west: |"+west.Name+"`.`order_0` ADD INDEX")
	r.shows("kafka_retention", "skipped|"+topic.Topic+".server.east does not", "skipped|"+topic.Topic+".server.west does not")
	assert.Equal(t, 1, strings.Count(r.String(), "binlog_row_image is MINIMAL"))
	assert.Contains(t, r.String(), "server west: binlog_row_image is MINIMAL")
}

func TestAReplicaInTheListIsPointedOut(t *testing.T) {
	t.Parallel()
	source := testenv.StartMySQL(t, testenv.MySQLOptions{Version: "8.4", GTID: new(true)})
	db, replica := source.Database(t), testenv.StartMySQL(t, testenv.MySQLOptions{ReplicaOf: source})
	db.Exec(t, items)
	copied := replica.Open(t, db.Name)
	testenv.Eventually(t, "the table to be copied", func() bool {
		_, err := copied.DB.Exec("DO (SELECT COUNT(*) FROM items)")
		return err == nil
	})
	setup{mysql: list(db.URL, copied.URL)}.examine(t).shows("servers", "advice|server west: it is a replica|mysql[east].replicas")
}
