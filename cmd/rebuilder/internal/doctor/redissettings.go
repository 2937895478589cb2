package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/rebuild"
)

const volatileFix = "CONFIG SET maxmemory-policy volatile-lru, and give every cached key a TTL"

// checkEviction reads INFO, which managed services allow where they withhold CONFIG.
func (c *checker) checkEviction(ctx context.Context, node redis.UniversalClient) ([]Finding, error) {
	memory, err := keyspace.Info(ctx, node, "memory")
	if err != nil {
		return nil, withheld("INFO", err)
	}
	policy := memory["maxmemory_policy"]
	found := Finding{Severity: Advice, Found: "maxmemory-policy is " + policy, Fix: volatileFix}
	switch {
	case policy == "":
		return nil, errors.New("the server does not show its maxmemory-policy")
	case memory["maxmemory"] == "0":
		found.Found, found.Follows = "maxmemory is not set", "Redis can grow until its machine swaps or kills it"
		found.Fix = "CONFIG SET maxmemory to about 70% of the machine's memory; " + volatileFix
	case policy == "noeviction":
		found.Follows = "once Redis is full it refuses new values: dirty keys are still deleted, but nothing is cached or rebuilt"
	case strings.HasPrefix(policy, "allkeys-"):
		found.Follows = "once Redis is full it can evict rebuilder's own state and filters, which costs a sweep or a new filter"
	default:
		found = fine("%s", found.Found)
	}
	return append(c.evictableAlways(policy, memory["maxmemory"] != "0"), found), nil
}

// evictableAlways finds the rules that promise a key for every row, where Redis may take one away.
func (c *checker) evictableAlways(policy string, limited bool) (findings []Finding) {
	for i, rule := range c.cfg.Rules {
		evicts := strings.HasPrefix(policy, "allkeys-") || strings.HasPrefix(policy, "volatile-") && rule.TTL != rebuild.Off
		if rule.Rebuild == rebuild.Always && limited && evicts {
			findings = append(findings, c.about(i, "rebuild", Finding{
				Severity: Advice, Found: fmt.Sprintf("it keeps a key for every row, and %s can evict them", policy),
				Follows: "a reader that takes a miss to mean no row will be wrong once Redis is full",
				Fix:     "set ttl: none under a volatile-* policy, or have readers reload on a miss",
			}))
		}
	}
	return findings
}

func checkLazyFreeing(ctx context.Context, node redis.UniversalClient) ([]Finding, error) {
	settings, err := node.ConfigGet(ctx, "lazyfree-lazy-*").Result()
	if err != nil {
		return nil, withheld("CONFIG; see lazyfree-lazy-* in the service's own settings", err)
	}
	if len(settings) == 0 {
		return nil, errors.New("the server does not show lazyfree-lazy-*")
	}
	var off []string
	for _, name := range []string{"lazyfree-lazy-eviction", "lazyfree-lazy-expire", "lazyfree-lazy-server-del", "lazyfree-lazy-user-del"} {
		if settings[name] == "no" {
			off = append(off, name)
		}
	}
	if len(off) == 0 {
		return []Finding{fine("big values are freed in the background")}, nil
	}
	return []Finding{{
		Severity: Advice, Found: "lazy freeing is off: " + strings.Join(off, ", "),
		Follows: "a big collection that expires, or is evicted, overwritten or deleted by an application, stalls every client",
		Fix:     "CONFIG SET " + strings.Join(off, " yes ") + " yes",
	}}, nil
}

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
