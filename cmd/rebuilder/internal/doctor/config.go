package doctor

import (
	"context"
	"errors"
	"fmt"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/display"
	"github.com/rebuilder/rebuilder/rebuild"
)

func (c *checker) checkConfig(ctx context.Context) ([]Finding, error) {
	err := c.hasMySQL()
	if err == nil {
		c.plan, err = rebuild.Compile(ctx, c.db, c.cfg.MySQL.Database, c.cfg.Rules)
	}
	problems, judged := errors.AsType[rebuild.Problems](err)
	mistakes, _ := errors.AsType[config.Mistakes](c.cfg.Place(problems))
	var findings []Finding
	for _, m := range mistakes {
		c.plan = nil
		findings = append(findings, Finding{Severity: Problem, Where: m.Where(), Found: m.Message, Follows: "rebuilder will not start"})
	}
	if err != nil && !judged {
		return findings, fmt.Errorf("the rules' tables and columns: %w", err)
	}
	if len(c.cfg.Rules) == 0 && len(findings) == 0 {
		return []Finding{{
			Severity: Advice, Found: "there is no rule", Follows: "no key is kept right",
			Fix: "add one, or have `rebuilder init --more` guess some from the keys in Redis",
		}}, nil
	}
	return orFine(findings, "%s, with every table and column found", display.Count(len(c.cfg.Rules), "rule")), nil
}

// about ties a finding to a field of a rule.
func (c *checker) about(rule int, field string, f Finding) Finding {
	f.Where, f.Found = c.cfg.Locate(rule, field), fmt.Sprintf("rule %q: %s", c.cfg.Rules[rule].Name, f.Found)
	return f
}
