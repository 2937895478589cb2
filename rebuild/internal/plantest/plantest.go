// Package plantest binds rules to tables that exist only in a test.
package plantest

import (
	"slices"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// Tables has the definitions on each server, by its name.
type Tables map[string][]*schema.Table

// Only returns a rule on a server without a name, which has one table.
func Only(index int, spec plan.Spec, table *schema.Table) *plan.Rule {
	return Bind(plan.NewRule(index, spec, []plan.Server{{Database: table.Database}}), Tables{"": {table}})
}

// Bind binds a rule that has no SQL and no dependency.
func Bind(rule *plan.Rule, tables Tables) *plan.Rule {
	var shards []*plan.Shard
	for _, server := range rule.Servers {
		all := tables[server.Name]
		catalog := &plan.Catalog{Database: server.Database, Answers: map[plan.Question]plan.Answer{}}
		for _, id := range rule.Candidates(server.Name, plan.Map(all, func(t *schema.Table) cdc.Table { return t.Table })) {
			shard, open := rule.Bind(catalog, id, nil)
			for ; open != nil; shard, open = rule.Bind(catalog, id, nil) {
				var answer plan.Answer
				if at := slices.IndexFunc(all, func(t *schema.Table) bool { return t.Table == open.Name }); at >= 0 {
					answer.Table = all[at]
				}
				catalog.Answers[*open] = answer
			}
			shards = append(shards, shard)
		}
	}
	return rule.Compose(shards, nil, func(string) []cdc.Table { return nil })
}
