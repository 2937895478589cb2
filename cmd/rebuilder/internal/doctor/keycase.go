package doctor

import (
	"context"
	"fmt"
)

func (c *checker) checkKeyCase(context.Context) ([]Finding, error) {
	var findings []Finding
	for i, rule := range c.plan.Describe() {
		for _, column := range rule.CaseInsensitive {
			findings = append(findings, c.about(i, "key", Finding{
				Severity: Advice, Found: fmt.Sprintf("the key column %q ignores case", column),
				Follows: `an application that asks for "abc" caches the row "ABC" under a key that no change makes dirty`,
				Fix: fmt.Sprintf("if it makes keys from its input, lower their case there and write {%s|lower}; "+
					"or give the column a collation such as utf8mb4_bin", column),
			}))
		}
	}
	return orFine(findings, "no key depends on how a value is capitalised"), nil
}
