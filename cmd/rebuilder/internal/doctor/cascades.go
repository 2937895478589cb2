package doctor

import (
	"context"
	"fmt"
)

func (c *checker) checkCascades(context.Context) ([]Finding, error) {
	var findings []Finding
	for i, rule := range c.plan.Describe() {
		for _, cascade := range rule.Cascades {
			if !cascade.Sweeps {
				continue
			}
			f := Finding{
				Severity: Advice,
				Found:    fmt.Sprintf("a change in %s cascades to %s, and this server does not log the rows", cascade.Parent, cascade.Child),
				Follows:  "their keys cannot be known, so each such change sweeps the rule",
				Fix:      "have the application change the child rows first, or use MySQL 9.6 or later with innodb_native_foreign_keys off",
			}
			if c.cfg.Rules[i].IgnoreCascades {
				f.Follows = "with on_cascade: ignore, their keys stay stale until they expire"
			}
			findings = append(findings, c.about(i, "table", f))
		}
	}
	return orFine(findings, "no foreign key changes rows whose keys cannot be known"), nil
}
