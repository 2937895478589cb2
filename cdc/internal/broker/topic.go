package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/metadata"
)

// ErrNoTopic is wrapped by the error for a topic or partition that does not exist.
const ErrNoTopic = kafkago.UnknownTopicOrPartition

// Partition says where one partition is kept.
type Partition = metadata.ResponsePartition

// Partitions returns a topic's partitions in order, as of the last update of
// the metadata. It makes no request of its own.
func (c *Client) Partitions(ctx context.Context, topic string) ([]Partition, error) {
	response, err := roundTrip[*metadata.Response](ctx, c, &metadata.Request{TopicNames: []string{topic}})
	if err != nil {
		return nil, err
	}
	c.admitted.Store(true)
	found := response.Topics[0]
	if err := codeError(found.ErrorCode); err != nil {
		return nil, fmt.Errorf("describe topic %s: %w", topic, err)
	}
	if len(found.Partitions) == 0 {
		return nil, fmt.Errorf("describe topic %s: %w", topic, kafkago.LeaderNotAvailable)
	}
	return found.Partitions, nil
}

// TopicSpec is how a topic is to be created.
type TopicSpec struct {
	Name       string
	Partitions int
	// Replication is 0 for the broker's default.
	Replication int
	Compacted   bool
}

// Ensure is like Partitions, but first creates the topic if it is missing.
func (c *Client) Ensure(ctx context.Context, spec TopicSpec) ([]Partition, error) {
	partitions, err := c.Partitions(ctx, spec.Name)
	if !errors.Is(err, ErrNoTopic) {
		return partitions, err
	}
	switch err := c.create(ctx, spec); {
	case err == nil:
		c.config.Logger.Info("created a Kafka topic", "topic", spec.Name, "partitions", spec.Partitions)
	case errors.Is(err, kafkago.TopicAlreadyExists):
	case Denied(err):
		// Not final: a process with more rights may be about to create it.
		return nil, fmt.Errorf("topic %s does not exist and this user may not create it: create it, or grant Create", spec.Name)
	case isAny(err, kafkago.PolicyViolation, kafkago.InvalidPartitionNumber, kafkago.InvalidConfiguration),
		spec.Replication > 0 && errors.Is(err, kafkago.InvalidReplicationFactor):
		return nil, Permanent(fmt.Errorf("create topic %s: %w: change its partitions or replication factor, or create it yourself", spec.Name, err))
	default:
		return nil, fmt.Errorf("create topic %s: %w", spec.Name, err)
	}
	return c.Partitions(ctx, spec.Name)
}

func (c *Client) create(ctx context.Context, spec TopicSpec) error {
	topic := kafkago.TopicConfig{
		Topic: spec.Name, NumPartitions: spec.Partitions, ReplicationFactor: cmp.Or(spec.Replication, -1),
		ConfigEntries: []kafkago.ConfigEntry{{ConfigName: "cleanup.policy", ConfigValue: "delete"}},
	}
	if spec.Compacted {
		topic.ConfigEntries[0].ConfigValue = "compact"
	}
	response, err := c.api.CreateTopics(ctx, &kafkago.CreateTopicsRequest{Topics: []kafkago.TopicConfig{topic}})
	if err != nil {
		return err
	}
	return response.Errors[spec.Name]
}

// Settings are those of a topic's that matter to rebuilder.
type Settings struct {
	// Known is false if an ACL hides them. The rest is then zero, but for Kafka's default MaxMessageBytes.
	Known           bool
	MaxMessageBytes int
	MinInSync       int
	// Retention and RetentionBytes are negative if there is no limit.
	Retention          time.Duration
	RetentionBytes     int64
	Compacted, Expires bool
	// BrokerTime says that the broker replaces the timestamps of messages with its own.
	BrokerTime bool
}

// Settings reads a topic's settings.
func (c *Client) Settings(ctx context.Context, topic string) (Settings, error) {
	response, err := c.api.DescribeConfigs(ctx, &kafkago.DescribeConfigsRequest{
		Resources: []kafkago.DescribeConfigRequestResource{{ResourceType: kafkago.ResourceTypeTopic, ResourceName: topic}},
	})
	if err != nil {
		return Settings{}, fmt.Errorf("read the settings of topic %s: %w", topic, err)
	}
	settings := Settings{MaxMessageBytes: 1 << 20}
	for _, resource := range response.Resources {
		if resource.Error != nil && !Denied(resource.Error) {
			return Settings{}, fmt.Errorf("read the settings of topic %s: %w", topic, resource.Error)
		}
		for _, entry := range resource.ConfigEntries {
			settings.set(entry.ConfigName, entry.ConfigValue)
		}
	}
	return settings, nil
}

func (s *Settings) set(name, value string) {
	s.Known = true
	number, _ := strconv.ParseInt(value, 10, 64) // 0 for the settings that are text
	switch name {
	case "max.message.bytes":
		s.MaxMessageBytes = int(number)
	case "min.insync.replicas":
		s.MinInSync = int(number)
	case "retention.ms":
		if s.Retention = time.Duration(number) * time.Millisecond; s.Retention.Milliseconds() != number {
			s.Retention = -1 // centuries
		}
	case "retention.bytes":
		s.RetentionBytes = number
	case "cleanup.policy":
		s.Compacted, s.Expires = strings.Contains(value, "compact"), strings.Contains(value, "delete")
	case "message.timestamp.type":
		s.BrokerTime = value == "LogAppendTime"
	}
}
