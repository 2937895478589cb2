//go:build !byaddress

package chaos_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// documentedUser returns the server arguments for the Redis user in the manual. Every test here logs in as that user.
func documentedUser(t *testing.T) []string {
	manual, err := os.ReadFile("../../docs/servers.md")
	require.NoError(t, err)
	_, user, found := strings.Cut(string(manual), "```\nACL SETUSER ")
	require.True(t, found)
	user, _, _ = strings.Cut(user, "```")
	const ourKeys = "~leased:* ~plain:* ~page:* ~card:* ~hashed:* ~total ~hot:* ~cached:* ~row:* ~set:* ~zset:* ~list:* ~split:* ~join:* ~item:* ~copy:*" +
		" ~served:* ~t:* ~part:* ~kit:* ~sku:* ~product:* ~added:* ~???????java:* +publish &evictions"
	user = strings.NewReplacer("PASSWORD", rig.Password, "~shop:*", ourKeys).Replace(user)
	if testenv.RedisVersion() == "7.0" { // It refuses a subcommand that it lacks, where 6.2 takes any.
		user = strings.Replace(user, "+client|no-touch", "", 1)
	}
	file := filepath.Join(t.TempDir(), "users.acl")
	require.NoError(t, os.WriteFile(file, []byte("user "+strings.Join(strings.Fields(user), " ")+"\n"), 0o600))
	return []string{"--aclfile", file}
}

func redisURL(addrs ...string) string {
	return "redis://rebuilder:" + rig.Password + "@" + strings.Join(addrs, ",")
}

func (s redises) checkNothingDenied(t *testing.T) {
	if s.hidden != nil { // It has no users.
		return
	}
	for _, node := range s.nodes {
		entries, err := node.Client.ACLLog(t.Context(), 100).Result()
		require.NoError(t, err)
		for _, entry := range entries {
			assert.NotEqual(t, "rebuilder", entry.Username, "Redis denied the %s %s", entry.Reason, entry.Object)
		}
	}
}

func TestWithoutINFOAndOBJECTAndCLIENTItDegradesAndSaysSo(t *testing.T) {
	t.Parallel()
	s := newStand(t, singleRedis(t), rig.Options{Rules: `
- {name: hot, table: items, key: "hot:{id}", rebuild: hot, type: string, value: v, recheck: 0s}`})
	server := s.nodes[0]
	withhold := func(rights ...any) { do(t, server, slices.Concat([]any{"ACL", "SETUSER", "rebuilder"}, rights)...) }

	withhold("-client", "-info")
	service := s.Start(t)
	service.AwaitLog(t, "WARN", "CLIENT NO-TOUCH")
	service.Stop(t)

	withhold("-object", "-command")
	service = s.start(t)
	service.AwaitLog(t, "WARN", "hot acts as rebuild: cached")
	service.AwaitLog(t, "WARN", "withholds INFO")

	s.Redis.Set(t.Context(), "hot:1", "0", 0)
	s.change(t)
	s.Holds(t, "hot:1", "1")
	s.checkEqual(t)
	s.NeverSwept(t)
	assert.Equal(t, 1, strings.Count(service.Log(t), "withholds INFO"))
}

func TestEveryTypeInEveryModeNeedsNoMoreThanTheDocumentedUserHas(t *testing.T) {
	t.Parallel()
	shapes := []string{
		"type: json", "type: string, value: v", "type: hash", "type: hash, member: id, value: v", "type: hash, member: id, value: v, split: 2",
		"type: set, member: id", "type: zset, member: id, score: v", "type: list, member: id",
	}
	var rules string
	for i, shape := range shapes {
		for _, mode := range []string{"hot", "cached", "always"} {
			rules += fmt.Sprintf("\n- {name: %[1]s%[2]d, table: things, key: 'row:%[1]s%[2]d:{id}', rebuild: %[1]s, recheck: 0s, %[3]s}", mode, i, shape)
		}
	}
	s := newStand(t, singleRedis(t), rig.Options{})
	s.MySQL.Exec(t, "CREATE TABLE things (id INT PRIMARY KEY, v INT); INSERT INTO things VALUES (1, 0), (2, 0)")
	s.Config.Rules = rules
	service := s.Start(t)
	s.Settle(t)
	for _, name := range s.Config.RuleNames(t) {
		if strings.HasPrefix(name, "always") {
			for _, mode := range []string{"hot", "cached"} {
				for _, key := range s.Keys(t, "row:"+name+":*") {
					require.NoError(t, s.Redis.Copy(t.Context(), key, strings.Replace(key, "always", mode, 1), 0, false).Err())
				}
			}
		}
	}
	s.MySQL.Exec(t, "UPDATE things SET v = 1 WHERE id = 1; DELETE FROM things WHERE id = 2")
	s.Settle(t)
	assert.Zero(t, service.Metric(t, "rebuilder_fallbacks_total", `reason="redis"`))
	result := s.Run(t, "verify")
	assert.Zero(t, result.Code, result.Stdout+result.Stderr)
	s.checkNothingDenied(t)
}
