package doctor

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
)

//go:embed access.lua
var accessLua string

// checkAccess asks whether the Redis user may write the keys that rebuilder will.
func (c *checker) checkAccess(ctx context.Context) ([]Finding, error) {
	user := cmp.Or(c.cfg.Redis.User, "default")
	var closed []string
	for _, pattern := range append([]string{keyspace.Prefix(c.cfg.Name) + "*", keyspace.LockPrefix + "*"}, c.rulePatterns()...) {
		key := strings.NewReplacer(`\\`, `\`, `\`, "", "*", "1").Replace(pattern)
		allowed, err := c.masters[0].Eval(ctx, accessLua, nil, "UNLINK", key).Bool()
		if redis.IsPermissionError(err) {
			return []Finding{{
				Severity: Problem, Found: "the Redis user may not run scripts", Follows: "no key can be removed or rebuilt",
				Fix: fmt.Sprintf("ACL SETUSER %s +eval +evalsha", user),
			}}, nil
		}
		if err != nil {
			return nil, withheld("what a user may do", err)
		}
		if !allowed {
			closed = append(closed, pattern)
		}
	}
	if len(closed) == 0 {
		return []Finding{fine("the user may run scripts and remove keys")}, nil
	}
	return []Finding{{
		Severity: Problem, Found: "the Redis user may not remove " + strings.Join(closed, ", "), Follows: "dirty keys stay stale",
		Fix: fmt.Sprintf("ACL SETUSER %s +unlink ~%s", user, strings.Join(closed, " ~")),
	}}, nil
}
