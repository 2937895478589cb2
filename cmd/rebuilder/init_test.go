package main

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/scaffold"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// usersAndOrders makes two tables with a row each, and sets the variables that init reads.
func usersAndOrders(t *testing.T) *testenv.Database {
	db := testenv.MySQL(t)
	db.Exec(t, "CREATE TABLE users (id INT PRIMARY KEY); INSERT INTO users VALUES (1); CREATE TABLE orders LIKE users; INSERT INTO orders VALUES (1)")
	t.Setenv(scaffold.MySQLPassword, db.Config.Passwd)
	t.Setenv(scaffold.RedisPassword, "")
	return db
}

func TestInitWritesOnceWithoutPasswordsAndThenOffersMore(t *testing.T) {
	db, server, ctx := usersAndOrders(t), testenv.StartRedis(t), t.Context()
	t.Chdir(t.TempDir())
	require.NoError(t, server.Client.Set(ctx, "users::1", "{}", time.Hour).Err())
	require.NoError(t, server.Client.Do(ctx, "ACL", "SETUSER", "app", "on", ">s3cret", "~*", "+@read", "+@connection").Err())
	args := []string{"init", "--mysql", db.URL, "--redis", "redis://app:s3cret@" + server.Addr}
	stdout, stderr, code := invokeRoot(ctx, nil, args...)
	require.Equal(t, exitOK, code, stderr)
	assert.Contains(t, stdout, "set REDIS_PASSWORD")
	written, err := os.ReadFile("rebuilder.yaml")
	require.NoError(t, err)
	assert.Contains(t, string(written), `key: "users::{id}"`)
	assert.NotContains(t, string(written)+stdout+stderr, "s3cret")

	require.NoError(t, server.Client.Set(ctx, "order:1", "{}", time.Hour).Err())
	_, stderr, code = invokeRoot(ctx, nil, args...)
	assert.Equal(t, exitUsage, code)
	assert.Contains(t, stderr, "overwrites no file")

	t.Setenv(scaffold.RedisPassword, "s3cret")
	more, stderr, code := invokeRoot(ctx, nil, "init", "--more")
	require.Equal(t, exitOK, code, stderr)
	kept, err := os.ReadFile("rebuilder.yaml")
	require.NoError(t, err)
	assert.Equal(t, written, kept)
	require.NoError(t, os.WriteFile("rebuilder.yaml", append(written, more...), 0o600))
	cfg, err := config.Load("rebuilder.yaml")
	require.NoError(t, err)
	assert.Equal(t, []string{"users", "orders"}, ruleNames(cfg))
}

func TestInitWritesNothingWhenItCannotLook(t *testing.T) {
	t.Chdir(t.TempDir())
	down := testenv.FreeAddr(t)
	for _, c := range []struct {
		args []string
		want string
		code int
	}{
		{nil, "init needs --mysql", exitUsage},
		{[]string{"--mysql", "mysql://u:s3cret@" + down, "--redis", "redis://" + down}, "names no database", exitUsage},
		{[]string{"--more", "--redis", "redis://" + down}, "none of the others", exitUsage},
		{[]string{"--more", "--sample", "0"}, "--sample", exitUsage},
		{[]string{"--mysql", "mysql://u:s3cret@" + down + "/shop", "--redis", "redis://" + down}, "connect to MySQL at " + down, exitFailed},
	} {
		_, stderr, code := invokeRoot(t.Context(), nil, append([]string{"init"}, c.args...)...)
		assert.Equal(t, c.code, code, stderr)
		assert.Contains(t, stderr, c.want)
		assert.NotContains(t, stderr, "s3cret")
		assert.NoFileExists(t, "rebuilder.yaml")
	}
}

func TestInitSaysHowToMendARefusedLogin(t *testing.T) {
	db := testenv.MySQL(t)
	t.Chdir(t.TempDir())
	user := db.Name[max(0, len(db.Name)-32):]
	db.Exec(t, fmt.Sprintf("CREATE USER '%s' IDENTIFIED BY 'right'", user))
	defer db.Exec(t, fmt.Sprintf("DROP USER '%s'", user))
	for password, want := range map[string]string{"right": "GRANT SELECT", "wrong": "MYSQL_PASSWORD"} {
		url := fmt.Sprintf("mysql://%s:%s@%s/%s", user, password, db.Config.Addr, db.Name)
		_, stderr, code := invokeRoot(t.Context(), nil, "init", "--mysql", url, "--redis", "redis://"+testenv.FreeAddr(t))
		assert.Equal(t, exitFailed, code, stderr)
		assert.Contains(t, stderr, want)
	}
}

func TestInitOfOneNodeCoversItsCluster(t *testing.T) {
	db, cluster := usersAndOrders(t), testenv.StartRedisCluster(t, 3, 0)
	t.Chdir(t.TempDir())
	for i := range 20 {
		require.NoError(t, cluster.Client.Set(t.Context(), fmt.Sprint("user:", i), "{}", time.Hour).Err())
	}
	stdout, stderr, code := invokeRoot(t.Context(), nil, "init", "--json", "--mysql", db.URL, "--redis", "redis://"+cluster.Addrs[0])
	require.Equal(t, exitOK, code, stderr)
	var draft scaffold.Draft
	require.NoError(t, json.Unmarshal([]byte(stdout), &draft))
	assert.Equal(t, 20, draft.Sampled)
	cfg, err := config.Load("rebuilder.yaml")
	require.NoError(t, err)
	assert.True(t, cfg.Redis.Cluster)
}

func TestInitFindsTheMasterThroughSentinel(t *testing.T) {
	db, sentinel := usersAndOrders(t), testenv.StartSentinel(t)
	t.Chdir(t.TempDir())
	require.NoError(t, sentinel.Client.Set(t.Context(), "user:1", "{}", time.Hour).Err())
	_, stderr, code := invokeRoot(t.Context(), nil, "init", "--mysql", db.URL, "--redis", "redis://"+sentinel.Addrs[0], "--sentinel", sentinel.MasterName)
	require.Equal(t, exitOK, code, stderr)
	cfg, err := config.Load("rebuilder.yaml")
	require.NoError(t, err)
	assert.Equal(t, sentinel.MasterName, cfg.Redis.Sentinel.Master)
	assert.Equal(t, []string{"users"}, ruleNames(cfg))
}
