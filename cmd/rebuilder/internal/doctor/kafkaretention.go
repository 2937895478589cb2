package doctor

import (
	"context"
	"fmt"
)

// minRetentionBytes is a few million changes in each partition.
const minRetentionBytes = 1 << 30

func (c *checker) checkKafkaRetention(context.Context) ([]Finding, error) {
	const swept = "workers that fall further behind lose changes, and every rule is swept"
	changes, position := c.kafka.Changes, c.kafka.Position
	s := changes.Settings
	if s == nil {
		return nil, fmt.Errorf("needs DescribeConfigs on the topic %s", changes.Name)
	}
	var findings []Finding
	kept := changes.Name + " keeps changes for ever"
	if s.Retention >= 0 {
		kept = fmt.Sprintf("%s keeps changes for %s", changes.Name, span(s.Retention))
	}
	if s.Retention >= 0 && s.Retention < minRetention {
		fix := c.alterTopic(changes, fmt.Sprint("retention.ms=", goodRetention.Milliseconds()))
		findings = append(findings, Finding{Severity: Advice, Found: kept, Follows: swept, Fix: fix})
	}
	if s.RetentionBytes >= 0 && s.RetentionBytes < minRetentionBytes {
		found := fmt.Sprintf("%s keeps %d bytes in each partition", changes.Name, s.RetentionBytes)
		findings = append(findings, Finding{Severity: Advice, Found: found, Follows: swept, Fix: c.alterTopic(changes, "retention.bytes=-1")})
	}
	if s.Compacted {
		findings = append(findings, Finding{
			Severity: Problem, Found: changes.Name + " is compacted", Fix: c.alterTopic(changes, "cleanup.policy=delete"),
			Follows: "a row's earlier changes can vanish before they are read, and the keys of its old values stay stale",
		})
	}
	if p := position.Settings; p != nil && (p.Retention >= 0 || p.RetentionBytes >= 0) {
		findings = append(findings, Finding{
			Severity: Problem, Found: position.Name + " lets its messages expire", Fix: c.alterTopic(position, "cleanup.policy=compact"),
			Follows: "a reader that is down for long enough loses its place in the binlog",
		})
	}
	return orFine(findings, "%s", kept), nil
}
