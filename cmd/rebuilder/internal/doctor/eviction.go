package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/rebuild"
)

const volatileFix = "CONFIG SET maxmemory-policy volatile-lru, and give every cached key a TTL"

// checkEviction reads INFO, which managed services allow where they withhold CONFIG.
func (c *checker) checkEviction(ctx context.Context, node redis.UniversalClient) ([]Finding, error) {
	text, err := node.Info(ctx, "memory").Result()
	if err != nil {
		return nil, withheld("INFO", err)
	}
	memory := parseInfo(text)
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
