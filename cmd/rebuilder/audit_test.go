package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/audit"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func auditCommand(t *testing.T, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	stdout, stderr, code = invokeRoot(t.Context(), nil, append([]string{"audit"}, args...)...)
	return code, stdout, stderr
}

func TestAuditExitsOneOnlyForAProblem(t *testing.T) {
	server := testenv.StartRedis(t, "--slowlog-log-slower-than", "-1")
	require.NoError(t, server.Client.Set(t.Context(), "stray", "v", time.Hour).Err())
	code, stdout, _ := auditCommand(t, "--redis", server.URL)
	assert.Equal(t, exitOK, code)
	assert.Contains(t, stdout, "ADVICE: Names that stray")

	require.NoError(t, server.Client.Persist(t.Context(), "stray").Err())
	code, stdout, _ = auditCommand(t, "--redis", server.URL)
	assert.Equal(t, exitFailed, code)
	assert.Contains(t, stdout, "PROBLEM: Keys with no TTL")
}

func TestAuditRefusesBadUsage(t *testing.T) {
	t.Chdir(t.TempDir())
	for want, args := range map[string][]string{"give --redis URL": nil, "Redis URL": {"--redis", "http://x"}, "--rate": {"--rate", "-1"}} {
		code, _, stderr := auditCommand(t, args...)
		assert.Equal(t, exitUsage, code)
		assert.Contains(t, stderr, want)
	}
}

func TestAuditOfOneNodeCoversItsCluster(t *testing.T) {
	cluster := testenv.StartRedisCluster(t, 3, 0)
	for i := range 20 {
		require.NoError(t, cluster.Client.Set(t.Context(), fmt.Sprint("shop:item:", i), "v", time.Hour).Err())
	}
	_, stdout, stderr := auditCommand(t, "--redis", "redis://"+cluster.Addrs[0])
	assert.Contains(t, stdout, "on 3 masters", stderr)
	assert.Contains(t, stdout, "20 keys")
}

func TestAuditGroupsByRuleWhileMySQLAnswers(t *testing.T) {
	db, server := testenv.MySQL(t), testenv.StartRedis(t, "--slowlog-log-slower-than", "-1")
	proxy := testenv.NewProxy(t, db.Server.Addr)
	db.Exec(t, "CREATE TABLE items (id INT PRIMARY KEY)")
	require.NoError(t, server.Client.Set(t.Context(), "shop:item:1", "v", time.Hour).Err())
	path := filepath.Join(t.TempDir(), "rebuilder.yaml")
	text := fmt.Sprintf("mysql: {url: %q}\nredis: {url: %q}\nrules: [{name: item, table: items, key: 'shop:item:{id}'}]",
		strings.Replace(db.URL, db.Server.Addr, proxy.Addr, 1), server.URL)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	run := func() (report audit.Report) {
		code, stdout, stderr := auditCommand(t, "--config", path, "--json")
		require.Equal(t, exitOK, code, stderr)
		require.NoError(t, json.Unmarshal([]byte(stdout), &report))
		require.Len(t, report.Groups, 1)
		return report
	}
	assert.Equal(t, audit.Subject{Rule: "item"}, run().Groups[0].Subject)

	proxy.Cut()
	report := run()
	assert.Equal(t, audit.Subject{Pattern: "shop:item:{n}"}, report.Groups[0].Subject)
	require.Len(t, report.Skipped, 1)
	assert.Contains(t, report.Skipped[0].Reason, "which keys the rules own")
}
