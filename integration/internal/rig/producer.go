package rig

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rebuilder/rebuilder/internal/testenv"
)

// UseProducer has the deployment take its changes from all the topics of a stand-in for Debezium, Canal or Maxwell,
// and leaves its account only SELECT. More holds further fields of the section, as "heartbeat: beat".
func (r *Rig) UseProducer(t testing.TB, format string, more ...string) *testenv.Producer {
	t.Helper()
	p := testenv.NewProducer(t, testenv.Kafka(t), format, r.MySQL.Name)
	r.MySQL.Server.Exec(t, fmt.Sprintf(`REVOKE REPLICATION SLAVE, REPLICATION CLIENT ON *.* FROM %[1]s;
		REVOKE SELECT ON performance_schema.* FROM %[1]s`, r.Name))
	r.Config.MySQL["changes"] = fmt.Sprintf(`{format: %s, brokers: "%s", topics: ["%s"]%s}`,
		format, strings.Join(p.Brokers, ","), p.Topic("*"), strings.Join(append([]string{""}, more...), ", "))
	return p
}
