package doctor

import (
	"context"
	"fmt"
	"math"

	"github.com/rebuilder/rebuilder/cdc/kafka"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/display"
)

func (c *checker) checkKafkaReplication(context.Context) ([]Finding, error) {
	var findings []Finding
	for _, topic := range []kafka.TopicInfo{c.kafka.Changes, c.kafka.Position} {
		if len(topic.Partitions) > 0 {
			findings = append(findings, c.judgeReplication(topic))
		}
	}
	return findings, nil
}

func (c *checker) judgeReplication(topic kafka.TopicInfo) Finding {
	const restart = "bring back the brokers that are down"
	replicas, inSync, needed := math.MaxInt, math.MaxInt, 1
	for _, p := range topic.Partitions {
		if replicas, inSync = min(replicas, p.Replicas), min(inSync, p.InSync); p.Leader < 0 {
			inSync = 0
		}
	}
	if topic.Settings != nil {
		needed = min(topic.Settings.MinInSync, replicas)
	}
	f := Finding{Severity: Advice, Found: fmt.Sprintf("%s has %s, with %d in sync", topic.Name, display.Count(replicas, "replica"), inSync)}
	switch {
	case inSync < needed:
		f.Severity, f.Follows, f.Fix = Problem, "a partition takes no messages, so changes stop", restart
	case inSync < replicas:
		f.Follows, f.Fix = "another lost broker can stop changes, or lose some", restart
	case replicas == 1:
		f.Follows = "changes stop while that broker is down, and are lost with its disk"
		f.Fix = "spread it over three brokers with kafka-reassign-partitions.sh; kafka.replication_factor: 3 does so for new topics"
	case topic.Settings != nil && needed < 2:
		f.Found += ", but min.insync.replicas is 1"
		f.Follows, f.Fix = "a change that only one broker has counts as published, and is lost with it", c.alterTopic(topic, "min.insync.replicas=2")
	default:
		f.Severity = Fine
	}
	return f
}
