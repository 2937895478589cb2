package doctor

import (
	"context"
	"errors"
	"fmt"

	"github.com/rebuilder/rebuilder/cdc/kafka"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/connect"
)

func (c *checker) checkKafka(ctx context.Context) ([]Finding, error) {
	const follows = "no change reaches a worker"
	options, name := connect.Kafka(c.cfg), connect.KafkaName(c.cfg)
	info, err := kafka.Inspect(ctx, options)
	if err != nil {
		return []Finding{{
			Severity: Problem, Found: fmt.Sprintf("%s: %v", name, err), Follows: follows,
			Fix: "check kafka.brokers, kafka.tls and kafka.sasl, and the ACLs of the group " + options.Group,
		}}, nil
	}
	c.kafka = &info
	var findings []Finding
	for _, topic := range []kafka.TopicInfo{info.Changes, info.Position, info.DeadLetters} {
		if topic.Denied {
			findings = append(findings, Finding{
				Severity: Problem, Found: "an ACL hides the topic " + topic.Name, Follows: follows,
				Fix: "allow this user Create, Read, Write and DescribeConfigs on topics with the prefix " + options.Topic,
			})
		}
	}
	return orFine(findings, "%s", name), nil
}

func (c *checker) hasTopic() error {
	if c.kafka == nil || c.kafka.Changes.Denied {
		return errors.New("needs Kafka")
	}
	return unless(len(c.kafka.Changes.Partitions) > 0, "the topic "+c.kafka.Changes.Name+" does not exist yet; the first run creates it")
}

// alterTopic returns the command that changes a topic's setting.
func (c *checker) alterTopic(topic kafka.TopicInfo, setting string) string {
	return fmt.Sprintf("kafka-configs.sh --bootstrap-server %s --alter --topic %s --add-config %s", c.cfg.Kafka.Brokers[0], topic.Name, setting)
}
