package doctor

import (
	"context"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"
)

// checkCommands asks about the commands that stall or empty Redis, and runs none of them.
func checkCommands(ctx context.Context, node redis.UniversalClient) ([]Finding, error) {
	var open, denials []string
	for _, command := range [][]any{{"KEYS", "*"}, {"FLUSHALL"}, {"FLUSHDB"}} {
		name := fmt.Sprint(command[0])
		known, err := node.Do(ctx, "COMMAND", "INFO", name).Slice()
		if err != nil {
			return nil, withheld("COMMAND INFO", err)
		}
		if len(known) > 0 && known[0] != nil && !deniedToAll(ctx, node, command) {
			open, denials = append(open, name), append(denials, "-"+strings.ToLower(name))
		}
	}
	if len(open) == 0 {
		return []Finding{fine("KEYS, FLUSHALL and FLUSHDB are disabled")}, nil
	}
	return []Finding{{
		Severity: Advice, Found: "left enabled, as far as this user can see: " + strings.Join(open, ", "),
		Follows: "one stray call stalls Redis or empties it, and every miss then lands on MySQL",
		Fix:     fmt.Sprintf(`ACL SETUSER NAME %s for each user, or rename-command %s "" and so on in redis.conf`, strings.Join(denials, " "), open[0]),
	}}, nil
}

// deniedToAll reports whether the ACLs can be read, and forbid a command to every user.
func deniedToAll(ctx context.Context, node redis.UniversalClient, command []any) bool {
	users, err := node.ACLUsers(ctx).Result()
	for _, user := range users {
		if verdict, err := node.ACLDryRun(ctx, user, command...).Result(); err != nil || verdict == "OK" {
			return false
		}
	}
	return err == nil
}
