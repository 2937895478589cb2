package doctor

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/connect"
	"github.com/rebuilder/rebuilder/internal/keyspace"
)

func (c *checker) checkRedis(ctx context.Context) ([]Finding, error) {
	rdb, name := connect.Redis(c.cfg), connect.RedisName(c.cfg)
	masters, err := keyspace.Masters(ctx, rdb)
	for _, master := range masters {
		err = cmp.Or(err, master.Ping(ctx).Err())
	}
	found := Finding{Severity: Problem, Follows: "no key can be removed or rebuilt"}
	var server map[string]string
	if err == nil {
		server, _ = keyspace.Info(ctx, rdb) // An ACL may withhold it.
	}
	switch {
	case err != nil:
		found.Found, found.Fix = fmt.Sprintf("%s: %v", name, err), "check the hosts and login in redis.url, and redis.tls, redis.cluster and redis.sentinel"
	case server["redis_mode"] == "sentinel" || server["server_mode"] == "sentinel":
		found.Found, found.Fix = name+" is a sentinel", "add sentinel: {master: NAME} under redis"
	case server["cluster_enabled"] == "1" && !c.cfg.Redis.Cluster:
		found.Found, found.Fix = name+" is a node of a cluster", "add cluster: true under redis"
		found.Follows = "the keys of the other nodes are out of reach"
	case server["role"] == "slave" && !c.cfg.Redis.Cluster:
		found.Found, found.Fix = name+" is a replica", "point redis.url at its master"
	default:
		c.rdb, c.masters = rdb, masters
		return []Finding{fine("%s, version %s", name, cmp.Or(server["valkey_version"], server["redis_version"], "unknown"))}, nil
	}
	_ = rdb.Close() // Nothing was written.
	return []Finding{found}, nil
}

// onEachMaster runs a check on every master. It reports what they agree on once, and otherwise names the masters.
func (c *checker) onEachMaster(check func(context.Context, redis.UniversalClient) ([]Finding, error)) func(context.Context) ([]Finding, error) {
	return func(ctx context.Context) ([]Finding, error) {
		var distinct []Finding
		where := map[Finding][]string{}
		for _, master := range c.masters {
			findings, err := check(ctx, master)
			if err != nil {
				findings = append(findings, skipped("%v", err))
			}
			for _, f := range findings {
				if !slices.Contains(distinct, f) {
					distinct = append(distinct, f)
				}
				if node, ok := master.(*redis.Client); ok {
					where[f] = append(where[f], node.Options().Addr)
				}
			}
		}
		for i, f := range distinct {
			if len(where[f]) < len(c.masters) {
				distinct[i].Found = fmt.Sprintf("on %s, %s", strings.Join(where[f], " and "), f.Found)
			}
		}
		return distinct, nil
	}
}

// withheld words a refusal of a command, as by an ACL or a managed service.
func withheld(command string, err error) error {
	if _, refused := errors.AsType[redis.Error](err); refused {
		return fmt.Errorf("the server withholds %s", command)
	}
	return err
}

// grant returns the command that gives the Redis user some rights.
func (c *checker) grant(rights string) string {
	return fmt.Sprintf("ACL SETUSER %s %s", cmp.Or(c.cfg.Redis.User, "default"), rights)
}

//go:embed access.lua
var accessLua string

// checkAccess asks whether the Redis user may write the keys that rebuilder will.
func (c *checker) checkAccess(ctx context.Context) ([]Finding, error) {
	var closed []string
	for _, pattern := range append([]string{keyspace.Prefix(c.cfg.Name) + "*", keyspace.LockPrefix + "*"}, c.rulePatterns()...) {
		key := strings.NewReplacer(`\\`, `\`, `\`, "", "*", "1").Replace(pattern)
		allowed, err := c.masters[0].Eval(ctx, accessLua, nil, "UNLINK", key).Bool()
		if redis.IsPermissionError(err) {
			return []Finding{{
				Severity: Problem, Found: "the Redis user may not run scripts", Follows: "no key can be removed or rebuilt",
				Fix: c.grant("+eval +evalsha"),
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
		Fix: c.grant("+unlink ~" + strings.Join(closed, " ~")),
	}}, nil
}

// rulePatterns returns a glob for each template.
func (c *checker) rulePatterns() (patterns []string) {
	if c.plan == nil {
		return nil
	}
	for _, rule := range c.plan.Describe() {
		for _, template := range rule.Templates {
			patterns = append(patterns, template.Pattern)
		}
	}
	return patterns
}
