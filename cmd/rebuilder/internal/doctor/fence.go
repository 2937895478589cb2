package doctor

import (
	"context"
	"fmt"

	"github.com/rebuilder/rebuilder/cdc/binlog"
)

func (c *checker) checkFence(context.Context) ([]Finding, error) {
	findings := []Finding{fine("changes wait until the source shows them, by the %s fence", c.source.Fence)}
	if c.source.Fence == binlog.FenceDelay {
		findings[0] = Finding{
			Severity: Problem, Found: "no exact fence works on the source, so changes wait a fixed time",
			Follows: "a key can be reloaded before its change is readable, and stay stale", Fix: c.source.Advice,
		}
	}
	for _, replica := range c.source.Replicas {
		if replica.Problem == "" {
			findings = append(findings, fine("and until the replica %s does, by the %s fence", replica.Addr, replica.Fence))
			continue
		}
		findings = append(findings, Finding{
			Severity: Problem, Found: fmt.Sprintf("the replica %s cannot be fenced: %s", replica.Addr, replica.Problem),
			Follows: "it is passed over, and the watermark and the position stand still",
			Fix:     "mend the replica or its login, or take it out of mysql.replicas if no application reads from it",
		})
	}
	return findings, nil
}
