package doctor_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc/kafka"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func kafkaSetup(topic *testenv.KafkaTopic) setup {
	return setup{kafka: fmt.Sprintf("{brokers: %q, topic: %s}", strings.Join(topic.Brokers, ","), topic.Topic)}
}

func kafkaClient(t *testing.T, topic *testenv.KafkaTopic) *kafkago.Client {
	transport := &kafkago.Transport{}
	t.Cleanup(transport.CloseIdleConnections)
	return &kafkago.Client{Addr: kafkago.TCP(topic.Brokers...), Transport: transport}
}

// createTopics makes the topics of the changes and of the position, each with settings written as "name=value name=value".
func createTopics(t *testing.T, topic *testenv.KafkaTopic, replicas int, changes, position string) {
	t.Helper()
	var request kafkago.CreateTopicsRequest
	for name, settings := range map[string]string{topic.Topic: changes, topic.Topic + ".position": position} {
		spec := kafkago.TopicConfig{Topic: name, NumPartitions: 1, ReplicationFactor: replicas}
		for setting := range strings.FieldsSeq(settings) {
			name, value, _ := strings.Cut(setting, "=")
			spec.ConfigEntries = append(spec.ConfigEntries, kafkago.ConfigEntry{ConfigName: name, ConfigValue: value})
		}
		request.Topics = append(request.Topics, spec)
	}
	reply, err := kafkaClient(t, topic).CreateTopics(t.Context(), &request)
	require.NoError(t, err)
	for _, err := range reply.Errors {
		require.NoError(t, err)
	}
	awaitKafka(t, topic, "the topics", func(info kafka.Info) bool { return inSync(info, replicas) && info.Position.Settings != nil })
}

func inSync(info kafka.Info, replicas int) bool {
	partitions := slices.Concat(info.Changes.Partitions, info.Position.Partitions)
	return len(partitions) == 2 && partitions[0].InSync == replicas && partitions[1].InSync == replicas
}

func awaitKafka(t *testing.T, topic *testenv.KafkaTopic, what string, holds func(kafka.Info) bool) {
	t.Helper()
	testenv.Eventually(t, what, func() bool {
		info, err := kafka.Inspect(t.Context(), kafka.Options{Brokers: topic.Brokers, Topic: topic.Topic})
		return err == nil && holds(info)
	})
}

func TestKafkaTopics(t *testing.T) {
	t.Parallel()
	good := testenv.Kafka(t)
	awaitKafka(t, good, "the broker's groups", func(kafka.Info) bool { return true })
	r := kafkaSetup(good).examine(t)
	r.shows("kafka", "ok")
	r.shows("kafka_retention", "skipped|does not exist yet")

	createTopics(t, good, 1, "retention.ms=604800000", "cleanup.policy=compact")
	r = kafkaSetup(good).examine(t)
	r.shows("kafka_retention", "ok|7 days")
	r.shows("kafka_replication", "advice|has 1 replica", "advice|.position has 1 replica")

	bad := testenv.Kafka(t)
	createTopics(t, bad, 1, "retention.ms=600000 retention.bytes=1000000 cleanup.policy=compact,delete", "cleanup.policy=delete")
	kafkaSetup(bad).examine(t).shows("kafka_retention",
		"advice|10 minutes|retention.ms=259200000", "advice|1000000 bytes", "problem|is compacted", "problem|.position lets its messages expire")
}
