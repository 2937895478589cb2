package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/doctor"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestDoctorsExitCodeFollowsTheGravestFinding(t *testing.T) {
	db, server := usersAndOrders(t), testenv.Redis(t)
	path := filepath.Join(t.TempDir(), "rebuilder.yaml")
	_, stderr, code := invokeRoot(t.Context(), nil, "doctor", "--config", path)
	assert.Equal(t, exitUsage, code)
	assert.Contains(t, stderr, "no such file")

	for _, c := range []struct {
		redis, table, want string
		code               int
	}{
		{server.URL, "users", "No problem found, with", exitOK},
		{"redis://" + testenv.FreeAddr(t), "users", "PROBLEM  redis\n  Found: Redis at", exitFailed},
		{server.URL, "user", `(did you mean "users"?)`, exitUsage},
	} {
		text := fmt.Sprintf("mysql: {url: %q}\nredis: {url: %q}\nrules: [{name: user, table: %s, key: 'user:{id}'}]", db.URL, c.redis, c.table)
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		stdout, _, code := invokeRoot(t.Context(), nil, "doctor", "--config", path)
		assert.Equal(t, c.code, code, stdout)
		assert.Contains(t, stdout, c.want)

		stdout, _, code = invokeRoot(t.Context(), nil, "doctor", "--config", path, "--json")
		var report doctor.Report
		require.NoError(t, json.Unmarshal([]byte(stdout), &report))
		assert.Equal(t, c.code, code)
		assert.Equal(t, c.code == exitOK, report.OK)
	}
}
